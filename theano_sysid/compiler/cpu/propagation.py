"""Runs a model's kernels along segments, and carries its sensitivities forward.

Compiled once for all models, whose own kernels it calls by address. A matrix with a column for
each parameter is stored in panels of `PANEL` columns, so that every stride is known here.
Nothing that is compiled here checks a shape or allocates: that would double the time to compile.
"""

from typing import NamedTuple

import numpy as np
from numba import int64, njit, uintp

from ..layout import aligned_zeros
from ..machine_code import cached_njit
from .intrinsics import address_of, call, copier, flush_denormals, product, set_float_mode
from .simd import Access, Shape, machine

LANES = machine().vector_bytes // 8
PANEL, TILE_ROWS = 3 * LANES, 4
# The Jacobian exists only as a block of so many rows, so memory does not grow with the data.
_BLOCK = 96
FIRST, LENGTH, WINDOW, BRANCH, PIECE = range(5)

_IN_PANEL = Access(row=PANEL, column=LANES, k=PANEL)
# A tile of the Gram matrix must lie within one panel, which with 128-bit vectors has six columns.
_GRAM_ROWS = PANEL if PANEL % TILE_ROWS else TILE_ROWS
_TILE, _GRAM, _ROW = (Shape(rows, 3, LANES, "float64") for rows in (TILE_ROWS, _GRAM_ROWS, 1))
_copy_row = copier(_ROW, _IN_PANEL)
_times_transition = product(_TILE, Access(row=1, k=TILE_ROWS, scalar=True), _IN_PANEL, add=False)
_times_taps = product(_ROW, Access(k=1, scalar=True), _IN_PANEL, add=False)
_add_times_transposed = product(_GRAM, Access(row=1, k=PANEL, scalar=True), _IN_PANEL, add=True)

_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}
_entry_point = cached_njit(nogil=True, **_OPTIONS)
_inner = njit(no_cpython_wrapper=True, **_OPTIONS)


class Runs(NamedTuple):
    """Inputs and fed outputs, a row for each point, and the order in which they are visited.

    A row of `segments` holds `FIRST`, `LENGTH`, `WINDOW`, `BRANCH` and `PIECE`. A segment goes on
    from the last one of its window. A branch does too, but leaves the window's state as it was.
    Consecutive segments of one window form a piece, whose sums are kept apart.
    """

    u: np.ndarray
    y: np.ndarray
    segments: np.ndarray


class Errors(NamedTuple):
    """Point t, output i gives the error ``scale · Σₖ taps[c, k] (ŷ − target)[t − k, i]``.

    Its class c is ``classes[t, i]``, its scale ``scales[c]``. A negative class leaves it out.
    """

    target: np.ndarray
    classes: np.ndarray
    scales: np.ndarray
    taps: np.ndarray


class Pattern(NamedTuple):
    """Where a step's derivatives that are not always zero lie in the Jacobian kernel's memory.

    `transition` holds (target, source) for the derivatives by the state, `spans` the first state
    and the number of states that each tile of rows depends on, and `direct` holds
    (target, left, right) for the derivatives by the weights, each a product of two signals.
    """

    order: int
    panels: int
    transition: np.ndarray
    spans: np.ndarray
    direct: np.ndarray


class Scratch(NamedTuple):
    """The memory that `accumulate` works in.

    `tables` holds three of sensitivities: two used in turn, and one saved while a branch runs.
    """

    tables: np.ndarray
    transition: np.ndarray
    history: np.ndarray
    taps: np.ndarray
    block: np.ndarray
    spare: np.ndarray
    path: np.ndarray
    y_hat: np.ndarray

    @classmethod
    def of(cls, pattern: Pattern, errors: Errors, state_size: int) -> "Scratch":
        outputs, lags = errors.target.shape[1], errors.taps.shape[1]
        rows, panels = len(pattern.spans) * TILE_ROWS, pattern.panels
        return cls(
            tables=aligned_zeros(3 * panels * rows * PANEL, "float64"),
            transition=np.zeros(rows * pattern.order),
            history=aligned_zeros((panels, outputs, lags, PANEL), "float64"),
            taps=np.empty(lags),
            block=aligned_zeros((panels, _BLOCK + outputs, PANEL), "float64"),
            spare=np.empty((1, state_size)),
            path=np.empty((LANES, state_size)),
            y_hat=np.empty((LANES, outputs)),
        )


