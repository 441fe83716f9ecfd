"""Generate the AST mutations that the repair search tries. Each reverts a common mistake."""

import ast
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import product
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from ...kernels import Data
from ..faults import MutationKind

CONFUSABLE_OPERATORS: dict[type, list[type]] = {
    ast.Add: [ast.Sub, ast.Mult],
    ast.Sub: [ast.Add],
    ast.Mult: [ast.Div, ast.MatMult, ast.Pow, ast.Add],
    ast.Div: [ast.Mult, ast.FloorDiv],
    ast.FloorDiv: [ast.Div],
    ast.MatMult: [ast.Mult],
    ast.Pow: [ast.Mult],
    ast.BitXor: [ast.Pow],
}
ADDITIVE_OPERATORS = (ast.Add(), ast.Sub())
SCALING_OPERATORS = (ast.Mult(), ast.Div())
COMPARISONS = (ast.Lt, ast.LtE, ast.Gt, ast.GtE, ast.Eq, ast.NotEq)
CONFUSABLE_FUNCTIONS = [
    ("min", "max"),
    ("minimum", "maximum"),
    ("sum", "mean"),
    ("dot", "outer", "multiply"),
    ("inner", "outer"),
    ("zeros", "ones", "eye"),
    ("zeros_like", "ones_like", "copy"),
    ("floor", "ceil"),
]


class FieldAssignment(NamedTuple):
    """The arguments of a `setattr` on an AST node."""

    parent: ast.AST
    field: str
    value: Any


@dataclass(frozen=True)
class Mutation:
    """One small change to a syntax tree."""

    kind: MutationKind
    node: ast.expr | ast.stmt  # the node that is quoted to the student
    assignments: list[FieldAssignment]

    @contextmanager
    def apply_temporarily(self) -> Iterator[None]:
        originals = [(node, field, getattr(node, field)) for node, field, _ in self.assignments]
        for assignment in self.assignments:
            setattr(*assignment)
        try:
            yield
        finally:
            for original in originals:
                setattr(*original)


class VariableTypes:
    """The runtime types of a function's variables, so that mutations substitute matching types."""

    def __init__(self, variables: dict[str, Any]) -> None:
        self.kinds = {
            name: kind for name, value in variables.items() if (kind := _classify_value(value))
        }
        self.integers = {name for name, value in variables.items() if isinstance(value, Integral)}
        self.arrays = [name for name, value in variables.items() if isinstance(value, np.ndarray)]
        self.lists = {name for name, value in variables.items() if isinstance(value, list)}
        self.numbers = [name for name, value in variables.items() if isinstance(value, Real)]
        sizes: dict[float, str] = {}
        for name, value in variables.items():
            if isinstance(value, Data):
                sizes |= {len(value.b): f"len({name}.b)", value.lam: f"{name}.lam"}
            elif isinstance(value, np.ndarray | list) and np.iterable(value):
                sizes[len(value)] = f"len({name})"
            elif hasattr(value, "n") and hasattr(value, "d"):
                sizes |= {value.n: f"{name}.n", value.d: f"{name}.d"}
        self.sizes = list(sizes.values())
        self.factors = [*self.numbers, *self.sizes, "2"]

    def get_same_type_names(self, name: str) -> list[str]:
        kind = self.kinds.get(name)
        return [other for other in self.kinds if self.kinds[other] == kind and other != name]


def _classify_value(value: Any) -> str:
    """Return a key shared by interchangeable values, or "" if `value` must not be substituted.

    Lists get "": one that contains itself, or is extended by an infinite iterator, exhausts memory.
    """
    if isinstance(value, Real):
        return "number"
    if isinstance(value, np.ndarray):
        return "indices" if value.dtype.kind == "i" else str(value.shape)
    return "problem" if hasattr(value, "grad") else ""


