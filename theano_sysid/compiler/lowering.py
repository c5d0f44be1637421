"""From the inner graph of a `Scan`, and its `aesara.grad`, to a `Program`."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache, reduce
from typing import Any

import numpy as np

from ..graphs.loop import Loop
from ..graphs.symbolic import (
    Constant,
    DimShuffle,
    Dot,
    Elemwise,
    Scan,
    Sum,
    Tensor,
    aesara,
    ancestors,
)
from .program import (
    OPERATIONS,
    Apply,
    Backward,
    Expression,
    Number,
    Outer,
    Product,
    Program,
    Scalar,
    Signal,
    Stage,
    Weight,
    children,
)

_OPERATION_OF_CLASS = {name.replace("_", ""): name for name in OPERATIONS} | {
    "scalarmaximum": "maximum",
    "truediv": "true_divide",
}


class UnsupportedGraph(NotImplementedError):
    """The graph holds an operation that the printers do not know."""


@cache
def lower(loop: Loop) -> Program:
    """The forward step alone."""
    step = _Step(loop)
    return step.program(_Scheduler(step.results))


@cache
def differentiate(loop: Loop, sequences: tuple[str, ...] = ()) -> tuple[Program, Backward]:
    """The step and its vector-Jacobian product.

    Derivatives are taken for the states and the named `sequences`, or, if none is named, for the
    states and the trainable weights.
    """
    step = _Step(loop)
    live = step.live_states()
    seeds = [step.seed(i) for i in [*live, -1]]
    weights = [] if sequences else [name for name in loop.trainable if all(loop.shapes[name])]
    wrt = [step.states[i] for i in live] + [step.named[name] for name in (*sequences, *weights)]
    # A known gradient replaces all that flows back into its variable, as from the next state into
    # the output that corrects it. So each is given to a copy, which nothing else reads.
    results = [step.outputs[i].copy() for i in [*live, -1]]
    known = {result: variable for result, (variable, _) in zip(results, seeds, strict=True)}
    grads = aesara.grad(None, wrt, known_grads=known, disconnected_inputs="ignore")

    split = len(live) + len(sequences)
    signal_grads = [step.translate(grad) for grad in grads[:split]]
    terms = [
        (step.weight(name), left, right)
        for name, grad in zip(weights, grads[split:], strict=True)
        for left, right in step.outer_products(grad)
    ]
    factors = [factor for _, left, right in terms for factor in (left, right)]
    scheduler = _Scheduler([*step.results, *signal_grads, *factors])
    program = step.program(scheduler)
    d_signals = [
        scheduler.result(f"d_{step.translate(variable).name}", grad, step.translate(variable).rows)
        for variable, grad in zip(wrt, signal_grads, strict=False)
    ]
    gradients = [
        Outer(weight, scheduler.store(left), scheduler.store(right))
        for weight, left, right in terms
    ]
    *d_next_states, d_output = (signal for _, signal in seeds)
    d_states, d_sequences = d_signals[: len(live)], d_signals[len(live) :]
    return program, Backward(
        live, d_next_states, d_output, scheduler.take_stages(),
        d_states, dict(zip(sequences, d_sequences, strict=True)), gradients,
    )  # fmt: skip


class _Step:
    """The inner graph of a loop's `Scan` node, translated into expressions with static sizes."""

    def __init__(self, loop: Loop) -> None:
        node = next(
            v.owner for v in ancestors([loop.output]) if v.owner and isinstance(v.owner.op, Scan)
        )
        inner = node.op.inner_inputs
        self.loop = loop
        self.states = node.op.inner_sitsot(inner)
        self.outputs = node.op.inner_outputs
        names = [*loop.sequences, *loop.weights, *loop.scalars]
        variables = [*node.op.inner_seqs(inner), *node.op.inner_non_seqs(inner)]
        self.named = dict(zip(names, variables, strict=True))

        leaves: dict[str, Expression] = {name: Scalar(name) for name in loop.scalars}
        leaves |= {name: self.weight(name) for name in loop.weights}
        leaves |= {name: Signal(name, rows) for s in loop.streams for name, rows in s.items()}
        self.known: dict[Tensor, Any] = {self.named[name]: leaf for name, leaf in leaves.items()}
        for i, (state, rows) in enumerate(zip(self.states, loop.state_sizes, strict=True)):
            self.known[state] = Signal(f"state_{i}", rows)
        self.results = [self.translate(output) for output in self.outputs]

    def weight(self, name: str) -> Weight:
        return Weight(name, *(*self.loop.shapes[name], 1)[:2])

    def live_states(self) -> list[int]:
        """All states but those, such as counters, that only data and their own past drive."""
        drivers = {*self.states, *(self.named[name] for name in self.loop.trainable)}
        return [
            i
            for i, state in enumerate(self.states)
            if (drivers - {state}).intersection(ancestors([self.outputs[i]]))
        ]

    def seed(self, result: int) -> tuple[Tensor, Signal]:
        """A new input: the derivative of the cost with respect to one result of the step."""
        variable = self.outputs[result].type()
        name = "d_output" if result == -1 else f"d_next_state_{result}"
        self.known[variable] = Signal(name, self.results[result].rows)
        return variable, self.known[variable]

    def program(self, scheduler: "_Scheduler") -> Program:
        loop = self.loop
        *values, output = self.results
        stored_output = scheduler.result("output", output, output.rows)
        next_states = [
            scheduler.result(f"next_state_{i}", value, rows)
            for i, (value, rows) in enumerate(zip(values, loop.state_sizes, strict=True))
        ]
        return Program(
            dtype=loop.dtype,
            weights=[self.weight(name) for name in loop.weights],
            scalars=list(loop.scalars),
            streams=[[self.known[self.named[name]] for name in stream] for stream in loop.streams],
            states=[self.known[state] for state in self.states],
            stages=scheduler.take_stages(),
            next_states=next_states,
            output=stored_output,
        )

    def translate(self, variable: Tensor) -> Any:
        if variable not in self.known:
            self.known[variable] = self._translate(variable)
        return self.known[variable]

    def _translate(self, variable: Tensor) -> Expression:
        if isinstance(variable, Constant) and np.size(variable.data) == 1:
            return Number(float(np.ravel(variable.data)[0]))
        if variable.dtype.startswith("float") and variable.dtype > self.loop.dtype:
            raise UnsupportedGraph(f"{variable} widens {self.loop.dtype} to {variable.dtype}")
        op, inputs = (variable.owner.op, variable.owner.inputs) if variable.owner else (None, [])
        if isinstance(op, Elemwise):
            return self._elementwise(type(op.scalar_op).__name__.lower(), inputs)
        if isinstance(op, DimShuffle) and op.new_order in [("x",), ("x", "x"), (0, "x"), (0, 1)]:
            return self.translate(inputs[0])
        if isinstance(op, DimShuffle) and op.new_order == ("x", 0) and inputs[0].owner:
            # The gradient of a sequence of one row is summed over that row.
            total, (terms, *_) = inputs[0].owner.op, inputs[0].owner.inputs
            if isinstance(total, Sum) and total.axis == (0,) and self.translate(terms).rows == 1:
                return self.translate(terms)
        if type(op).__name__ in ("SpecifyShape", "Unbroadcast"):
            return self.translate(inputs[0])
        if isinstance(op, Dot):
            matrix, transposed = _untransposed(inputs[0])
            if isinstance(weight := self.translate(matrix), Weight):
                operand = self.translate(inputs[1])
                # A model with no input, or no hidden unit, has empty matrices.
                return Product(weight, transposed, operand) if operand.rows else Number(0.0)
        raise UnsupportedGraph(f"the compiler does not know the operation {op or variable}")

    def _elementwise(self, kind: str, inputs: Sequence[Tensor]) -> Expression:
        if kind in ("cast", "identity", "second"):
            return self.translate(inputs[-1])
        if kind not in _OPERATION_OF_CLASS:
            raise UnsupportedGraph(f"the compiler does not know the operation {kind}")
        arguments = [self.translate(variable) for variable in inputs]
        if kind == "mul":
            return reduce(lambda a, b: _apply("mul", a, b), arguments)
        if kind == "add":
            arguments = [term for term in arguments if term != Number(0.0)] or [Number(0.0)]
            if len(arguments) == 1:
                return arguments[0]
        return _apply(_OPERATION_OF_CLASS[kind], *arguments)

    def outer_products(self, grad: Tensor) -> list[tuple[Expression, Expression]]:
        """A weight's gradient as pairs (left, right) that stand for sums of ``left @ right.T``."""
        op, inputs = grad.owner.op, grad.owner.inputs
        kind = type(op.scalar_op if isinstance(op, Elemwise) else op).__name__
        if kind == "Add":
            return [pair for term in inputs for pair in self.outer_products(term)]
        if kind == "Second":  # zeros: the weight is not used
            return []
        if kind in ("SpecifyShape", "Identity") or (
            kind == "DimShuffle" and op.new_order != (1, 0)
        ):
            return self.outer_products(inputs[0])
        if isinstance(op, Sum) and op.axis == (1,):
            return [(self.translate(inputs[0]), Number(1.0))]
        if isinstance(op, Dot):
            right, transposed = _untransposed(inputs[1])
            if transposed:
                return [(self.translate(inputs[0]), self.translate(right))]
        raise UnsupportedGraph(f"the compiler does not know the operation {op} in a gradient")


