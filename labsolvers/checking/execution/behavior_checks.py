"""Diagnose a wrong answer by inspecting its globals, or by rerunning it with one change."""

import ast
from dataclasses import replace
from numbers import Real

import numpy as np

from ...kernels import Data
from ..arguments import perturb_argument
from ..runs import Run, SourceLine
from ..suite import StoredCase
from .case_execution import CaseExecution, capture_output, run_case
from .errors import explain_error
from .limits import CallTimeout, call_with_timeout
from .student_code import StudentCode, UncompiledCopy

SETTING_NAMES = {"n", "d", "L", "L_max", "lam", "step", "eta", "t", "batch_size", "momentum"}
RANDOMNESS_NAMES = {"random", "rng", "Epochs", "Samples"}


def find_global_names(code: StudentCode) -> list[str]:
    """Return the globals that `code` reads which hold a problem, its data or a solver setting."""
    return [
        name
        for name, value in code.globals.items()
        if isinstance(value, np.ndarray | Data)
        or hasattr(type(value), "grad")
        or (isinstance(value, Real) and name in SETTING_NAMES)
    ]


def uses_randomness(code: StudentCode) -> bool:
    return any(
        RANDOMNESS_NAMES.intersection(code_object.co_names) for code_object in code.code_objects
    )


def has_same_results(first: Run, second: Run) -> bool:
    pairs = zip(first.results, second.results, strict=False)
    return len(first.results) == len(second.results) and all(np.array_equal(*p) for p in pairs)


def is_deterministic(code: StudentCode, case: StoredCase, timeout_seconds: float) -> bool:
    """Return whether two runs of `code` on `case` give identical results."""
    fn = UncompiledCopy(code).fn
    first, second = (run_case(fn, code, case, timeout_seconds) for _ in range(2))
    return has_same_results(first, second)


def find_ignored_arguments(
    code: StudentCode, cases: list[StoredCase], timeout_seconds: float
) -> list[str]:
    """Return the arguments whose perturbation changes the results of none of `cases`."""
    fn, ignored = UncompiledCopy(code).fn, list(cases[0].arguments)

    def has_effect(name: str, case: StoredCase, baseline: Run) -> bool:
        arguments = case.arguments | {name: perturb_argument(case.arguments[name])}
        try:
            run = run_case(fn, code, replace(case, arguments=arguments), timeout_seconds / 10)
            return not has_same_results(run, baseline)
        except Exception:  # an instructor's class may reject the perturbed values
            return True

    for case in cases:
        baseline = run_case(fn, code, case, timeout_seconds)
        ignored = [name for name in ignored if not has_effect(name, case, baseline)]
    return ignored


def find_mutating_line(
    code: StudentCode, case: StoredCase, timeout_seconds: float
) -> SourceLine | None:
    """Return the line that raises when the array arguments of `case` are read-only, or None."""
    execution = CaseExecution(UncompiledCopy(code).fn, case)
    for argument in execution.arguments.values():
        if isinstance(argument, np.ndarray):
            argument.flags.writeable = False
    try:
        with capture_output():
            call_with_timeout(timeout_seconds, execution.call_function)
    except (Exception, SystemExit, CallTimeout) as error:
        if "read-only" in str(error):
            return explain_error(error, code, case, is_compiled=False).line
    return None


def has_code_after_raise(code: StudentCode, case: StoredCase, timeout_seconds: float) -> bool:
    """Return whether `code` gives a result other than x0 without its `raise` statements."""
    copy = UncompiledCopy(code)
    for function, definition in code.parse_definitions().items():
        copy.redefine_function(function, _RaiseRemover().visit(definition))
    run = run_case(copy.fn, code, case, timeout_seconds)
    return bool(run.results) and not case.is_start(run.results[-1])


class _RaiseRemover(ast.NodeTransformer):
    def visit_Raise(self, node: ast.Raise) -> ast.AST:
        return ast.copy_location(ast.Pass(), node)
