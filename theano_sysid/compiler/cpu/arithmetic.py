"""LLVM instructions for the program's operations on one vector register."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numpy.polynomial import Polynomial

_I32 = ir.IntType(32)
_FUSE = ("contract",)


def tanh_fraction(depth: int) -> tuple[np.ndarray, np.ndarray]:
    """Coefficients in z = x² of P and Q, tanh x ≈ x P(z) / Q(z): Lambert's continued fraction."""
    z = Polynomial([0.0, 1.0])
    top, bottom = Polynomial([2.0 * depth - 1]), Polynomial([1.0])
    for odd in range(2 * depth - 3, 0, -2):
        top, bottom = odd * top + z * bottom, top
    return bottom.coef / top.coef[0], top.coef / top.coef[0]


class Vectors:
    def __init__(self, builder: Any, vector_type: Any) -> None:
        self.builder = builder
        self.type = vector_type
        self.single = isinstance(vector_type.element, ir.FloatType)
        self.bytes = vector_type.count * (4 if self.single else 8)

    def constant(self, value: float) -> Any:
        return ir.Constant(self.type, [float(value)] * self.type.count)

    def shuffle(self, a: Any, b: Any, lanes: list[int]) -> Any:
        return self.builder.shuffle_vector(
            a, b, ir.Constant(ir.VectorType(_I32, len(lanes)), lanes)
        )

    def splat(self, value: Any) -> Any:
        first = self.builder.insert_element(ir.Constant(self.type, ir.Undefined), value, _I32(0))
        return self.shuffle(first, first, [0] * self.type.count)

    def sum(self, registers: list[Any]) -> Any:
        """In pairs, so that few additions wait for each other."""
        while len(registers) > 1:
            registers = [*registers[2:], self.add(*registers[:2])]
        return registers[0]

    def spread_sum(self, register: Any) -> Any:
        """The sum of its lanes, in every lane."""
        lanes = range(self.type.count)
        for level in reversed(range(self.type.count.bit_length() - 1)):
            swapped = self.shuffle(register, register, [lane ^ 1 << level for lane in lanes])
            register = self.add(register, swapped)
        return register

    def horizontal_sums(self, registers: list[Any]) -> list[Any]:
        """The sum of each register, packed in order. Pairs share each shuffle and addition."""
        width = self.type.count
        even, odd = list(range(0, 2 * width, 2)), list(range(1, 2 * width, 2))
        for _ in range(width.bit_length() - 1):
            pairs = zip(registers[::2], [*registers[1::2], registers[-1]], strict=False)
            registers = [self.add(self.shuffle(*p, even), self.shuffle(*p, odd)) for p in pairs]
        return registers

    def transposed(self, rows: list[Any]) -> list[Any]:
        """Of as many registers as each has lanes, by swapping ever smaller blocks."""
        width, rows = self.type.count, list(rows)
        for block in (width >> level for level in range(1, width.bit_length())):
            low = [lane + (width - block) * bool(lane & block) for lane in range(width)]
            for i in (i for i in range(width) if not i & block):
                pair = rows[i], rows[i + block]
                rows[i] = self.shuffle(*pair, low)
                rows[i + block] = self.shuffle(*pair, [lane + block for lane in low])
        return rows

    def apply(self, method: tuple[str, ...], *arguments: Any) -> Any:
        """An operation, by its `cpu` entry in the table."""
        return getattr(self, method[0])(*method[1:], *arguments)

    def _call(self, name: str, *arguments: Any) -> Any:
        kind = ir.FunctionType(arguments[0].type, [argument.type for argument in arguments])
        function = cgutils.get_or_insert_function(self.builder.module, kind, name)
        function.attributes.add("readnone")
        return self.builder.call(function, arguments)

    def instruction(self, name: str, *arguments: Any) -> Any:
        return self._call(f"llvm.{name}.v{self.type.count}f{32 if self.single else 64}", *arguments)

    def library(self, name: str, *arguments: Any) -> Any:
        """A function of the C library, lane by lane."""
        result = ir.Constant(self.type, ir.Undefined)
        for lane in map(_I32, range(self.type.count)):
            numbers = [self.builder.extract_element(argument, lane) for argument in arguments]
            value = self._call(name + "f" * self.single, *numbers)
            result = self.builder.insert_element(result, value, lane)
        return result

    def _choose(self, relation: str, a: Any, b: Any, yes: Any, no: Any) -> Any:
        return self.builder.select(self.builder.fcmp_ordered(relation, a, b), yes, no)

    def fma(self, a: Any, b: Any, c: Any) -> Any:
        return self.instruction("fmuladd", a, b, c)

    def add(self, a: Any, b: Any) -> Any:
        return self.builder.fadd(a, b, flags=_FUSE)

    def sub(self, a: Any, b: Any) -> Any:
        return self.builder.fsub(a, b, flags=_FUSE)

    def mul(self, a: Any, b: Any) -> Any:
        return self.builder.fmul(a, b, flags=_FUSE)

    def divide(self, a: Any, b: Any) -> Any:
        return self.builder.fdiv(a, b)

    def neg(self, a: Any) -> Any:
        return self.builder.fneg(a)

    def sqr(self, a: Any) -> Any:
        return self.mul(a, a)

    def isnan(self, a: Any) -> Any:
        return self._choose("==", a, a, self.constant(0), self.constant(1))

    def compare(self, relation: str, a: Any, b: Any) -> Any:
        return self._choose(relation, a, b, self.constant(1), self.constant(0))

    def extreme(self, relation: str, a: Any, b: Any) -> Any:
        return self._choose(relation, a, b, a, b)

    def switch(self, condition: Any, a: Any, b: Any) -> Any:
        return self._choose("==", condition, self.constant(0), b, a)

    def tanh(self, x: Any) -> Any:
        """A fraction for tanh(x / 2), doubled: 2t / (1 + t²) squares its error near ±1."""
        depth, limit = (6, 9.1) if self.single else (14, 19.1)
        high, low = self.constant(limit), self.constant(-limit)
        # Comparisons with NaN are false, so NaN passes through.
        x = self._choose("<", high, x, high, x)
        x = self._choose(">", low, x, low, x)
        z = self.sqr(x)
        top, bottom = tanh_fraction(depth)
        top, bottom = top / 2 / 4.0 ** np.arange(len(top)), bottom / 4.0 ** np.arange(len(bottom))
        # With a leading coefficient of 1, an addition does the work of a multiply-add.
        p = self.mul(x, self._polynomial(top / bottom[-1], z))
        q = self._polynomial(bottom / bottom[-1], z)
        return self.divide(self.mul(p, self.add(q, q)), self.fma(p, p, self.sqr(q)))

    def _polynomial(self, coefficients: np.ndarray, z: Any) -> Any:
        """By Estrin's scheme, whose terms do not wait for each other as Horner's do."""
        terms = list(map(self.constant, coefficients))
        while len(terms) > 1:
            pairs = [self.fma(b, z, a) for a, b in zip(terms[::2], terms[1::2], strict=False)]
            terms, z = pairs + terms[2 * len(pairs) :], self.sqr(z)
        return terms[0]
