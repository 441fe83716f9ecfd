"""Methods for constrained problems: projection, Frank–Wolfe and mirror descent."""

from typing import Annotated, Protocol, TypeAlias, TypeGuard

import numpy as np

from .._types import BoundedSet, Iterates, Problem, Vector
from ..needs import Need, Step
from ..problems import Composite, Simplex
from ..problems.capabilities import is_bounded_set


class BoundedProblem(Protocol):
    """A `Composite` whose term is a bounded set."""

    @property
    def smooth(self) -> Problem: ...
    @property
    def term(self) -> BoundedSet: ...


def _is_bounded(problem: object) -> TypeGuard[BoundedProblem]:
    return (
        isinstance(problem, Composite) and is_bounded_set(problem.term) and not problem.unpenalised
    )


def _is_on_simplex(problem: object) -> bool:
    return _is_bounded(problem) and isinstance(problem.term, Simplex)


OnBoundedSet: TypeAlias = Annotated[
    BoundedProblem, Need("a Composite on a bounded set, with no intercept", _is_bounded, TypeError)
]
OnSimplex: TypeAlias = Annotated[
    Composite, Need("a Composite on the Simplex, with no intercept", _is_on_simplex, TypeError)
]


def project_budget(v: Vector, w: Vector) -> Vector:
    """The nearest point to v with x ≥ 0 and w·x = 1, for positive weights w."""
    # BEGIN SOLUTION: find the threshold τ in O(d log d), and return the projection
    order = np.argsort(-v / w)  # in which the entries turn positive as τ falls
    spent = np.cumsum(w[order] * v[order])
    guesses = (spent - 1) / np.cumsum(w[order] ** 2)
    tau = guesses.max()  # no guess is too high, and one is right
    return np.maximum(v - tau * w, 0)
    # END SOLUTION


def frank_wolfe(problem: OnBoundedSet, x0: Vector) -> Iterates:
    """The Frank–Wolfe method, with steps 2/(k + 2)."""
    x, k = x0.copy(), 0
    while True:
        # BEGIN SOLUTION: find the best point of the set for the gradient, and move towards it
        s = problem.term.linear_minimiser(problem.smooth.grad(x))
        x = x + 2 / (k + 2) * (s - x)
        # END SOLUTION
        k += 1
        yield x


def mirror_descent(problem: OnSimplex, x0: Vector, step: Step = None) -> Iterates:
    """Entropic mirror descent. An entry of x0 that is 0 stays 0. The default step is 1/L."""
    step = 1 / problem.L if step is None else step
    x = x0.copy()
    with np.errstate(divide="ignore"):
        logs = np.log(x)  # an entry that underflows in x can come back from here
    while True:
        # BEGIN SOLUTION: multiply x by exp(−step·∇f(x)) and normalise it, with no overflow
        logs = logs - step * problem.smooth.grad(x)
        logs = logs - logs.max()
        x = np.exp(logs) / np.exp(logs).sum()
        # END SOLUTION
        yield x
