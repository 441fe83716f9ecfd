"""First-order methods that read all the samples at each step."""

import numpy as np

from .._types import IndexArrays, Indices, Iterates, LineSearch, Lipschitz, Matrix, Problem, Vector
from ..kernels import Data, kernel, slope_dot
from ..needs import SmoothModel, Step
from ..sampling import index_arrays
from .line_search import armijo


def gd(problem: Lipschitz, x0: Vector, step: Step = None) -> Iterates:
    """Gradient descent. The default step is 1/L."""
    step = 1 / problem.L if step is None else step
    x = x0.copy()
    while True:
        # BEGIN SOLUTION: take one step from x
        x = x - step * problem.grad(x)
        # END SOLUTION
        yield x


def gd_line_search(problem: Problem, x0: Vector, line_search: LineSearch = armijo) -> Iterates:
    """Gradient descent with a line search that starts from twice the last step. It needs no L.

    Parameters
    ----------
    problem : Problem
        The objective to minimise.
    x0 : ndarray of shape (d,)
        The initial point.
    line_search : callable
        `line_search(f, x, p, slope)` returns the step size along p.

    Yields
    ------
    ndarray of shape (d,)
        The next iterate.

    Examples
    --------
    >>> from labsolvers import datasets, run, solvers
    >>> problem = datasets.lab_problem(n=100, d=3)
    >>> run(solvers.gd_line_search, problem, tol=1e-6).status
    'converged'
    """
    x, step = x0, 0.5
    while True:
        g = problem.grad(x)
        p = -2 * step * g
        alpha = line_search(problem.loss, x, p, g @ p)
        x = x + alpha * p
        step *= 2 * alpha or 1e-10  # after a failed search, start from a much smaller step
        yield x


def agd(problem: Lipschitz, x0: Vector, step: Step = None) -> Iterates:
    """Nesterov's accelerated gradient descent. The default step is 1/L."""
    step = 1 / problem.L if step is None else step
    x, y, t = x0.copy(), x0.copy(), 1.0
    while True:
        # BEGIN SOLUTION: advance x, t and y by one step
        x_new = y - step * problem.grad(y)
        t_new = (1 + np.sqrt(1 + 4 * t**2)) / 2
        y = x_new + (t - 1) / t_new * (x_new - x)
        x, t = x_new, t_new
        # END SOLUTION
        yield x


@kernel
def coordinate_descent_epoch(
    data: Data, columns: Matrix, L: Vector, x: Vector, z: Vector, coordinates: Indices
) -> None:
    """Update x and z = Ax in place. columns[j] is column j of A, and L[j] its constant."""
    # BEGIN SOLUTION: step along each of the coordinates in turn, keeping z equal to Ax
    n = len(z)
    for j in coordinates:
        partial = slope_dot(data, z, columns[j]) / n + data.lam * x[j]
        change = -partial / L[j]
        x[j] += change
        for i in range(n):
            z[i] += change * columns[j, i]
    # END SOLUTION


def coordinate_descent(problem: SmoothModel, x0: Vector, epochs: IndexArrays = None) -> Iterates:
    """Coordinate descent with steps 1/Lⱼ. The arrays of `epochs` hold coordinates."""
    data, L = problem.data, problem.L_coordinates
    columns = problem.A.T.copy()
    x = x0.copy()
    z = problem.A @ x
    for coordinates in index_arrays(epochs, problem.d):
        coordinate_descent_epoch(data, columns, L, x, z, coordinates)
        yield x
