"""The starts that enter the search on long records."""

from ...linear import LinearFit
from ...training.residual import Form, Learner
from ..watch import on_all_cores
from .survey import Survey

_HIDDEN = 12
# Units and their sharpness, for plants with one or two plain nonlinearities.
_FEW_UNITS = (1, 20), (2, 1), (2, 20), (2, 20), (2, 20), (3, 20), (4, 1), (4, 5), (4, 20)
_CAUTION = 3.0
_SMALL_ORDER, _LARGEST_ORDER = 8, 32


def line_up(survey: Survey) -> list[Learner]:
    """From linear models of the likely orders, with few units and many, and from nothing."""
    contest, fold = survey.contest, survey.contest.folds[0]
    least = survey.linear_order(slack=1.15)
    orders = (
        survey.linear_order(slack=3),
        least,
        least + 1,
        max(least + 2, contest.linear.model.order),
    )
    lean, *fits = on_all_cores(
        lambda n: contest.linear_fit(contest.request.order or min(n, _LARGEST_ORDER), fold), orders
    )
    # A large linear model leaves little to chance, and each copy of it is dear.
    few = least > 1.5 * _SMALL_ORDER

    def full(order: int, fit: LinearFit | None, copy: int) -> tuple[Form, LinearFit | None]:
        kinds = survey.poles(order, fit)[:2]
        return Form(order, _HIDDEN, "full", copy % 3 == 1, kinds[copy % len(kinds)], _CAUTION), fit

    starts = [
        full(fit.model.order, fit, copy)
        for fit, copies in zip(fits, (2, 1, 1) if few else (5, 3, 2), strict=True)
        for copy in range(copies)
    ]
    starts += [
        full(order, None, copy) for order in survey.plain_orders([1, 2, 4]) for copy in (0, 1)
    ]
    order = lean.model.order
    poles = survey.poles(order, lean)[0]
    starts += [
        (Form(order, h, "state", False, poles, _CAUTION, s), lean)
        for h, s in _FEW_UNITS[:: 1 + 3 * few]
    ]

    # Two sizes of kernel at most: small models must not pay for the states of large ones.
    sizes = [form.order for form, _ in starts]
    small = max((size for size in sizes if size <= _SMALL_ORDER), default=0)
    return [
        survey.learner(form, fit, (small if form.order <= small else max(sizes), 2 * _HIDDEN), i)
        for i, (form, fit) in enumerate(starts)
    ]
