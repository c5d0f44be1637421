"""From the inner graph of a `Scan`, and its `aesara.grad`, to a `Program`."""

from functools import cache

from ..graphs.loop import Loop
from ..graphs.symbolic import Tensor, aesara, ancestors, building, inner_graph, name_of
from .builder import Builder
from .program import Backward, Expression, Outer, Program, Scalar, Signal, Weight
from .scheduler import Scheduler
from .translation import Translator, Value


@cache
@building()
def lower(loop: Loop) -> Program:
    """The forward step alone."""
    step = _Step(loop)
    return step.program(Scheduler(result.expression for result in step.results))


@cache
@building()
def differentiate(loop: Loop, sequences: tuple[str, ...] = ()) -> tuple[Program, Backward]:
    """The step and its vector-Jacobian product.

    Derivatives are taken for the states and the named `sequences`, or, if none is named, for the
    states and the trainable weights.
    """
    step = _Step(loop)
    live, translate = step.live_states(), step.translate
    seeds = [step.seed(i) for i in [*live, -1]]
    weights = [] if sequences else [name for name in loop.trainable if all(loop.shapes[name])]
    wrt = [step.states[i] for i in live] + [step.named[name] for name in (*sequences, *weights)]
    # A known gradient replaces all that flows back into its variable, as from the next state into
    # the output that corrects it. So each is given to a copy, which nothing else reads.
    results = [step.outputs[i].copy() for i in [*live, -1]]
    known = {result: variable for result, (variable, _) in zip(results, seeds, strict=True)}
    grads = aesara.grad(None, wrt, known_grads=known, disconnected_inputs="ignore")

    translate.in_gradient, split = True, len(live) + len(sequences)
    signal_grads = [translate(grad).expression for grad in grads[:split]]
    terms = [
        (step.weight(name), left, right)
        for name, grad in zip(weights, grads[split:], strict=True)
        for left, right in translate.outer_products(step.weight(name), grad)
    ]
    factors = [factor for _, left, right in terms for factor in (left, right)]
    scheduler = Scheduler([*(each.expression for each in step.results), *signal_grads, *factors])
    program = step.program(scheduler)
    d_signals = [
        scheduler.result(f"d_{signal.name}", grad, signal.rows)
        for signal, grad in zip(map(step.signal, wrt[:split]), signal_grads, strict=True)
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
    """The inner graph of a loop's `Scan` node, and its results as expressions."""

    def __init__(self, loop: Loop) -> None:
        node = next(
            v.owner for v in ancestors([loop.output]) if v.owner and name_of(v.owner.op) == "Scan"
        )
        inner, self.outputs = inner_graph(node.op)
        self.loop = loop
        self.states = node.op.inner_sitsot(inner)
        names = [*loop.sequences, *loop.weights, *loop.scalars]
        variables = [*node.op.inner_seqs(inner), *node.op.inner_non_seqs(inner)]
        self.named = dict(zip(names, variables, strict=True))

        named: dict[str, Expression] = {name: Scalar(name) for name in loop.scalars}
        named |= {name: self.weight(name) for name in loop.weights}
        named |= {name: Signal(name, rows) for s in loop.streams for name, rows in s.items()}
        leaves = {self.named[name]: leaf for name, leaf in named.items()}
        for i, (state, rows) in enumerate(zip(self.states, loop.state_sizes, strict=True)):
            leaves[state] = Signal(f"state_{i}", rows)
        known = {variable: Value(leaf, leaf.rows) for variable, leaf in leaves.items()}
        self.translate = Translator(known, Builder(), loop.dtype)
        self.results = [self.translate(output) for output in self.outputs]

    def weight(self, name: str) -> Weight:
        return Weight(name, *(*self.loop.shapes[name], 1)[:2])

    def signal(self, variable: Tensor) -> Signal:
        signal = self.translate(variable).expression
        assert isinstance(signal, Signal)
        return signal

    def live_states(self) -> list[int]:
        """All but the last states, such as counters, that only data and their own past drive."""
        drivers = {*self.states, *(self.named[name] for name in self.loop.trainable)}
        driven = [
            i
            for i, state in enumerate(self.states)
            if (drivers - {state}).intersection(ancestors([self.outputs[i]]))
        ]
        return list(range(max(driven, default=0) + bool(self.states)))

    def seed(self, result: int) -> tuple[Tensor, Signal]:
        """A new input: the derivative of the cost with respect to one result of the step."""
        variable = self.outputs[result].type()
        name = "d_output" if result == -1 else f"d_next_state_{result}"
        signal = Signal(name, self.results[result].rows)
        self.translate.known[variable] = Value(signal, signal.rows)
        return variable, signal

    def program(self, scheduler: Scheduler) -> Program:
        loop = self.loop
        *values, output = self.results
        stored_output = scheduler.result("output", *output)
        next_states = [
            scheduler.result(f"next_state_{i}", value.expression, rows)
            for i, (value, rows) in enumerate(zip(values, loop.state_sizes, strict=True))
        ]
        return Program(
            dtype=loop.dtype,
            weights=[self.weight(name) for name in loop.weights],
            scalars=list(loop.scalars),
            streams=[[self.signal(self.named[name]) for name in stream] for stream in loop.streams],
            states=[self.signal(state) for state in self.states],
            stages=scheduler.take_stages(),
            next_states=next_states,
            output=stored_output,
        )
