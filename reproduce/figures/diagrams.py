"""Figures 1 to 9, drawn from the paper's text."""

import numpy as np
from matplotlib.figure import Figure

from theano_sysid.optimise.schedule import inverse_sigmoid

from .arm import arm
from .canvas import FIXED, Canvas
from .style import BLUE, GREY

_G, _H = r"$g_{\theta^s}$", r"$h_{\theta^y}$"
_S, _U, _FED = "$s_t$", "$u_t$", r"$\tilde{y}_t$"
_NEXT_S, _NEXT_Y = "$s_{t+1}$", r"$\hat{y}_{t+1}$"


def loop() -> Figure:
    c = Canvas(x=(0.6, 12), y=(-3.1, 3.1))
    c.box((7, 0), r"$f_\theta$", (2, 3))
    c.source(_U, (1.6, 0), (6, 0))
    c.sink(_NEXT_Y, (8, -1.1), (10.6, -1.1))
    # The state's way back.
    c.box((7, 2.4), "delay", (1.4, 0.8), FIXED)
    c.arrow((8, 1.1), (9.4, 1.1), (9.4, 2.4), (7.7, 2.4))
    c.arrow((6.3, 2.4), (4.6, 2.4), (4.6, 1.1), (6, 1.1))
    c.text((8.7, 1.45), _NEXT_S)
    c.text((5.3, 1.45), _S)
    # The prediction's way back.
    c.box((7, -2.4), "delay", (1.4, 0.8), FIXED)
    c.junction((9.4, -1.1))
    c.arrow((9.4, -1.1), (9.4, -2.4), (7.7, -2.4))
    c.line((6.3, -2.4), (3.6, -2.4), (3.6, -1.45))
    c.text((5.3, -2.05), r"$\hat{y}_t$")
    _switch(c)
    return c.figure


def _switch(c: Canvas) -> None:
    measured, predicted, pivot = (3.6, -0.75), (3.6, -1.45), (4.6, -1.1)
    c.text((1.48, -0.75), "$y_t$", "right")
    c.line((1.6, -0.75), measured)
    c.line(measured, pivot, width=1.5)
    c.line(predicted, pivot, dashed=True)
    c.circle(measured, 0.08)
    c.circle(predicted, 0.08)
    c.note((3.35, -0.5), "filtering", "right")
    c.note((3.35, -1.45), "inference", "right")
    c.junction(pivot)
    c.arrow(pivot, (6, -1.1))
    c.text((5.3, -0.75), _FED)


def network() -> Figure:
    c = Canvas(x=(-0.9, 10.1), y=(-1.8, 2.1))
    c.frame((4.3, 0.15), (7, 3.4), r"$f_\theta$")
    _state_update(c, centre=2.4)
    c.sink(_NEXT_S, (3.2, 0.6), (8.8, 0.6))
    c.junction((4.2, 0.6))
    c.arrow((4.2, 0.6), (4.2, -0.6), (5.2, -0.6))
    c.box((6, -0.6), _H, (1.6, 1.1))
    c.sink(_NEXT_Y, (6.8, -0.6), (8.8, -0.6))
    return c.figure


def state_layer() -> Figure:
    c = Canvas(x=(-0.9, 8.9), y=(-2, 2))
    for height, signal, matrix in ((1.3, _S, "s"), (0, _U, "u"), (-1.3, _FED, "y")):
        c.source(signal, (0, height), (1, height))
        c.box((1.6, height), f"$W_{matrix}^s$")
    c.arrow((2.2, 1.3), (3.8, 1.3), (3.8, 0.3))
    c.arrow((2.2, 0), (3.5, 0))
    c.arrow((2.2, -1.3), (3.8, -1.3), (3.8, -0.3))
    c.adder((3.8, 0))
    c.arrow((4.75, 0.95), (4.01, 0.21))
    c.text((5.05, 1.25), "$b^s$")
    c.arrow((4.1, 0), (5.4, 0))
    c.box((6, 0), "tanh", fill=FIXED)
    c.sink(_NEXT_S, (6.6, 0), (7.6, 0))
    return c.figure


def observation_layer() -> Figure:
    c = Canvas(x=(-1.3, 11.5), y=(-0.8, 1.9))
    c.source(_NEXT_S, (0, 0), (0.9, 0))
    for start, matrix, bias in ((0.9, "$W_s^y$", "$b^y$"), (6.6, "$C$", "$d$")):
        c.box((start + 0.6, 0), matrix)
        c.arrow((start + 1.2, 0), (start + 2.1, 0))
        c.adder((start + 2.4, 0))
        c.arrow((start + 2.4, 1.05), (start + 2.4, 0.3))
        c.text((start + 2.4, 1.4), bias)
    c.arrow((3.6, 0), (4.5, 0))
    c.box((5.1, 0), "tanh", fill=FIXED)
    c.arrow((5.7, 0), (6.6, 0))
    c.sink(_NEXT_Y, (9.3, 0), (10.2, 0))
    return c.figure


