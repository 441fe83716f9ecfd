"""Extracts model answers, as notebook cells, from the source of the reference solvers."""

import ast
import builtins
import inspect
import re
from functools import cache
from itertools import takewhile
from types import ModuleType

import labsolvers
from labsolvers import solvers

# The imports that every answer cell can rely on.
ANSWER_IMPORTS = """\
import numpy as np
from numba import njit

from labsolvers import data_dot, grad_i, slope_dot, slope_i, solve_positive
from labsolvers import growing_samples, index_arrays, subproblems
"""
_NAMES_AVAILABLE_TO_STUDENTS = {"np", *labsolvers.__all__, *dir(builtins)}


@cache
def get_model_answer(name: str) -> str:
    """Return the answer cell for the reference solver `name`, with its solution markers.

    A helper `NAME_epoch` or `NAME_direction` precedes the solver, unless it is a solver itself.
    """
    module = inspect.getmodule(getattr(solvers, name))
    assert module is not None
    helper_names = [
        helper_name
        for helper_name in (f"{name}_epoch", f"{name}_direction")
        if helper_name in vars(module) and helper_name not in solvers.__all__
    ]
    return "\n\n\n".join(_extract_function(module, function) for function in [*helper_names, name])


def _extract_function(module: ModuleType, name: str) -> str:
    """Return the source of function `name` in `module`, unannotated, with `@njit` for `@kernel`."""
    source = inspect.getsource(module)
    function = next(
        node
        for node in ast.parse(source).body
        if isinstance(node, ast.FunctionDef) and node.name == name
    )
    lines = source.splitlines()
    for node in ast.walk(function):
        if isinstance(node, ast.AnnAssign):
            lines[node.lineno - 1] = re.sub(r": .*? = ", " = ", lines[node.lineno - 1])
    decorators = ["@njit(boundscheck=True)"] if function.decorator_list else []
    body = lines[function.body[0].lineno - 1 : function.end_lineno]
    # A trailing comment, such as `# END SOLUTION`, is not part of the syntax tree.
    trailing_comment = filter(str.strip, lines[function.end_lineno or 0 :][:1])
    return "\n".join([*decorators, format_signature(function), *body, *trailing_comment])


def format_signature(function: ast.FunctionDef) -> str:
    """Return the `def` line of `function` for a notebook. This modifies `function.args`.

    Annotations are removed, and so are defaults that name another solver, which students lack.
    """
    arguments = function.args
    for node in ast.walk(arguments):
        if isinstance(node, ast.arg):
            node.annotation = None
    # A positional parameter without a default cannot follow one with a default.
    arguments.defaults = list(takewhile(_is_available, reversed(arguments.defaults)))[::-1]
    arguments.kw_defaults = [
        default if default and _is_available(default) else None for default in arguments.kw_defaults
    ]
    return f"def {function.name}({ast.unparse(arguments)}):"


def _is_available(expression: ast.expr) -> bool:
    names = {node.id for node in ast.walk(expression) if isinstance(node, ast.Name)}
    return names <= _NAMES_AVAILABLE_TO_STUDENTS