def generate_mutations(function: ast.FunctionDef, variables: dict[str, Any]) -> Iterator[Mutation]:
    """Yield each mutation of `function`. `variables` holds its locals from one run."""
    types = VariableTypes(variables)
    for parent in (node for statement in function.body for node in ast.walk(statement)):
        for field, value in ast.iter_fields(parent):
            nodes = value if isinstance(value, list) else [value]
            for node in nodes:
                if isinstance(node, ast.expr) and _is_load_context(node):
                    for kind, new in _mutate_expression(node, parent, field, types):
                        yield Mutation(kind, node, [_make_replacement(parent, field, node, new)])
    yield from _mutate_block(function, "body", types)


def _is_load_context(node: ast.expr) -> bool:
    return isinstance(getattr(node, "ctx", ast.Load()), ast.Load)


def _make_replacement(parent: ast.AST, field: str, old: ast.AST, *new: ast.AST) -> FieldAssignment:
    """Return the assignment that replaces `old` by the `new` nodes in `field` of `parent`."""
    for node in new:
        if not hasattr(node, "lineno"):
            ast.fix_missing_locations(ast.copy_location(node, old))
    value = getattr(parent, field)
    if not isinstance(value, list):
        return FieldAssignment(parent, field, new[0])
    index = value.index(old)
    return FieldAssignment(parent, field, [*value[:index], *new, *value[index + 1 :]])


def _parse_expression(text: str) -> ast.expr:
    """Return `text` as an AST without locations, so that it inherits those of the replaced node."""
    expression = ast.parse(text, mode="eval").body
    for node in ast.walk(expression):
        for attribute in node._attributes:
            delattr(node, attribute)
    return expression


def _make_call(function: str, argument: ast.expr) -> ast.expr:
    return ast.Call(_parse_expression(function), [argument], [])


ExpressionMutations = Iterator[tuple[MutationKind, ast.expr]]


def _mutate_expression(
    node: ast.expr, parent: ast.AST, field: str, types: VariableTypes
) -> ExpressionMutations:
    """Yield the replacements for `node` that suit its position in `field` of `parent`."""
    yield from _generate_substitutions(node, types)
    is_value = field == "value" and isinstance(parent, ast.Assign | ast.AugAssign | ast.Return)
    is_term = isinstance(parent, ast.BinOp) and isinstance(parent.op, ast.Add | ast.Sub)
    is_bound = isinstance(parent, ast.Compare | ast.Slice) or field == "args"
    if field == "test":
        for test in (ast.UnaryOp(ast.Not(), node), ast.Constant(True), ast.Constant(False)):
            yield MutationKind.WRONG_TEST, test
    elif field == "iter" or (isinstance(node, ast.Name) and node.id in types.lists):
        reversing_slice = ast.Slice(step=ast.Constant(-1))
        yield MutationKind.REVERSED, ast.Subscript(node, reversing_slice, ast.Load())
    elif (is_value or is_term or is_bound) and not isinstance(node, ast.Tuple | ast.List):
        yield from _generate_rescalings(node, types)
    if is_value:
        for name, op in product(types.arrays, ADDITIVE_OPERATORS):
            yield MutationKind.MISSING_TERM, ast.BinOp(node, op, _parse_expression(name))


def _generate_rescalings(node: ast.expr, types: VariableTypes) -> ExpressionMutations:
    if not isinstance(node, ast.Constant):
        yield MutationKind.WRONG_SIGN, ast.UnaryOp(ast.USub(), node)
    if isinstance(node, ast.BinOp | ast.UnaryOp):
        yield MutationKind.EXTRA_TERM, ast.BinOp(node, ast.Mult(), ast.Constant(0))
    if isinstance(node, ast.Name) and node.id in types.arrays:
        yield MutationKind.SHARED_ARRAY, ast.Call(ast.Attribute(node, "copy", ast.Load()), [], [])
    for factor, op in product(types.factors, SCALING_OPERATORS):
        yield MutationKind.WRONG_SCALE, ast.BinOp(node, op, _parse_expression(factor))
    yield MutationKind.WRONG_SCALE, _make_call("abs", node)
    for power in (0.5, 2.0):
        yield MutationKind.WRONG_SCALE, ast.BinOp(node, ast.Pow(), ast.Constant(power))


