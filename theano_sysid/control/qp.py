"""A dense quadratic program with hard and soft limits, by a dual active-set method.

The method is Goldfarb and Idnani's (1983). A soft limit costs `penalty` for each unit that it is
passed by. That is the same as capping its multiplier at `penalty`, so it needs no slack variable.
With H = L Lᵀ the search runs in w = Lᵀ x, where the Hessian is the identity.
"""

from typing import NamedTuple

import numpy as np

from .compiled import add, clear, compiled, copy, dot

# A row's state is one of these, times +1 at its upper limit and −1 at its lower.
INSIDE, ACTIVE, PASSED = range(3)
# A limit is met to this share of its row's unit.
TOLERANCE = 1e-9
# The squared sine of the angle to the active rows below which a row depends on them: in the
# search, and in a guess, where leaving a row out does no harm.
_DEPENDENT, _NEARLY_DEPENDENT = 1e-22, 1e-14
_LEAST_PIVOT = 1e-14
_PIVOTS_A_ROW, _REFINEMENTS = 20, 3


class Program(NamedTuple):
    """Minimise ½ xᵀ L Lᵀ x + gᵀ x over low ≤ rows @ x ≤ high.

    Attributes
    ----------
    first, last
        Each row is zero outside its columns ``first:last``.
    penalty, unit
        For each row: infinity if its limits are hard, and the size of its values.
    states
        A guess at each row's state, and then the answer, beside `x` and `multipliers`.
    """

    L: np.ndarray
    g: np.ndarray
    rows: np.ndarray
    first: np.ndarray
    last: np.ndarray
    low: np.ndarray
    high: np.ndarray
    penalty: np.ndarray
    unit: np.ndarray
    states: np.ndarray
    x: np.ndarray
    multipliers: np.ndarray


class ActiveSet(NamedTuple):
    """The first `size[0]` of `members` are active, and their rows in w are T @ Q.

    T is lower triangular and Q has orthonormal rows. A candidate's row is along @ Q + across.
    """

    size: np.ndarray
    members: np.ndarray
    T: np.ndarray
    Q: np.ndarray
    w: np.ndarray
    along: np.ndarray
    across: np.ndarray
    spare: np.ndarray


def empty_active_set(variables: int) -> ActiveSet:
    T, Q = np.zeros((2, variables, variables))
    return ActiveSet(np.zeros(1, int), np.zeros(variables, int), T, Q, *np.zeros((4, variables)))


@compiled
def factorise(H: np.ndarray, diagonal: np.ndarray, L: np.ndarray) -> None:
    """Cholesky's factor of H + diag(diagonal). A pivot that rounding has eaten is kept positive."""
    for i in range(len(L)):
        for j in range(i):
            L[i, j] = (H[i, j] - dot(L[i, :j], L[j])) / L[j, j]
        pivot = max(H[i, i] - dot(L[i, :i], L[i]), _LEAST_PIVOT * H[i, i])
        L[i, i] = np.sqrt(pivot + diagonal[i])


@compiled
def minimise(p: Program, active: ActiveSet) -> bool:
    """Returns whether the optimum was reached. `active` is the last one for these matrices."""
    _adopt_guess(p, active)
    pivots = _PIVOTS_A_ROW * len(p.rows)
    # A long search gathers rounding errors, so its answer is computed afresh and checked again.
    for _ in range(_REFINEMENTS):
        _solve_active(p, active)
        while _release_worst(p, active):
            _solve_active(p, active)
        row, direction, gap = _most_violated(p, active)
        if row < 0:
            break
        while row >= 0:
            pivots -= _enforce(p, active, row, direction, gap)
            if pivots < 0:
                return False
            row, direction, gap = _most_violated(p, active)
    return True


