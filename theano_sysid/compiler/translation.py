"""From Aesara's variables to expressions with static sizes.

Rows lie along the first axis of a matrix, and windows along the second. A vector is a weight, or
one row of a signal.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..graphs.symbolic import Constant, Tensor, axis_and_operands, get_constant_idx, name_of
from .builder import ONE, ZERO, Builder
from .operations import COMPOSITES, OPERATIONS
from .program import Expression, Number, Weight

_COPIES = "SpecifyShape", "Unbroadcast", "ZeroGrad", "DisconnectedGrad"


class UnsupportedGraph(NotImplementedError):
    """The graph holds an operation that the printers do not know."""


class Value(NamedTuple):
    """An expression of one row may stand for a variable of more `rows`."""

    expression: Expression
    rows: int


class Translator:
    """Translates one graph, given the values of its inputs.

    In a gradient, a sum over windows is left to the kernel: all that follows it is linear.
    """

    def __init__(self, known: dict[Tensor, Value], builder: Builder, dtype: str) -> None:
        self.known, self.builder, self.dtype = known, builder, dtype
        self.in_gradient = False
        self._calls: dict[Any, Translator] = {}

    def __call__(self, variable: Tensor) -> Value:
        if variable not in self.known:
            self.known[variable] = self._translate(variable)
        return self.known[variable]

    def outer_products(self, weight: Weight, grad: Tensor) -> list[tuple[Expression, Expression]]:
        """A weight's gradient as pairs (left, right) that stand for sums of ``left @ right.T``."""
        pairs = [(self(grad).expression, ONE)] if grad.ndim == 1 else self._matrix_terms(grad)
        spread = self.builder.spread
        return [
            (spread(left, weight.rows), spread(right, weight.columns))
            for left, right in pairs
            if ZERO not in (left, right)
        ]

    def _matrix_terms(self, grad: Tensor) -> list[Any]:
        op, inputs = grad.owner.op, grad.owner.inputs
        kind = name_of(getattr(op, "scalar_op", op))
        if kind == "Add":
            return [pair for term in inputs for pair in self._matrix_terms(term)]
        if kind == "Second":  # zeros: the weight is not used
            return []
        if kind in (*_COPIES, "Identity"):
            return self._matrix_terms(inputs[0])
        if kind == "Dot":
            right, transposed = _untransposed(inputs[1])
            if transposed:
                return [(self(inputs[0]).expression, self(right).expression)]
        raise UnsupportedGraph(f"a matrix is used outside a product: its gradient holds {op}")

    def _translate(self, variable: Tensor) -> Value:
        if isinstance(variable, Constant) and np.size(variable.data) == 1:
            return Value(Number(float(np.ravel(variable.data)[0])), 1)
        if variable.dtype.startswith("float") and variable.dtype > self.dtype:
            raise UnsupportedGraph(f"{variable} widens {self.dtype} to {variable.dtype}")
        node = variable.owner
        kind = name_of(node and node.op)
        if kind in _COPIES:
            return self(node.inputs[0])
        method = _METHODS.get(kind)
        if not method or (value := method(self, node, variable.index)) is None:
            raise UnsupportedGraph(
                f"the compiler does not know the operation {node.op if node else variable}"
            )
        return value

    def _elementwise(self, node: Any, _: int) -> Value:
        name = name_of(node.op.scalar_op).lower()
        values = [self(variable) for variable in node.inputs]
        (rows,) = {value.rows for value in values} - {1} or {1}
        for variable, value in zip(node.inputs, values, strict=True):
            # Aesara would not sum its gradient over the rows.
            if value.rows < rows and variable.type.shape[0] != 1:
                raise UnsupportedGraph(f"{variable} is broadcast, but is not declared as one row")
        if name in ("cast", "identity", "second"):
            return Value(values[-1].expression, rows)
        if name not in OPERATIONS and name not in COMPOSITES:
            raise UnsupportedGraph(f"the compiler does not know the operation {name}")
        return Value(self.builder.apply(name, *[value.expression for value in values]), rows)

    def _shuffle(self, node: Any, _: int) -> Value | None:
        value, order = self(node.inputs[0]), node.op.new_order
        keeps_rows = order[:1] == (0,) or (value.rows == 1 and order != (1, 0))
        return value if keeps_rows else None

    def _product(self, node: Any, _: int) -> Value | None:
        matrix, transposed = _untransposed(node.inputs[0])
        weight = self(matrix).expression
        if not isinstance(weight, Weight) or (transposed and not self.in_gradient):
            return None
        product = self.builder.product(weight, transposed, self(node.inputs[1]).expression)
        return Value(product, weight.columns if transposed else weight.rows)

    def _sum(self, node: Any, _: int) -> Value | None:
        (terms,) = node.inputs
        axes = range(terms.ndim) if node.op.axis is None else node.op.axis
        if not self.in_gradient and (terms.ndim, *axes) != (2, 0):
            return None
        if 0 not in axes:
            return self(terms)
        return Value(self.builder.apply("add", *self._rows(terms)), 1)

    def _index(self, node: Any, _: int) -> Value | None:
        whole, *indices = node.inputs
        if (chosen := self._chosen(node.op, whole, indices)) is None:
            return None
        rows = self._rows(whole)
        return self._stacked([rows[i] for i in chosen])

    def _update(self, node: Any, _: int) -> Value | None:
        whole, change, *indices = node.inputs
        if (chosen := self._chosen(node.op, whole, indices)) is None:
            return None
        rows = self._rows(whole)
        for place, i in enumerate(chosen):
            part = self.builder.row(self(change).expression, place)
            rows[i] = (
                part if node.op.set_instead_of_inc else self.builder.apply("add", rows[i], part)
            )
        return self._stacked(rows)

    def _join(self, node: Any, _: int) -> Value | None:
        axis, parts = axis_and_operands(node)
        if axis != 0 or parts[0].ndim != 2:
            return None
        return self._stacked([row for part in parts for row in self._rows(part)])

    def _split(self, node: Any, index: int) -> Value | None:
        """The gradient of a join, whose sizes are the shapes of its parts."""
        if not self.in_gradient:
            return None
        _, (whole, sizes) = axis_and_operands(node)
        ends = np.cumsum([0, *[self._size(size) for size in sizes.owner.inputs]])
        return self._stacked(self._rows(whole)[ends[index] : ends[index + 1]])

    def _call(self, node: Any, index: int) -> Value:
        """A subgraph is built and differentiated once, and written out wherever it is called."""
        if node not in self._calls:
            arguments = [self(variable) for variable in node.inputs]
            known = dict(zip(node.op.inner_inputs, arguments, strict=True))
            self._calls[node] = Translator(known, self.builder, self.dtype)
            self._calls[node].in_gradient = self.in_gradient
        return self._calls[node](node.op.inner_outputs[index])

    def _size(self, size: Tensor) -> int:
        if isinstance(size, Constant):
            return int(size.data)
        shape = size.owner.inputs[0]
        return self(shape.owner.inputs[0]).rows

    def _chosen(self, op: Any, whole: Tensor, indices: Sequence[Tensor]) -> list[int] | None:
        """The rows that a constant index or slice picks."""
        if whole.ndim != 2 or len(op.idx_list) != 1:
            return None
        (index,) = get_constant_idx(op.idx_list, [whole, *indices])
        return np.atleast_1d(np.arange(self(whole).rows)[index]).tolist()

    def _rows(self, variable: Tensor) -> list[Expression]:
        expression, rows = self(variable)
        return [self.builder.row(expression, i) for i in range(rows)]

    def _stacked(self, rows: Sequence[Expression]) -> Value:
        return Value(self.builder.stack(rows), len(rows))


_METHODS = {
    "Elemwise": Translator._elementwise,
    "DimShuffle": Translator._shuffle,
    "Dot": Translator._product,
    "Sum": Translator._sum,
    "Subtensor": Translator._index,
    "IncSubtensor": Translator._update,
    "Join": Translator._join,
    "Split": Translator._split,
    "OpFromGraph": Translator._call,
}


def _untransposed(matrix: Tensor) -> tuple[Tensor, bool]:
    op = matrix.owner and matrix.owner.op
    if getattr(op, "new_order", None) == (1, 0):
        return matrix.owner.inputs[0], True
    return matrix, False