def _parse_replacements(kind: MutationKind, sources: list[str]) -> ExpressionMutations:
    return ((kind, _parse_expression(source)) for source in sources)


def _generate_substitutions(node: ast.expr, types: VariableTypes) -> ExpressionMutations:
    """Yield the expressions that the student may have intended instead of `node`."""
    match node:
        case ast.Name(id=name):
            same_type_names = types.get_same_type_names(name)
            yield from _parse_replacements(MutationKind.WRONG_VARIABLE, same_type_names)
            yield from _parse_replacements(MutationKind.WRONG_FUNCTION, _get_confusable_names(name))
            if name in types.integers:
                yield from _parse_replacements(MutationKind.WRONG_VARIABLE, types.sizes)
                neighbors = [f"{name} + 1", f"{name} - 1"]
                yield from _parse_replacements(MutationKind.OFF_BY_ONE, neighbors)
        case ast.Constant(value=int() | float() as value):
            for other in dict.fromkeys([value + 1, value - 1, 0, 1, value * 2, value / 2]):
                is_integer = isinstance(value, int) and other == int(other)
                yield MutationKind.WRONG_CONSTANT, ast.Constant(int(other) if is_integer else other)
            yield from _parse_replacements(MutationKind.WRONG_CONSTANT, types.numbers)
        case ast.Attribute(value=owner, attr=name):
            for similar_name in _get_confusable_names(name):
                yield MutationKind.WRONG_FUNCTION, ast.Attribute(owner, similar_name, ast.Load())
            if name == "T":
                yield MutationKind.EXTRA_TERM, owner
            elif name in ("n", "d", "L", "L_max"):
                yield from _parse_replacements(MutationKind.WRONG_VARIABLE, types.factors)
        case ast.UnaryOp(op=ast.Not(), operand=operand):
            yield MutationKind.WRONG_TEST, operand
        case ast.UnaryOp(operand=operand):
            yield MutationKind.WRONG_SIGN, operand
        case ast.BinOp(left=left, op=op, right=right):
            for kind, new_op in _mutate_operator(op):
                yield kind, ast.BinOp(left, new_op, right)
            if isinstance(op, ast.Sub | ast.Div | ast.MatMult):
                yield MutationKind.WRONG_ORDER, ast.BinOp(right, op, left)
            yield from ((MutationKind.EXTRA_TERM, operand) for operand in (left, right))
        case ast.BoolOp(op=op, values=values):
            other_op = ast.Or() if isinstance(op, ast.And) else ast.And()
            for test in (ast.BoolOp(other_op, values), *values):
                yield MutationKind.WRONG_TEST, test
        case ast.Compare(left=left, comparators=[right]):
            for comparison in COMPARISONS:
                yield MutationKind.WRONG_TEST, ast.Compare(left, [comparison()], [right])
        case ast.Subscript(value=sequence, slice=ast.Slice()):
            yield MutationKind.EXTRA_TERM, sequence
        case ast.Call(func=ast.Name(id="len")):
            yield from _parse_replacements(MutationKind.WRONG_VARIABLE, types.factors)
        case ast.Call(func=function, args=arguments, keywords=keywords):
            if isinstance(function, ast.Attribute) and function.attr == "copy":
                yield MutationKind.REBOUND_ARRAY, function.value
            if len(arguments) == 1 or re.search("min|max", ast.unparse(function)):
                yield from ((MutationKind.EXTRA_TERM, argument) for argument in arguments)
            for k in range(1, len(arguments)):
                swapped = [*arguments[: k - 1], arguments[k], arguments[k - 1], *arguments[k + 1 :]]
                yield MutationKind.WRONG_ORDER, ast.Call(function, swapped, keywords)