@_entry_point
def run(
    step: tuple[int, int, int], runs: Runs, states: np.ndarray, y_hat: np.ndarray,
    entries: np.ndarray, spare: np.ndarray,
) -> None:  # fmt: skip
    """Advance each window's row of `states`. `entries`, unless empty, gets each segment's first.

    `spare` has room for one row of `states`.
    """
    address, weights, scratch = step
    for s in range(len(runs.segments)):
        first, window = runs.segments[s, FIRST], runs.segments[s, WINDOW]
        for i in range(states.shape[1]):
            spare[0, i] = states[window, i]
            if len(entries):
                entries[s, i] = states[window, i]
        state = address_of(spare, 0) if runs.segments[s, BRANCH] else address_of(states, window)
        rows = address_of(runs.u, first), address_of(runs.y, first), address_of(y_hat, first)
        call(address, (weights, scratch, state, *rows, 0, 1, runs.segments[s, LENGTH], 0))


def sums_of_squares(y_hat: np.ndarray, errors: Errors) -> np.ndarray:
    """For each class, before scaling."""
    sums = np.zeros(len(errors.scales))
    _add_squares(y_hat, errors, sums)
    return sums


@_entry_point
def _add_squares(y_hat: np.ndarray, errors: Errors, sums: np.ndarray) -> None:
    target, classes, _, taps = errors
    for t in range(len(y_hat)):
        for i in range(y_hat.shape[1]):
            if classes[t, i] >= 0:
                error = 0.0
                for k in range(taps.shape[1]):
                    error += taps[classes[t, i], k] * (y_hat[t - k, i] - target[t - k, i])
                sums[classes[t, i]] += error * error


