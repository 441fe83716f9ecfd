"""Preconditions on a solver's arguments, declared in annotations and validated by `run`.

This keeps validation out of the solvers' bodies. An argument with no annotation is not validated.
"""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, TypeAlias

from ._types import SamplePairs, Solver
from .problems import LinearModel
from .problems.capabilities import has_gradient
from .problems.objective import ProblemLike
from .validation import is_count, is_number


@dataclass(frozen=True)
class Need:
    """A precondition on a solver's argument, for use in `typing.Annotated`.

    Parameters
    ----------
    description : str
        Completes the error message "… must be `description`".
    predicate : callable
        Takes the argument, and returns whether it is valid.
    error_type : type
        The exception that `run` raises for an invalid argument.

    Examples
    --------
    >>> from typing import Annotated
    >>> from labsolvers import LeastSquares, run
    >>> from labsolvers.needs import Need
    >>> def shrink(problem, x0, factor: Annotated[float, Need("below 1", lambda f: f < 1)]):
    ...     yield factor * x0
    >>> run(shrink, LeastSquares([[1]], [0]), factor=2)
    Traceback (most recent call last):
    ValueError: shrink's factor must be below 1, got 2
    """

    description: str
    predicate: Callable[[Any], bool]
    error_type: type[Exception] = ValueError


def is_step(value: object) -> bool:
    """Return whether `value` is a positive step size, or None for the default."""
    return value is None or (is_number(value) and value > 0)


Step: TypeAlias = Annotated[float | None, Need("a positive number", is_step)]
Count: TypeAlias = Annotated[int, Need("an integer >= 1", is_count)]
Momentum: TypeAlias = Annotated[
    float, Need("below 1 and non-negative", lambda value: is_number(value) and 0 <= value < 1)
]
RowPairs: TypeAlias = Annotated[
    SamplePairs,
    Need(
        "an iterable of pairs of index arrays (max_iter sets the number of steps)",
        lambda value: not is_number(value),
        TypeError,
    ),
]
SmoothModel: TypeAlias = Annotated[LinearModel, Need("smooth", has_gradient, TypeError)]


def check_needs(
    name: str, solver: Solver, problem: ProblemLike, settings: Mapping[str, Any]
) -> None:
    """Raise if `problem` or `settings` violate the signature or a `Need` of `solver`.

    `name` is the solver's name in the error message.
    """
    signature = inspect.signature(solver)
    try:
        bound_arguments = signature.bind(problem, None, **settings)
    except TypeError as error:
        raise TypeError(f"{name} cannot be called with these settings: {error}") from None
    bound_arguments.apply_defaults()  # the keywords of a `partial` appear as defaults
    for parameter, value in bound_arguments.arguments.items():
        for need in getattr(signature.parameters[parameter].annotation, "__metadata__", ()):
            if isinstance(need, Need) and not need.predicate(value):
                raise need.error_type(
                    f"{name}'s {parameter} must be {need.description}, got {value!r:.100}"
                )