def _get_confusable_names(name: str) -> list[str]:
    return [
        other for group in CONFUSABLE_FUNCTIONS if name in group for other in group if other != name
    ]


def _mutate_operator(op: ast.operator) -> Iterator[tuple[MutationKind, ast.operator]]:
    for other in CONFUSABLE_OPERATORS.get(type(op), []):
        is_sign = {type(op), other} == {ast.Add, ast.Sub}
        yield MutationKind.WRONG_SIGN if is_sign else MutationKind.WRONG_OPERATOR, other()


def _mutate_block(parent: ast.AST, field: str, types: VariableTypes) -> Iterator[Mutation]:
    """Yield the mutations of whole statements in `field` of `parent`, and in nested blocks."""
    block: list[ast.stmt] = getattr(parent, field)
    for statement in block:
        for kind, new in _mutate_statement(statement, types):
            yield Mutation(kind, statement, [_make_replacement(parent, field, statement, new)])
        siblings = [other for other in block if other is not statement]
        for new_block in _generate_insertions(statement, siblings):
            if new_block != block:
                yield _make_move(statement, FieldAssignment(parent, field, new_block))
        removal = FieldAssignment(parent, field, siblings)
        for sibling in siblings:
            if isinstance(sibling, ast.For | ast.While | ast.If):
                for body in _generate_insertions(statement, sibling.body):
                    yield _make_move(statement, removal, FieldAssignment(sibling, "body", body))
        if isinstance(statement, ast.For | ast.While | ast.If):
            yield from _generate_hoists(parent, field, statement)
            yield from _mutate_block(statement, "body", types)
            yield from _mutate_block(statement, "orelse", types)


def _make_move(statement: ast.stmt, *assignments: FieldAssignment) -> Mutation:
    return Mutation(MutationKind.MISPLACED_LINE, statement, list(assignments))


def _generate_insertions(statement: ast.stmt, block: list[ast.stmt]) -> Iterator[list[ast.stmt]]:
    return ([*block[:k], statement, *block[k:]] for k in range(len(block) + 1))


def _generate_hoists(
    parent: ast.AST, field: str, outer: ast.For | ast.While | ast.If
) -> Iterator[Mutation]:
    """Yield the moves of each statement in the body of `outer` to just before or after `outer`."""
    for statement in outer.body:
        removal = _make_replacement(outer, "body", statement, ast.Pass())
        for order in (statement, outer), (outer, statement):
            yield _make_move(statement, removal, _make_replacement(parent, field, outer, *order))


def _mutate_statement(
    statement: ast.stmt, types: VariableTypes
) -> Iterator[tuple[MutationKind, ast.stmt]]:
    yield MutationKind.EXTRA_LINE, ast.Pass()
    match statement:
        case ast.AugAssign(target=target, op=op, value=value):
            for kind, new_op in _mutate_operator(op):
                yield kind, ast.AugAssign(target, new_op, value)
            yield MutationKind.ACCUMULATES, ast.Assign([target], value)
            if isinstance(target, ast.Name) and target.id in types.arrays:
                new_array = ast.BinOp(_parse_expression(target.id), op, value)
                yield MutationKind.SHARED_ARRAY, ast.Assign([target], new_array)
        case ast.Assign(targets=[ast.Subscript() as target], value=value):
            for op in ADDITIVE_OPERATORS:
                yield MutationKind.ACCUMULATES, ast.AugAssign(target, op, value)
        case ast.Assign(targets=[ast.Name(id=name) as target], value=value) if name in types.kinds:
            for op in ADDITIVE_OPERATORS:
                yield MutationKind.ACCUMULATES, ast.AugAssign(target, op, value)
            for other in types.get_same_type_names(name):
                yield MutationKind.WRONG_VARIABLE, ast.Assign([ast.Name(other, ast.Store())], value)
            full_slice = ast.Subscript(_parse_expression(name), ast.Slice(), ast.Store())
            yield MutationKind.REBOUND_ARRAY, ast.Assign([full_slice], value)
