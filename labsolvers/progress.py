"""Let a lab's experiments run only when the exercises that they need pass their checks."""

import inspect
from collections.abc import Callable
from typing import Any

from .checking.self_check import passes_suite
from .checking.suite import find_cases_directory, load_suite


def finished(*names: str) -> dict[str, Callable[..., Any]]:
    """Return those of your functions that pass their checks, and print the names of the others.

    Parameters
    ----------
    *names : str
        Exercise names. Each is looked up among the caller's global variables.

    Returns
    -------
    dict
        The functions that pass, by name.

    Examples
    --------
    >>> for name, solver in finished("gd", "agd").items():  # doctest: +SKIP
    ...     print(name, run(solver, problem))
    """
    return _find_passing_functions(names, "Left out, as not yet written or not yet passing")


def ready(*names: str) -> bool:
    """Return whether all the named functions pass their checks, and print those that do not.

    Parameters
    ----------
    *names : str
        Exercise names. Each is looked up among the caller's global variables.

    Returns
    -------
    bool

    Examples
    --------
    >>> if ready("gd"):  # doctest: +SKIP
    ...     trace = run(gd, problem)
    """
    passing = _find_passing_functions(names, "Still to do before this experiment can run")
    return len(passing) == len(names)


def _find_passing_functions(
    names: tuple[str, ...], message_prefix: str
) -> dict[str, Callable[..., Any]]:
    notebook_globals = inspect.stack(0)[2].frame.f_globals  # the caller of finished or ready
    passing = {
        name: notebook_globals[name]
        for name in names
        if name in notebook_globals
        and passes_suite(notebook_globals[name], load_suite(find_cases_directory(), name))
    }
    if missing := [name for name in names if name not in passing]:
        print(f"{message_prefix}: {', '.join(missing)}.")
    return passing