@_entry_point
def accumulate(
    step: tuple[int, int, int], jacobians: tuple[int, int], frame: np.ndarray, pattern: Pattern,
    runs: Runs, errors: Errors, states: np.ndarray, groups: np.ndarray, grams: np.ndarray,
    crosses: np.ndarray, finals: np.ndarray, jacobian: np.ndarray, scratch: Scratch,
) -> None:  # fmt: skip
    """Sum ``[J r]ᵀ [J r]``, whose columns are a window's first state, the weights, and last r.

    The rows of the first state go to `crosses`, by piece. The upper triangle of the others goes
    to ``grams[groups[piece]]``. `finals`, unless empty, gets each piece's last sensitivities,
    and `jacobian` the row of ``[J r]`` for each point and output.
    """
    order, panels, segments = pattern.order, pattern.panels, runs.segments
    outputs, lags = errors.target.shape[1], errors.taps.shape[1]
    rows = len(pattern.spans) * TILE_ROWS
    size = panels * rows * PANEL
    tables, transition, history, taps, block, spare, path, y_hat = scratch
    # For a literal 0, Numba would compile each routine below a second time.
    old = filled = clock = int64(0)
    new, saved = size, 2 * size
    to_y_hat, to_path = address_of(y_hat, 0), address_of(path, 0)
    mode = flush_denormals()
    for s in range(len(segments)):
        first, window, piece = segments[s, FIRST], segments[s, WINDOW], segments[s, PIECE]
        if s == 0 or window != segments[s - 1, WINDOW]:
            for i in range(size):
                tables[old + i] = 0
            for i in range(order):
                tables[old + (i // PANEL * rows + i) * PANEL + i % PANEL] = 1
        state = address_of(states, window)
        if segments[s, BRANCH]:
            for i in range(size):
                tables[saved + i] = tables[old + i]
            for i in range(states.shape[1]):
                spare[0, i] = states[window, i]
            state = address_of(spare, 0)
        end = first + segments[s, LENGTH]
        for start in range(first, end, LANES):
            count = min(LANES, end - start)
            u, y = address_of(runs.u, start), address_of(runs.y, start)
            call(step[0], (step[1], step[2], state, u, y, to_y_hat, to_path, 1, count, 1))
            call(jacobians[0], (jacobians[1], address_of(frame, 0), to_path, u, y, count, order))
            for lane in range(count):
                _advance(pattern, frame, lane, transition, tables, old, new)
                old, new, clock, t = new, old, (clock + 1) % lags, start + lane
                for i in range(outputs):
                    for j in range(panels):
                        source = old + (j * rows + order + i) * PANEL
                        slot = ((j * outputs + i) * lags + clock) * PANEL
                        _copy_row(history, slot, tables, source)
                    history[panels - 1, i, clock, PANEL - 1] = y_hat[lane, i] - errors.target[t, i]
                    c = errors.classes[t, i]
                    if c >= 0:
                        for k in range(lags):
                            taps[clock - k] = errors.scales[c] * errors.taps[c, k]
                        _filter(history, i, taps, block, filled)
                        for k in range(jacobian.shape[2]):
                            jacobian[t, i, k] = block[k // PANEL, filled, k % PANEL]
                        filled += 1
                if filled >= _BLOCK:
                    _add_gram(block, filled, grams, groups[piece])
                    filled = 0
        if segments[s, BRANCH]:
            old, saved = saved, old
        if s == len(segments) - 1 or segments[s + 1, PIECE] != piece:
            _add_gram(block, filled, grams, groups[piece])
            filled = 0
            for j in range(panels):
                for k in range(PANEL):
                    for i in range(order):
                        crosses[piece, i, j * PANEL + k] = grams[groups[piece], j, i, k]
                        grams[groups[piece], j, i, k] = 0
                    for i in range(finals.shape[1]):
                        finals[piece, i, j * PANEL + k] = tables[old + (j * rows + i) * PANEL + k]
    set_float_mode(mode)


@_inner
def _advance(
    pattern: Pattern, frame: np.ndarray, lane: int, transition: np.ndarray, tables: np.ndarray,
    old: int, new: int,
) -> None:  # fmt: skip
    """d(next state, output) / d parameter = Jacobian @ d state / d parameter + direct effect."""
    order, panels, sources, spans, direct = pattern
    # Unsigned indices spare the test for negative ones.
    for e in range(len(sources)):
        transition[uintp(sources[e, 0])] = frame[uintp(sources[e, 1] + lane)]
    for j in range(panels):
        panel = j * len(spans) * TILE_ROWS * PANEL
        for i in range(len(spans)):
            left, right = (i * order + spans[i, 0]) * TILE_ROWS, old + panel + spans[i, 0] * PANEL
            place = new + panel + i * TILE_ROWS * PANEL
            _times_transition(tables, place, transition, left, tables, right, spans[i, 1])
    for e in range(len(direct)):
        target, left, right = new + direct[e, 0], direct[e, 1] + lane, direct[e, 2] + lane
        tables[uintp(target)] += frame[uintp(left)] * frame[uintp(right)]


@_inner
def _filter(
    history: np.ndarray, output: int, taps: np.ndarray, block: np.ndarray, row: int
) -> None:
    panels, outputs, lags, _ = history.shape
    for j in range(panels):
        past = (j * outputs + output) * lags * PANEL
        _times_taps(block, (j * block.shape[1] + row) * PANEL, taps, 0, history, past, lags)


@_inner
def _add_gram(block: np.ndarray, filled: int, grams: np.ndarray, group: int) -> None:
    panels, height, _ = block.shape
    for j in range(panels):
        for i in range(0, (j + 1) * PANEL, _GRAM_ROWS):
            place = ((group * panels + j) * panels * PANEL + i) * PANEL
            left, right = i // PANEL * height * PANEL + i % PANEL, j * height * PANEL
            _add_times_transposed(grams, place, block, left, block, right, filled)