def _apply(operation: str, *arguments: Expression) -> Apply:
    (rows,) = np.broadcast_shapes(*(argument.rows for argument in arguments))
    return Apply(operation, arguments, rows)


def _untransposed(matrix: Tensor) -> tuple[Tensor, bool]:
    op = matrix.owner and matrix.owner.op
    if isinstance(op, DimShuffle) and op.new_order == (1, 0):
        return matrix.owner.inputs[0], True
    return matrix, False


class _Scheduler:
    """Cuts expressions into stages: a value is stored if it is multiplied or used twice."""

    def __init__(self, roots: Iterable[Expression]) -> None:
        self.uses: Counter[Expression] = Counter()
        self.stored: dict[Expression, Signal] = {}
        self.stages: list[Stage] = []
        for root in roots:
            self._count(root)

    def _count(self, expression: Expression) -> None:
        self.uses[expression] += 1
        if self.uses[expression] == 1:
            for child in children(expression):
                self._count(child)

    def take_stages(self) -> list[Stage]:
        stages, self.stages = self.stages, []
        return stages

    def result(self, name: str, expression: Expression, rows: int) -> Signal:
        """Compute `expression` into a signal of its own."""
        value = self.stored.get(expression) or self._fuse(expression)
        signal = Signal(name, rows)
        self.stages.append(Stage(signal, value))
        if children(expression) and rows == expression.rows:
            self.stored.setdefault(expression, signal)
        return signal

    def store(self, expression: Expression) -> Signal:
        if isinstance(expression, Signal):
            return expression
        if expression not in self.stored:
            value = self._fuse(expression)
            self.stored[expression] = Signal(f"v{len(self.stored)}", expression.rows)
            self.stages.append(Stage(self.stored[expression], value))
        return self.stored[expression]

    def _fuse(self, expression: Expression) -> Expression:
        if isinstance(expression, Product):
            return Product(expression.weight, expression.transposed, self.store(expression.operand))
        if not isinstance(expression, Apply):
            return expression
        arguments: list[Expression] = []
        for argument in expression.arguments:
            shared = self.uses[argument] > 1 or argument.rows < expression.rows
            fused = self.store(argument) if shared and children(argument) else self._fuse(argument)
            # Flat sums let a printer add every product into one accumulator.
            if isinstance(fused, Apply) and fused.operation == expression.operation == "add":
                arguments += fused.arguments
            else:
                arguments.append(fused)
        return Apply(expression.operation, tuple(arguments), expression.rows)
