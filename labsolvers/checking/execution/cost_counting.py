"""Measure an answer's cost in array elements processed or stored, independently of time.

Each operand in the student's code counts as its size, so a loop and a vectorised expression cost
the same. Code that cannot be instrumented counts as 0, which favours the student.
"""

import ast
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from ...kernels import Data
from ..arguments import decode_argument
from ..runs import MeasuredCost
from ..suite import Measure, StoredCase
from .helpers import VALIDATING_WRAPPERS
from .student_code import StudentCode, UncompiledCopy, discard_print, get_source_line

# Like NumPy's functions, these read every element of their arguments.
FULL_SCAN_FUNCTIONS = (sum, min, max, sorted, *VALIDATING_WRAPPERS.values())
# Functions and methods that do not.
ZERO_COST_FUNCTIONS = {"shape", "size", "ndim", "take", "item", "at", "put", "subset", "slopes"}


def count_elements(value: Any) -> int:
    """Return the number of scalars in `value`. A container is estimated from its first item."""
    if isinstance(value, np.ndarray):
        return value.size
    if isinstance(value, list | tuple | dict) and value and not isinstance(value, Data):
        items = value.values() if isinstance(value, dict) else value
        return len(value) * count_elements(next(iter(items)))
    return 1


class CostCounter:
    """An instrumented copy of a student's code, which counts the operations of each line."""

    def __init__(self, code: StudentCode) -> None:
        self.locations: list[tuple[str, int]] = []  # (filename, line number)
        self.operation_counts: Counter[int] = Counter()  # by index into `locations`
        self.copy = UncompiledCopy(
            code,
            _count_operand=self._count_operand,
            _wrap_call=self._wrap_call,
            print=discard_print,
        )
        for function, definition in code.parse_definitions().items():
            _CostInstrumenter(function.__code__.co_filename, self.locations).visit(definition)
            self.copy.redefine_function(function, ast.fix_missing_locations(definition))

    def measure_cost(self, case: StoredCase, measure: Measure) -> MeasuredCost:
        """Run `case`, and return its cost according to `measure`."""
        arguments = [decode_argument(data) for data in case.arguments.values()]
        self.operation_counts.clear()
        result = self.copy.fn(*arguments)
        totals = [Counter[int]()]
        for _ in range(case.steps):
            next(result)
            totals.append(self.operation_counts.copy())
        if measure is Measure.MEMORY:
            return MeasuredCost(_measure_memory(result, arguments), None)
        counts = self.operation_counts
        if measure is Measure.WORK_PER_INDEX:
            # The last epoch has more indices than the previous one, so per-epoch work cancels.
            counts = (totals[-1] - totals[-2]) - (totals[-2] - totals[-3])
        return self.summarize_counts(counts)

    def summarize_counts(self, counts: Counter[int]) -> MeasuredCost:
        """Return the total of `counts`, with the most expensive line."""
        lines = (get_source_line(*self.locations[index]) for index, _ in counts.most_common(1))
        return MeasuredCost(counts.total(), next(lines, None))

    def _count_operand(self, location_index: int, value: Any) -> Any:
        self.operation_counts[location_index] += (
            1 if isinstance(value, float) else count_elements(value)
        )
        return value

    def _wrap_call(self, location_index: int, function: Any) -> Callable[..., Any]:
        return partial(self._count_call, location_index, function)

    def _count_call(self, location_index: int, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        result = function(*args, **kwargs)
        if getattr(function, "__name__", "") in ZERO_COST_FUNCTIONS:
            return result
        owner: Any = getattr(function, "__self__", None)
        if hasattr(owner, "n") and hasattr(owner, "d"):  # a problem's method reads all its data
            self.operation_counts[location_index] += owner.n * owner.d
        elif isinstance(owner, np.ndarray) or _is_full_scan(function):
            operands = (owner, *args, *kwargs.values())
            self.operation_counts[location_index] += sum(
                count_elements(operand) for operand in operands if not _is_view(result, operand)
            )
        return result


def _is_full_scan(function: Any) -> bool:
    module = getattr(function, "__module__", None) or type(function).__module__
    is_listed = any(function is listed for listed in FULL_SCAN_FUNCTIONS)
    return is_listed or module.startswith(("numpy", "scipy"))


def _is_view(value: Any, base: Any) -> bool:
    both_arrays = isinstance(value, np.ndarray) and isinstance(base, np.ndarray)
    return both_arrays and np.may_share_memory(value, base)


def _measure_memory(solver: Iterator[Any], arguments: list[Any]) -> int:
    """Return the size of the suspended generator's locals, without `arguments` and their views."""
    inputs = [*arguments, *(getattr(argument, "A", None) for argument in arguments)]

    def is_input(value: Any) -> bool:
        return any(value is base or _is_view(value, base) for base in inputs)

    values = solver.gi_frame.f_locals.values()  # type: ignore[attr-defined]
    return sum(count_elements(value) for value in values if not is_input(value))


class _CostInstrumenter(ast.NodeTransformer):
    """Rewrites `a + f(b)` as `_count_operand(0, a) + _count_operand(0, _wrap_call(0, f)(b))`."""

    def __init__(self, filename: str, locations: list[tuple[str, int]]) -> None:
        self.filename, self.locations = filename, locations

    def _wrap_expression(self, wrapper_name: str, node: ast.expr) -> ast.expr:
        location = (self.filename, node.lineno)
        if location not in self.locations:
            self.locations.append(location)
        arguments = [ast.Constant(self.locations.index(location)), node]
        return ast.copy_location(ast.Call(ast.Name(wrapper_name, ast.Load()), arguments, []), node)

    def visit(self, node: ast.AST) -> ast.AST:
        self.generic_visit(node)
        match node:
            case ast.BinOp():
                node.left = self._wrap_expression("_count_operand", node.left)
                node.right = self._wrap_expression("_count_operand", node.right)
            case ast.AugAssign() | ast.Assign(targets=[ast.Subscript()]):
                node.value = self._wrap_expression("_count_operand", node.value)
            case ast.Compare(ops=[op]) if not isinstance(op, ast.Is | ast.IsNot):
                node.left = self._wrap_expression("_count_operand", node.left)
            case ast.Call():
                node.func = self._wrap_expression("_wrap_call", node.func)
        return node
