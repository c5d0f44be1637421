"""Runs a model's kernels along segments, and carries its sensitivities forward.

Compiled once for all models, whose own kernels it calls by address. A matrix with a column for
each parameter is stored in panels of `PANEL` columns, so that every stride is known here.
Nothing here checks a shape.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from ..machine_code import cached_njit
from . import simd
from .simd import Access, Shape, call, pointer_to

LANES = simd.machine().vector_bytes // 8
PANEL, TILE_ROWS = 3 * LANES, 4
# The Jacobian exists only as a block of so many rows, so memory does not grow with the data.
_BLOCK = 96
FIRST, LENGTH, WINDOW, BRANCH, PIECE = range(5)

_IN_PANEL = Access(row=PANEL, column=LANES, k=PANEL)
_TILE, _ROW = (Shape(rows, 3, LANES, "float64") for rows in (TILE_ROWS, 1))
_fill_tile, _fill_row = simd.filler(_TILE), simd.filler(_ROW)
_load_tile, _load_row = simd.loader(_TILE, _IN_PANEL), simd.loader(_ROW, _IN_PANEL)
_store = simd.storer(_IN_PANEL)
_times_transition = simd.contraction(Access(row=1, k=TILE_ROWS, scalar=True), _IN_PANEL, None)
_times_taps = simd.contraction(Access(k=1, scalar=True), _IN_PANEL, None)
_times_transposed = simd.contraction(Access(row=1, k=PANEL, scalar=True), _IN_PANEL, None)

_entry_point = cached_njit(nogil=True, error_model="numpy")
_inner = njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, error_model="numpy")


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


@_inner
def _at(array: np.ndarray, row: int) -> np.int64:
    return np.int64(array.ctypes.data) + row * array.strides[0]


@_entry_point
def run(
    step: tuple[int, int, int], runs: Runs, states: np.ndarray, y_hat: np.ndarray,
    entries: np.ndarray,
) -> None:  # fmt: skip
    """Advance each window's row of `states`. `entries`, unless empty, gets each segment's first."""
    address, weights, scratch = step
    spare = np.empty((1, states.shape[1]))
    for s in range(len(runs.segments)):
        first, window = runs.segments[s, FIRST], runs.segments[s, WINDOW]
        for i in range(states.shape[1]):
            spare[0, i] = states[window, i]
            if len(entries):
                entries[s, i] = states[window, i]
        state = _at(spare, 0) if runs.segments[s, BRANCH] else _at(states, window)
        rows = _at(runs.u, first), _at(runs.y, first), _at(y_hat, first)
        call(address, (weights, scratch, state, *rows, 0, 1, runs.segments[s, LENGTH], 0))


@_entry_point
def sums_of_squares(y_hat: np.ndarray, errors: Errors) -> np.ndarray:
    """For each class, before scaling."""
    target, classes, scales, taps = errors
    sums = np.zeros(len(scales))
    for t in range(len(y_hat)):
        for i in range(y_hat.shape[1]):
            if classes[t, i] >= 0:
                error = 0.0
                for k in range(taps.shape[1]):
                    error += taps[classes[t, i], k] * (y_hat[t - k, i] - target[t - k, i])
                sums[classes[t, i]] += error * error
    return sums


@_entry_point
def accumulate(
    step: tuple[int, int, int], jacobians: tuple[int, int], frame: np.ndarray, pattern: Pattern,
    runs: Runs, errors: Errors, states: np.ndarray, groups: np.ndarray, grams: np.ndarray,
    crosses: np.ndarray, finals: np.ndarray, jacobian: np.ndarray,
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
    # Three tables of sensitivities: two used in turn, and one saved while a branch runs.
    tables, old, new, saved = np.zeros(3 * size), 0, size, 2 * size
    transition = np.zeros(rows * order)
    history, taps = np.zeros((panels, outputs, lags, PANEL)), np.empty(lags)
    block, filled, clock = np.zeros((panels, _BLOCK + outputs, PANEL)), 0, 0
    spare, path = np.empty((1, states.shape[1])), np.empty((LANES, states.shape[1]))
    y_hat = np.empty((LANES, outputs))
    mode = simd.flush_denormals()
    for s in range(len(segments)):
        first, window, piece = segments[s, FIRST], segments[s, WINDOW], segments[s, PIECE]
        if s == 0 or window != segments[s - 1, WINDOW]:
            for i in range(size):
                tables[old + i] = 0
            for i in range(order):
                tables[old + (i // PANEL * rows + i) * PANEL + i % PANEL] = 1
        state = _at(states, window)
        if segments[s, BRANCH]:
            for i in range(size):
                tables[saved + i] = tables[old + i]
            for i in range(states.shape[1]):
                spare[0, i] = states[window, i]
            state = _at(spare, 0)
        end = first + segments[s, LENGTH]
        for start in range(first, end, LANES):
            count, u, y = min(LANES, end - start), _at(runs.u, start), _at(runs.y, start)
            call(step[0], (step[1], step[2], state, u, y, _at(y_hat, 0), _at(path, 0), 1, count, 1))
            call(jacobians[0], (jacobians[1], _at(frame, 0), _at(path, 0), u, y, count, order))
            for lane in range(count):
                _advance(pattern, frame, lane, transition, tables, old, new)
                old, new, clock, t = new, old, (clock + 1) % lags, start + lane
                for i in range(outputs):
                    for j in range(panels):
                        source = old + (j * rows + order + i) * PANEL
                        slot = ((j * outputs + i) * lags + clock) * PANEL
                        _store(_load_row(pointer_to(tables), source), pointer_to(history), slot)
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
    simd.restore_denormals(mode)


@njit(inline="always")
def _advance(
    pattern: Pattern, frame: np.ndarray, lane: int, transition: np.ndarray, tables: np.ndarray,
    old: int, new: int,
) -> None:  # fmt: skip
    """d(next state, output) / d parameter = Jacobian @ d state / d parameter + direct effect."""
    order, panels, sources, spans, direct = pattern
    F, S, x = pointer_to(transition), pointer_to(tables), pointer_to(frame)
    for e in range(len(sources)):
        F[sources[e, 0]] = x[sources[e, 1] + lane]
    for j in range(panels):
        panel = j * len(spans) * TILE_ROWS * PANEL
        for i in range(len(spans)):
            left, right = (i * order + spans[i, 0]) * TILE_ROWS, old + panel + spans[i, 0] * PANEL
            tile = _times_transition(_fill_tile(0.0), F, left, S, right, spans[i, 1])
            _store(tile, S, new + panel + i * TILE_ROWS * PANEL)
    for e in range(len(direct)):
        S[new + direct[e, 0]] += x[direct[e, 1] + lane] * x[direct[e, 2] + lane]


@njit(inline="always")
def _filter(
    history: np.ndarray, output: int, taps: np.ndarray, block: np.ndarray, row: int
) -> None:
    panels, outputs, lags, _ = history.shape
    for j in range(panels):
        past = (j * outputs + output) * lags * PANEL
        tile = _times_taps(_fill_row(0.0), pointer_to(taps), 0, pointer_to(history), past, lags)
        _store(tile, pointer_to(block), (j * block.shape[1] + row) * PANEL)


@_inner
def _add_gram(block: np.ndarray, filled: int, grams: np.ndarray, group: int) -> None:
    panels, height, _ = block.shape
    J, gram = pointer_to(block), pointer_to(grams)
    for j in range(panels):
        for i in range(0, (j + 1) * PANEL, TILE_ROWS):
            place = ((group * panels + j) * panels * PANEL + i) * PANEL
            left, right = i // PANEL * height * PANEL + i % PANEL, j * height * PANEL
            _store(
                _times_transposed(_load_tile(gram, place), J, left, J, right, filled), gram, place
            )
