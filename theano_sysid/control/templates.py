"""The fixed text around an exported step."""

from string import Template

# How `export` knows its own files, which it may replace.
MARK = "Exported by theano-sysid"

C_HEADER = Template("""\
/* $mark $version, format 1.

   Method: $method. Sample time: $dt.
$channels

   Call ${name}_reset once. Then at each sample call ${name}_correct, if there is a measurement,
   and ${name}_step. All signals are in the units of the training data. */

#ifndef ${NAME}_EXPORTED_H
#define ${NAME}_EXPORTED_H

#define ${NAME}_INPUTS $inputs
#define ${NAME}_OUTPUTS $outputs
#define ${NAME}_STATES $states

#ifdef __cplusplus
extern "C" {
#endif

/* Everything that changes. Copy it to look ahead without losing your place. */
typedef struct {
    double x[${NAME}_STATES];
    double y[${NAME}_OUTPUTS];
} ${name}_state;

/* Forget all samples. */
void ${name}_reset(${name}_state *state);

/* Hand in this sample's measurement, for the next step to use. NaN means not measured.
   Returns 0, or -1 with nothing changed if a value is infinite. */
int ${name}_correct(${name}_state *state, const double *y);

/* Write this sample's prediction, which does not use its measurement, and go to the next sample.
   Returns 0, or -1 with nothing changed if an input is not finite. With no inputs, u is unused. */
int ${name}_step(${name}_state *state, const double *u, double *y_hat);

#ifdef __cplusplus
}
#endif

#endif
""")

C_SOURCE = Template("""\
/* $mark $version, format 1. See $name.h. */

#include <math.h>

#include "$name.h"

#if defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__
#error "NaN marks a missing measurement: compile this file with -fno-finite-math-only"
#endif

$step
static void forget_measurement(${name}_state *state)
{
    for (long i = 0; i < ${NAME}_OUTPUTS; i++)
        state->y[i] = NAN;
}

void ${name}_reset(${name}_state *state)
{
    for (long i = 0; i < ${NAME}_STATES; i++)
        state->x[i] = 0.0;
    forget_measurement(state);
}

int ${name}_correct(${name}_state *state, const double *y)
{
    for (long i = 0; i < ${NAME}_OUTPUTS; i++)
        if (isinf(y[i]))
            return -1;
    for (long i = 0; i < ${NAME}_OUTPUTS; i++)
        state->y[i] = y[i];
    return 0;
}

int ${name}_step(${name}_state *state, const double *u, double *y_hat)
{
    double output[${NAME}_OUTPUTS];
    for (long i = 0; i < ${NAME}_INPUTS; i++)
        if (!isfinite(u[i]))
            return -1;
    advance(state->x, u, state->y, output);
    forget_measurement(state);
    for (long i = 0; i < ${NAME}_OUTPUTS; i++)
        y_hat[i] = output[i];
    return 0;
}
""")

NUMPY_MODULE = Template('''\
# $mark $version, format 1.
"""A fitted model that needs NumPy alone. All signals are in the units of the training data."""

import numpy as np

METHOD = $method
INPUTS = $input_names
OUTPUTS = $output_names
DT = $dt


class Model(object):
    """At each sample call `correct`, if there is a measurement, and then `step`."""

    def __init__(self):
        self.reset()

    def reset(self):
        """Forget all samples."""
        self.state = np.zeros($states)
        self._y = _UNMEASURED

    def correct(self, y):
        """Hand in this sample's measurement, for the next step to use. NaN means not measured."""
        y = _sample(y, "y", OUTPUTS)
        if np.isinf(y).any():
            raise ValueError("y is infinite; use NaN for a sample that was not measured")
        self._y = y

    def step(self, u=()):
        """This sample's prediction, which does not use its measurement. Goes to the next sample."""
        u = _sample(u, "u", INPUTS)
        if not np.isfinite(u).all():
            raise ValueError("u must be finite")
        self.state, y_hat = advance(self.state, u, self._y)
        self._y = _UNMEASURED
        return y_hat


def simulate(u, y_init=None):
    """A free run, shaped (len(u), outputs). `y_init`, beside the first inputs, sets the state.

    With no inputs, `u` is the number of samples.
    """
    u = np.array(u, dtype=float) if INPUTS or np.ndim(u) else np.zeros((u, 0))
    y_init = np.array([] if y_init is None else y_init, dtype=float)
    if len(y_init) > len(u):
        raise ValueError("y_init has more samples than u")
    model, y_hat = Model(), np.zeros((len(u), len(OUTPUTS)))
    for t in range(len(u)):
        if t < len(y_init):
            model.correct(y_init[t])
        y_hat[t] = model.step(u[t])
    return y_hat


def _sample(values, what, names):
    values = np.array(values, dtype=float).ravel()
    if len(values) != len(names):
        raise ValueError("%s has %d values; expected %r" % (what, len(values), names))
    return values


_UNMEASURED = np.zeros(len(OUTPUTS)) + np.nan

$step''')
