"""Skips the compilation of kernels that have the same semantics in Python and in numba.

Code generation dominates the grading time, and the cases are tiny. So if numba can infer a kernel's
types, and it contains only loops, indexing and arithmetic, a check calls it as Python. The results
would still differ on a division by zero, an overflow or overlapping arrays. In those cases the call
is rolled back, and the kernel is compiled.
"""

import ast
import functools
import inspect
import math
import operator
import textwrap
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

import numba
import numpy as np
from numba import types
from numba.core import ir
from numba.core.compiler import run_frontend
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher
from numba.core.typed_passes import type_inference_stage

# This module uses numba's internals. With any other version, every kernel is compiled.
SUPPORTED_NUMBA_VERSIONS = [(0, 68)]
SUPPORTED_GLOBALS = (np, math, range, len, min, max, abs, bool, float, slice, enumerate)
SUPPORTED_ATTRIBUTES = """A b lam shape size copy sum dot sqrt sign abs maximum minimum
    zeros zeros_like empty empty_like"""
SUPPORTED_EXPRESSIONS = """binop inplace_binop unary call cast getitem static_getitem build_tuple
    getiter iternext exhaust_iter pair_first pair_second"""
SUPPORTED_OPERATORS = "add sub mul truediv floordiv mod pow matmul neg pos not_ lt le gt ge eq ne"
SUPPORTED_STATEMENTS = (ir.SetItem, ir.StaticSetItem, ir.Branch, ir.Jump, ir.Return, ir.Del)
MAX_EXACT_INTEGER = 2**53  # below this, int, int64 and float64 are all exact


@contextmanager
def bypass_jit() -> Iterator[None]:
    """Run supported kernels as Python. Use it only for checks: experiments need compiled speed."""
    dispatcher: Any = CPUDispatcher
    compile_for_args = dispatcher._compile_for_args

    def select_implementation(kernel: Any, *arguments: Any) -> Callable[..., Any]:
        """Return the function that numba's dispatcher will call with `arguments`."""
        try:
            python_function = to_python_function(kernel, tuple(map(numba.typeof, arguments)))
        except Exception:  # the compiler raises it again if the kernel is invalid
            python_function = None
        if python_function is None:
            return compile_for_args(kernel, *arguments)
        return functools.partial(
            call_with_jit_fallback, python_function, functools.partial(compile_for_args, kernel)
        )

    if numba.version_info.short in SUPPORTED_NUMBA_VERSIONS:
        dispatcher._compile_for_args = select_implementation
    try:
        yield
    finally:
        dispatcher._compile_for_args = compile_for_args


def call_with_jit_fallback(
    python_function: Callable[..., Any], compile_for_args: Callable[..., Any], *arguments: Any
) -> Any:
    """Call `python_function`. If it raises, restore `arguments` and call the compiled kernel."""
    snapshots = [(array, array.copy()) for array in iter_writable_arrays(arguments)]
    try:
        with np.errstate(all="raise", under="ignore"):
            return python_function(*arguments)
    except Exception:
        for array, snapshot in snapshots:
            array[...] = snapshot
    return compile_for_args(*arguments)(*arguments)


def iter_writable_arrays(values: tuple[Any, ...]) -> Iterator[np.ndarray]:
    for value in values:
        if isinstance(value, tuple):
            yield from iter_writable_arrays(value)
        elif isinstance(value, np.ndarray) and value.flags.writeable:
            yield value


@functools.cache
def to_python_function(kernel: Any, argument_types: tuple[Any, ...]) -> Callable[..., Any] | None:
    """Return `kernel` as a guarded Python function, or None if it must be compiled."""
    if kernel.locals or kernel.targetoptions.keys() - {"nopython", "boundscheck"}:
        return None
    if not all(map(is_supported_type, argument_types)):
        return None
    with global_compiler_lock:
        function_ir = run_frontend(kernel.py_func)
        statements = (
            statement for block in function_ir.blocks.values() for statement in block.body
        )
        if not all(map(is_supported_statement, statements)):
            return None
        kernel.targetctx.refresh()
        context = kernel.typingctx
        with patch.object(context, "resolve_function_type", make_cached_resolver(context)):
            inference = type_inference_stage(
                context, kernel.targetctx, function_ir, argument_types, None
            )
    operations = (node for node in inference.calltypes if isinstance(node, ir.Expr))
    if not all(has_same_semantics(operation, inference.typemap) for operation in operations):
        return None
    function = add_guards(kernel.py_func)
    if inference.return_type == types.float64:
        return lambda *arguments: float(function(*arguments))
    if inference.return_type == types.int64:
        return lambda *arguments: int(function(*arguments))
    return function if isinstance(inference.return_type, types.NoneType | types.Array) else None