@compiled
def _adopt_guess(p: Program, active: ActiveSet) -> None:
    for row in range(len(p.rows)):
        if not np.isfinite(_limit(p, row)):
            p.states[row] = INSIDE
        passed = abs(p.states[row]) == PASSED
        p.multipliers[row] = np.sign(p.states[row]) * p.penalty[row] if passed else 0.0
    # Until they are solved for, the multipliers mark the rows that are members already.
    for place in range(active.size[0] - 1, -1, -1):
        if abs(p.states[active.members[place]]) == ACTIVE:
            p.multipliers[active.members[place]] = 1.0
        else:
            _remove(active, place)
    for row in range(len(p.rows)):
        if abs(p.states[row]) == ACTIVE and not p.multipliers[row]:
            if _split(p, active, row, _NEARLY_DEPENDENT) > 0:
                _append(active, row)
            else:
                p.states[row] = INSIDE


@compiled
def _limit(p: Program, row: int) -> float:
    return p.high[row] if p.states[row] > 0 else p.low[row]


@compiled
def _solve_active(p: Program, active: ActiveSet) -> None:
    """The optimum and the multipliers with every active row held at its limit."""
    size, w, wanted, pull = active.size[0], active.w, active.spare, active.along
    clear(w)
    add(w, -1.0, p.g)
    for row in range(len(p.rows)):
        if abs(p.states[row]) == PASSED:
            add(w, -p.multipliers[row], p.rows[row])
    _solve_lower(p.L, w)
    for j in range(size):
        wanted[j] = _limit(p, active.members[j])
    _solve_lower(active.T, wanted[:size])
    clear(pull)
    for _ in range(2):
        for j in range(size):
            excess = dot(w, active.Q[j]) - wanted[j]
            add(w, -excess, active.Q[j])
            pull[j] += excess
    _solve_upper(active.T, pull[:size])
    for j in range(size):
        p.multipliers[active.members[j]] = pull[j]


@compiled
def _release_worst(p: Program, active: ActiveSet) -> bool:
    """Release the active row whose multiplier is furthest out of its range, if there is one."""
    worst, chosen, passed = 0.0, -1, False
    for j in range(active.size[0]):
        row = active.members[j]
        force = p.states[row] * p.multipliers[row]
        excess = max(-force, force - p.penalty[row]) * p.unit[row]
        if excess > worst:
            worst, chosen, passed = excess, j, force > 0
    if chosen >= 0:
        _release(p, active, chosen, passed)
    return chosen >= 0


@compiled
def _most_violated(p: Program, active: ActiveSet) -> tuple[int, int, float]:
    """Update `x`. Returns a row or −1, the way that its multiplier must go, and its distance."""
    copy(p.x, active.w)
    _solve_upper(p.L, p.x)
    worst, found = TOLERANCE, (-1, 0, 0.0)
    for row in range(len(p.rows)):
        state, first, last = p.states[row], p.first[row], p.last[row]
        if abs(state) == ACTIVE or first == last or (p.low[row], p.high[row]) == (-np.inf, np.inf):
            continue
        value = dot(p.rows[row, first:last], p.x[first:last])
        if state != INSIDE:
            direction = -np.sign(state)
            gap = direction * (value - _limit(p, row))
        elif value > p.high[row]:
            direction, gap = 1, value - p.high[row]
        else:
            direction, gap = -1, p.low[row] - value
        if gap > worst * p.unit[row]:
            worst, found = gap / p.unit[row], (row, direction, gap)
    return found


