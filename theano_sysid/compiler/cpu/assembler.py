"""Turns a printed kernel into LLVM's instructions.

A kernel is one function in a small part of Python: counted loops, `if`, integers, pointers and
calls. Its types are known as it is printed, where Numba would spend most of its time finding them.
No other argument may reach the memory behind `x`.
"""

import ast
import operator
from collections.abc import Callable, Mapping
from typing import Any

from llvmlite import ir
from numba.core import cgutils

# By name; each takes the builder, then the values of its arguments.
Operations = Mapping[str, Callable[..., Any]]

_I64 = ir.IntType(64)
_TYPES = {
    "int64": _I64,
    "int64s": _I64.as_pointer(),
    "float32s": ir.FloatType().as_pointer(),
    "float64s": ir.DoubleType().as_pointer(),
}
# What computes it for two constants, for integers, and for floating-point numbers.
_ARITHMETIC = {
    ast.Add: (operator.add, "add", "fadd"),
    ast.Sub: (operator.sub, "sub", "fsub"),
    ast.Mult: (operator.mul, "mul", "fmul"),
    ast.BitOr: (operator.or_, "or_", ""),
}
_RELATIONS = {ast.Lt: "<", ast.GtE: ">=", ast.NotEq: "!=", ast.Eq: "=="}


def assemble(source: str, operations: Operations, name: str) -> ir.Module:
    """A module with the function of `source` under `name`."""
    (definition,) = ast.parse(source).body
    assert isinstance(definition, ast.FunctionDef)
    parameters = definition.args.args
    types = [_TYPES[ast.unparse(parameter.annotation)] for parameter in parameters]  # type: ignore[arg-type]
    function = ir.Function(ir.Module(), ir.FunctionType(ir.VoidType(), types), name)
    function.attributes.add("nounwind")
    for parameter, argument in zip(parameters, function.args, strict=True):
        if parameter.arg == "x":
            argument.add_attribute("noalias")
    body = _Body(ir.IRBuilder(function.append_basic_block()), operations)
    body.constants |= {p.arg: value for p, value in zip(parameters, function.args, strict=True)}
    body.run(definition.body)
    body.builder.ret_void()
    return function.module


class _Body:
    """An expression gives an LLVM value, a tile, or an int if it is constant. Truth is 1 or 0."""

    def __init__(self, builder: Any, operations: Operations) -> None:
        self.builder, self.operations = builder, operations
        self.constants: dict[str, Any] = {}
        self.variables: dict[str, Any] = {}

    def run(self, statements: list[ast.stmt]) -> None:
        for statement in statements:
            self._statement(statement)

    def _statement(self, statement: ast.stmt) -> None:
        match statement:
            case ast.Expr(value):
                self._value(value)
            case ast.Assign([ast.Tuple(targets)], ast.Tuple(sources)):
                for target, result in zip(targets, list(map(self._value, sources)), strict=True):
                    self._assign(target, result)
            case ast.Assign([target], value):
                self._assign(target, self._value(value))
            case ast.AugAssign(target, operation, value):
                self._assign(target, self._value(ast.BinOp(target, operation, value)))
            case ast.If(test, body, otherwise):
                with self.builder.if_else(self._compare("!=", self._value(test), 0)) as branches:
                    for branch, statements in zip(branches, (body, otherwise), strict=True):
                        with branch:
                            self.run(statements)
            case ast.For(ast.Name(index), ast.Call(ast.Name("range"), bounds), body):
                with cgutils.for_range_slice(self.builder, *self._range(bounds)) as (value, _):
                    self._assign(ast.Name(index), value)
                    self.run(body)
            case ast.Pass():
                pass
            case _:
                raise SyntaxError(f"a kernel cannot hold {ast.unparse(statement)}")

    def _range(self, bounds: list[ast.expr]) -> list[Any]:
        """Its start, its stop, and its step, which must be positive."""
        values = [0] * (len(bounds) == 1) + list(map(self._value, bounds)) + [1]
        return list(map(_typed, values[:3]))

    def _assign(self, target: ast.expr, value: Any) -> None:
        if isinstance(target, ast.Name) and target.id not in self.variables:
            self.variables[target.id] = cgutils.alloca_once(self.builder, _typed(value).type)
        place = self._place(target)
        self.builder.store(self._converted(value, place.type.pointee), place)

    def _place(self, node: ast.expr) -> Any:
        if isinstance(node, ast.Subscript):
            return self.builder.gep(self._value(node.value), [_typed(self._value(node.slice))])
        return self.variables[ast.unparse(node)]

    def _value(self, node: ast.expr) -> Any:
        builder = self.builder
        match node:
            case ast.Constant(int(number)):
                return int(number)
            case ast.Name(name) if name in self.constants:
                return self.constants[name]
            case ast.Name() | ast.Subscript():
                return builder.load(self._place(node))
            case ast.BinOp(left, ast.Div(), right):
                pair = (self._converted(self._value(n), ir.DoubleType()) for n in (left, right))
                return builder.fdiv(*pair)
            case ast.BinOp(left, operation, right):
                return self._arithmetic(operation, self._value(left), self._value(right))
            case ast.Compare(left, [relation], [right]):
                a, b = self._value(left), self._value(right)
                return builder.zext(self._compare(_RELATIONS[type(relation)], a, b), _I64)
            case ast.Call(ast.Name("min"), [left, right]):
                a, b = _typed(self._value(left)), _typed(self._value(right))
                return builder.select(self._compare("<", a, b), a, b)
            case ast.Call(ast.Name(name), arguments):
                return self.operations[name](builder, *map(self._value, arguments))
        raise SyntaxError(f"a kernel cannot hold {ast.unparse(node)}")

    def _arithmetic(self, operation: ast.operator, a: Any, b: Any) -> Any:
        fold, on_integers, on_floats = _ARITHMETIC[type(operation)]
        if isinstance(a, int) and isinstance(b, int):
            return fold(a, b)
        a, b = _typed(a), _typed(b)
        if a.type == _I64:
            return getattr(self.builder, on_integers)(a, b)
        return getattr(self.builder, on_floats)(a, b)

    def _compare(self, relation: str, a: Any, b: Any) -> Any:
        a, b = _typed(a), _typed(b)
        if a.type == _I64:
            return self.builder.icmp_signed(relation, a, b)
        # As in Python, NaN differs from everything.
        compare = self.builder.fcmp_unordered if relation == "!=" else self.builder.fcmp_ordered
        return compare(relation, a, self._converted(b, a.type))

    def _converted(self, value: Any, kind: Any) -> Any:
        value = _typed(value)
        if value.type == kind:
            return value
        return (self.builder.sitofp if value.type == _I64 else self.builder.fptrunc)(value, kind)


def _typed(value: Any) -> Any:
    return _I64(value) if isinstance(value, int) else value