def schedule() -> Figure:
    k, updates = 2000, np.arange(0, 30_001, 100)
    figure = Figure(figsize=(4.4, 2.6), layout="constrained")
    axes = figure.subplots()
    axes.plot(updates, [inverse_sigmoid(t, k) for t in updates], color=BLUE, linewidth=1.5)
    half = k * np.log(k)
    axes.plot([0, half, half], [0.5, 0.5, 0], color=GREY, linestyle=":")
    axes.text(half + 900, 0.52, rf"$\varepsilon = 0.5$ at update {half:,.0f}")
    axes.text(half + 900, 0.86, r"$\varepsilon_t = k\,/\,(k + e^{t/k})$", size=11)
    axes.set(xlabel="Update $t$", ylabel=r"Chance $\varepsilon_t$ of the measured output")
    axes.set(xlim=(0, updates[-1]), ylim=(0, 1.03))
    axes.xaxis.set_major_formatter("{x:,.0f}")
    return figure


def representation_step() -> Figure:
    c = Canvas(x=(-2.6, 10.9), y=(-2.1, 1.5))
    for height, signal in ((0.75, "past inputs"), (0, "past outputs"), (-0.75, "future inputs")):
        c.source(signal, (0, height), (1.3, height))
    c.box((2.3, 0), "encoder", (2, 2.3))
    c.arrow((3.3, 0), (5.3, 0))
    c.text((4.3, 0.35), _S)
    c.box((6.3, 0), "decoder", (2, 2.3))
    c.sink("predicted\nfuture outputs", (7.3, 0), (8.2, 0))
    c.junction((0.5, -0.75))
    c.line((0.5, -0.75), (0.5, -1.75), (6.3, -1.75), (6.3, -1.4), dashed=True)
    c.arrow((6.3, -1.4), (6.3, -1.15))
    c.note((4.3, -1.5), "causal form")
    return c.figure


def dynamics_step() -> Figure:
    c = Canvas(x=(-0.9, 8.4), y=(-1.5, 1.9))
    _state_update(c, centre=1.8, observation="$y_t$")
    _compared(c, 2.6, r"$\hat{s}_{t+1}$", _NEXT_S)
    return c.figure


def observation_step() -> Figure:
    c = Canvas(x=(-0.9, 8.4), y=(-0.9, 1.9))
    c.source(_S, (0, 0), (1, 0))
    c.box((1.8, 0), _H, (1.6, 1.1))
    _compared(c, 2.6, r"$\hat{y}_t$", "$y_t$")
    return c.figure


def _state_update(c: Canvas, centre: float, observation: str = _FED) -> None:
    for height, signal in ((0.75, _S), (0, _U), (-0.75, observation)):
        c.source(signal, (0, height), (centre - 0.8, height))
    c.box((centre, 0), _G, (1.6, 2.3))


def _compared(c: Canvas, start: float, estimate: str, target: str) -> None:
    """An estimate that leaves a box at `start`, and the target that it is fitted to."""
    c.arrow((start, 0), (start + 2, 0))
    c.text((start + 1, 0.38), estimate)
    c.box((start + 3.6, 0), "squared error", (3.2, 0.9), FIXED)
    c.arrow((start + 3.6, 1.15), (start + 3.6, 0.45))
    c.text((start + 3.6, 1.5), target)


# In the paper's order, with their captions.
DIAGRAMS = (
    (loop, "The model in its loop. The switch feeds back the measured or the predicted output."),
    (network, "The network: a state update, then an observation."),
    (state_layer, "The state update, Equation (1)."),
    (observation_layer, "The observation, Equation (2)."),
    (schedule, "Scheduled sampling by inverse sigmoid decay, with k = 2000."),
    (
        representation_step,
        "Pretraining, step 1: the state. In the causal form, the future inputs take the dashed "
        "path instead of entering the encoder.",
    ),
    (dynamics_step, "Pretraining, step 2: the state update is fitted to the encoder's states."),
    (observation_step, "Pretraining, step 3: the observation is fitted to the measurements."),
    (arm, "The MDOF system: a robot arm as three rotating masses."),
)