@compiled
def _enforce(p: Program, active: ActiveSet, row: int, direction: int, gap: float) -> int:
    """Move a row's multiplier until the row is at its limit, or the multiplier at one of its own.

    Active rows whose multipliers reach an end of their range on the way are released. Returns the
    number of pivots.
    """
    entering = p.states[row] == INSIDE
    side = direction if entering else -direction
    room, pivots = p.penalty[row], 0
    while True:
        pivots += 1
        curvature, size = _split(p, active, row, _DEPENDENT), active.size[0]
        response = active.spare[:size]
        copy(response, active.along)
        _solve_upper(active.T, response)
        to_limit = gap / curvature if curvature > 0 else np.inf
        length, blocking, passed = min(to_limit, room), -1, False
        for j in range(size):
            member = active.members[j]
            force = p.states[member] * p.multipliers[member]
            growth = -direction * p.states[member] * response[j]
            left = max(p.penalty[member] - force if growth > 0 else force, 0.0)
            if left < length * abs(growth):
                length, blocking, passed = left / abs(growth), j, growth > 0
        if length == np.inf:
            # Hard limits can always be met together, so only rounding sets this one against them.
            (p.high if direction > 0 else p.low)[row] += direction * gap
            return pivots

        for j in range(size):
            p.multipliers[active.members[j]] -= direction * length * response[j]
        p.multipliers[row] += direction * length
        if curvature > 0:
            add(active.w, -direction * length, active.across)
        if blocking >= 0:
            gap, room = gap - length * curvature, room - length
            _release(p, active, blocking, passed)
        elif to_limit <= room:
            p.states[row] = side * ACTIVE
            _append(active, row)
            return pivots
        else:
            _set_inactive(p, row, side, entering)
            return pivots


@compiled
def _split(p: Program, active: ActiveSet, row: int, dependent: float) -> float:
    """Fill `along` and `across`. Returns the squared length of `across`; 0 for a dependent row."""
    across, size, first = active.across, active.size[0], p.first[row]
    copy(across, p.rows[row])
    for i in range(first, len(across)):
        across[i] = (across[i] - dot(p.L[i, first:i], across[first:])) / p.L[i, i]
    whole = left = dot(across, across)
    clear(active.along)
    # Gram–Schmidt, and once more if most of the row cancelled.
    for _ in range(2):
        for j in range(size):
            part = dot(across, active.Q[j])
            add(across, -part, active.Q[j])
            active.along[j] += part
        left = dot(across, across)
        if left > 0.1 * whole:
            break
    return left if size < len(across) and left > dependent * whole else 0.0


@compiled
def _append(active: ActiveSet, row: int) -> None:
    """Make the row that was last split a member."""
    size, length = active.size[0], np.sqrt(dot(active.across, active.across))
    copy(active.T[size], active.along)
    active.T[size, size] = length
    clear(active.Q[size])
    add(active.Q[size], 1 / length, active.across)
    active.members[size], active.size[0] = row, size + 1


@compiled
def _release(p: Program, active: ActiveSet, place: int, passed: bool) -> None:
    row = active.members[place]
    _set_inactive(p, row, p.states[row], passed)
    _remove(active, place)


@compiled
def _remove(active: ActiveSet, place: int) -> None:
    """Take a member out, and make T triangular again by Givens rotations."""
    size, T, Q = active.size[0] - 1, active.T, active.Q
    active.size[0] = size
    for j in range(place, size):
        active.members[j] = active.members[j + 1]
        copy(T[j, : j + 2], T[j + 1])
    for j in range(place, size):
        length = np.sqrt(T[j, j] ** 2 + T[j, j + 1] ** 2)
        c, s = T[j, j] / length, T[j, j + 1] / length
        for i in range(j, size):
            T[i, j], T[i, j + 1] = c * T[i, j] + s * T[i, j + 1], c * T[i, j + 1] - s * T[i, j]
        upper, lower = Q[j], Q[j + 1]
        for i in range(len(upper)):
            upper[i], lower[i] = c * upper[i] + s * lower[i], c * lower[i] - s * upper[i]


@compiled
def _set_inactive(p: Program, row: int, side: int, passed: bool) -> None:
    p.states[row] = side * PASSED if passed else INSIDE
    p.multipliers[row] = side * p.penalty[row] if passed else 0.0


@compiled
def _solve_lower(L: np.ndarray, x: np.ndarray) -> None:
    """x ← L⁻¹ x."""
    for i in range(len(x)):
        x[i] = (x[i] - dot(x[:i], L[i])) / L[i, i]


@compiled
def _solve_upper(L: np.ndarray, x: np.ndarray) -> None:
    """x ← L⁻ᵀ x."""
    for i in range(len(x) - 1, -1, -1):
        x[i] /= L[i, i]
        add(x[:i], -x[i], L[i])
