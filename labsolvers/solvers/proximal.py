"""Subgradient and proximal methods for nonsmooth objectives."""

from collections.abc import Callable, Sequence
from itertools import count
from typing import Annotated, TypeAlias

import numpy as np

from .._types import IndexArrays, Indices, Iterates, Matrix, SubdifferentiableProblem, Vector
from ..kernels import Data, data_dot, kernel
from ..needs import Need, Step, is_step
from ..problems import Composite
from ..problems.composite import LassoProblem, is_lasso_problem
from ..sampling import index_arrays

Lasso: TypeAlias = Annotated[
    LassoProblem, Need("a Composite of LeastSquares and L1", is_lasso_problem, TypeError)
]
WithTerm: TypeAlias = Annotated[
    Composite, Need("a Composite", lambda problem: isinstance(problem, Composite), TypeError)
]
Schedule: TypeAlias = Annotated[
    float | Callable[[int], float] | None,
    Need("a positive number or a function of k", lambda step: callable(step) or is_step(step)),
]


def subgradient(problem: SubdifferentiableProblem, x0: Vector, step: Schedule = None) -> Iterates:
    """The subgradient method.

    Parameters
    ----------
    problem : object
        A problem with `subgradient(x)`.
    x0 : ndarray of shape (d,)
        The initial point.
    step : float or callable, optional
        A number η gives step sizes η/√(k + 1), and a function gives step(k). The default η is 1/L.

    Yields
    ------
    ndarray of shape (d,)
        The next iterate.

    Examples
    --------
    >>> from labsolvers import Hinge, run, solvers
    >>> problem = Hinge([[-2], [2]], [0, 1], lam=0.1)
    >>> run(solvers.subgradient, problem, step=0.1, max_iter=1).x
    array([0.2])
    """
    step = 1 / problem.L if step is None else step
    x = x0.copy()
    for k in count():
        rate = step(k) if callable(step) else step / np.sqrt(k + 1)
        x = x - rate * problem.subgradient(x)
        yield x


def group_threshold(v: Vector, groups: Sequence[Indices], tau: float) -> Vector:
    """The prox at v of tau times the sum of the groups' norms. Each index is in one group."""
    # BEGIN SOLUTION: return a new array of the same shape as v
    z = np.zeros(len(v))
    for group in groups:
        norm = np.linalg.norm(v[group])
        if norm > tau:
            z[group] = (1 - tau / norm) * v[group]
    return z
    # END SOLUTION


def ista(problem: WithTerm, x0: Vector, step: Step = None) -> Iterates:
    """Proximal gradient descent, which on a set is projected. The default step is 1/L."""
    step = 1 / problem.L if step is None else step
    x = x0.copy()
    while True:
        # BEGIN SOLUTION: take one step from x
        x = problem.prox(x - step * problem.smooth.grad(x), step)
        # END SOLUTION
        yield x


def fista(problem: WithTerm, x0: Vector, step: Step = None) -> Iterates:
    """Accelerated proximal gradient descent. The default step is 1/L."""
    step = 1 / problem.L if step is None else step
    x, y, t = x0.copy(), x0.copy(), 1.0
    while True:
        # BEGIN SOLUTION: advance x, t and y by one step
        x_new = problem.prox(y - step * problem.smooth.grad(y), step)
        t_new = (1 + np.sqrt(1 + 4 * t**2)) / 2
        y = x_new + (t - 1) / t_new * (x_new - x)
        x, t = x_new, t_new
        # END SOLUTION
        yield x


@kernel
def lasso_coordinate_descent_epoch(
    data: Data,
    columns: Matrix,
    L: Vector,
    weight: float,
    x: Vector,
    r: Vector,
    coordinates: Indices,
) -> None:
    """Update x and r = b − Ax in place. columns[j] is column j of A, and L[j] its constant."""
    # BEGIN SOLUTION: minimise along each of the coordinates in turn, keeping r equal to b − Ax
    n = len(r)
    for j in coordinates:
        partial = data.lam * x[j] - data_dot(data, columns[j], r) / n
        u = x[j] - partial / L[j]
        change = np.sign(u) * max(abs(u) - weight / L[j], 0.0) - x[j]
        if change != 0:
            x[j] += change
            for i in range(n):
                r[i] -= change * columns[j, i]
    # END SOLUTION


def lasso_coordinate_descent(problem: Lasso, x0: Vector, epochs: IndexArrays = None) -> Iterates:
    """Exact coordinate descent for the Lasso. The arrays of `epochs` hold coordinates."""
    smooth, weight = problem.smooth, float(problem.term.weight)
    data, L = smooth.data, smooth.L_coordinates
    columns = smooth.A.T.copy()
    x = x0.copy()
    r = smooth.b - smooth.A @ x
    for coordinates in index_arrays(epochs, smooth.d):
        lasso_coordinate_descent_epoch(data, columns, L, weight, x, r, coordinates)
        yield x