@functools.cache
def make_cached_resolver(context: Any) -> Callable[..., Any]:
    """Return a cached `resolve_function_type`, which otherwise scans all templates per call."""
    resolve = context.resolve_function_type
    cached = functools.cache(lambda function, args, kws: resolve(function, args, dict(kws)))
    return lambda function, args, kws: cached(function, tuple(args), tuple(dict(kws).items()))


def is_supported_type(numba_type: Any) -> bool:
    if isinstance(numba_type, types.BaseTuple):
        return all(map(is_supported_type, numba_type.types))  # type: ignore[attr-defined]
    element_type = numba_type.dtype if isinstance(numba_type, types.Array) else numba_type
    return element_type in (types.float64, types.int64)


def is_supported_statement(statement: Any) -> bool:
    if not isinstance(statement, ir.Assign):
        return isinstance(statement, SUPPORTED_STATEMENTS)
    value = statement.value
    if isinstance(value, ir.Global):  # numba would freeze any other global
        if isinstance(value.value, CPUDispatcher):
            return value.value.__module__.startswith("labsolvers.")
        return any(value.value is supported for supported in SUPPORTED_GLOBALS)
    if isinstance(value, ir.Const):
        return not isinstance(value.value, int) or abs(value.value) < MAX_EXACT_INTEGER
    if isinstance(value, ir.Expr):
        if value.op == "getattr":
            return value.attr in SUPPORTED_ATTRIBUTES.split()
        return value.op in SUPPORTED_EXPRESSIONS.split()
    return isinstance(value, ir.Arg | ir.Var)


def has_same_semantics(operation: Any, typemap: Any) -> bool:
    """Return whether Python and numba agree on `operation`, given the types in `typemap`."""
    if operation.op == "call":  # NumPy handles an overlapping output array, and numba does not
        callee = getattr(typemap[operation.func.name], "typing_key", None)
        return (
            not isinstance(callee, np.ufunc)
            or len(operation.args) + len(operation.kws) == callee.nin
        )
    if operation.op not in ("binop", "inplace_binop", "unary"):
        return True
    function = operation.immutable_fn if operation.op == "inplace_binop" else operation.fn
    if function.__name__ not in SUPPORTED_OPERATORS.split():
        return False
    if function is operator.pow:  # in numba an integer to a negative power is 0
        exponent_type = typemap[operation.rhs.name]
        if not (
            isinstance(exponent_type, types.Float)
            or getattr(exponent_type, "literal_value", -1) >= 0
        ):
            return False
    operand_types = [types.unliteral(typemap[variable.name]) for variable in operation.list_vars()]
    # Booleans are excluded: NumPy's + on them is a logical or.
    return function is operator.not_ or all(map(is_supported_type, operand_types))


def add_guards(function: Any) -> Callable[..., Any]:
    """Return a copy of `function` that checks each operation. Like numba, it freezes globals."""
    (definition,) = ast.parse(textwrap.dedent(inspect.getsource(function))).body
    assert isinstance(definition, ast.FunctionDef)
    definition.decorator_list = []
    module = ast.fix_missing_locations(ast.Module([GuardInserter().visit(definition)], []))
    namespace = function.__globals__ | {
        "<exact>": require_exact,
        "<no_overlap>": require_no_overlap,
    }
    exec(compile(module, "<kernel>", "exec"), namespace)
    return namespace[definition.name]


class GuardInserter(ast.NodeTransformer):
    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        return make_call_node("<exact>", self.generic_visit(node))

    def visit_AugAssign(self, node: ast.AugAssign) -> list[ast.stmt]:
        target = ast.parse(ast.unparse(node.target), mode="eval").body
        self.generic_visit(node)
        node.value = make_call_node("<no_overlap>", target, node.value)
        return [node, ast.Expr(make_call_node("<exact>", target))]


def make_call_node(name: str, *arguments: Any) -> ast.Call:
    return ast.Call(ast.Name(name, ast.Load()), list(arguments), [])


def require_exact(value: Any) -> Any:
    if type(value) is complex or (type(value) is int and abs(value) >= MAX_EXACT_INTEGER):
        raise OverflowError
    return value


def require_no_overlap(target: Any, value: Any) -> Any:
    """Return `value`, or raise if it overlaps `target`: NumPy would copy it and numba not."""
    if type(value) is np.ndarray and np.may_share_memory(target, value):
        raise BufferError
    return value


def warm_up_type_inference(arguments: tuple[Any, ...]) -> None:
    """Infer the types of a typical kernel with `arguments`, since the first inference is slow."""

    @numba.njit
    def kernel(data: Any, x: Any, indices: Any) -> Any:
        table = np.zeros((len(indices), len(x)))
        for i in indices:
            table[i] += data.A[i] - data.lam * x
            for j in range(len(x)):
                x[j] -= table[i].copy()[j] / np.sqrt(min(i, 9) + 1) * len(indices[i : i + 1])
                x[j] = np.sign(x[j]) * min(max(abs(x[j]), 0.0), 1.0)
        return x

    with bypass_jit():
        kernel(*arguments)
