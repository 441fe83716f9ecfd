"""The `check` function that students call in a notebook."""

import re
import sys
import traceback
from collections.abc import Callable
from functools import cache
from typing import Any

from ..monitor import get_solver_name
from ..versions import format_versions
from .display import render_html, render_text
from .execution.observer import observe_answer
from .execution.student_code import StudentCode
from .judging.verdict import judge_observation, read_observation
from .mismatch import compare_cases
from .stale_cells import explain_stale_definition
from .suite import Suite, find_cases_directory, load_suite


class CheckFailed(AssertionError):
    """Raised by `check` if an answer does not pass."""

    def _render_traceback_(self) -> list[str]:
        """Return the lines that IPython shows instead of a traceback."""
        return str(self).splitlines()


def check(fn: Callable[..., Any], name: str | None = None) -> None:
    """Run your function on small test cases, and explain the mistake if it does not pass.

    Parameters
    ----------
    fn : callable
        Your answer: the function itself, not its result.
    name : str, optional
        The name of the exercise, if it differs from the name of the function.

    Raises
    ------
    CheckFailed
        If the answer does not pass.
    ValueError
        If there is no exercise with that name.

    Examples
    --------
    >>> check(gd)  # doctest: +SKIP
    gd is right on every case.
    >>> check(my_solver, name="gd")  # doctest: +SKIP
    gd is right on every case.
    """
    __tracebackhide__ = True
    if not callable(fn):
        raise TypeError("check needs the function itself, as in check(gd), and not its result")
    cases_directory = find_cases_directory()
    # After `gd = my_attempt`, or with a decorator, only the calling line names the exercise.
    call_match = re.fullmatch(r"check\((\w+)\)", traceback.extract_stack(limit=2)[0].line or "")
    if not name and call_match and (cases_directory / f"{call_match[1]}.json").is_file():
        name = call_match[1]
    suite = load_suite(cases_directory, name or get_solver_name(fn))
    if shell := _get_ipython_shell():
        history = shell.history_manager.input_hist_parsed
        if message := explain_stale_definition(StudentCode(fn), history):
            raise CheckFailed(message)

    print_versions_once()
    observation = observe_answer(fn, suite.inputs)
    verdict, in_notebook = judge_observation(suite, observation), hasattr(shell, "kernel")
    if verdict.passed:
        print(f"✓ {verdict.text}" if in_notebook else verdict.text)
        return
    if suite.hidden:
        raise CheckFailed(f"{suite.name}: {verdict.text}")
    comparison = compare_cases(suite, read_observation(suite, observation).runs)
    text = render_text(comparison, verdict)
    if not in_notebook:
        raise CheckFailed(f"{suite.name}: {text}")
    from IPython.display import display

    display({"text/plain": text, "text/html": render_html(suite, comparison, verdict)}, raw=True)
    raise CheckFailed(f"{suite.name} does not pass yet.")


@cache
def print_versions_once() -> None:
    """Print the versions, which the grader reads from the notebook to explain a changed verdict."""
    print(f"Checking with {format_versions()}.")


def passes_suite(fn: Callable[..., Any], suite: Suite) -> bool:
    """Return whether `fn` passes `suite`, without diagnosing a failure."""
    return judge_observation(suite, observe_answer(fn, suite.inputs, explain=False)).passed


def _get_ipython_shell() -> Any:
    ipython = sys.modules.get("IPython")
    return ipython.get_ipython() if ipython else None
