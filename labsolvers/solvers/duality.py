"""Certificates and methods based on the dual problem."""

from typing import Annotated, TypeAlias

import numpy as np

from .._types import IndexArrays, Indices, Iterates, Vector
from ..kernels import Data, data_dot, kernel
from ..needs import Need
from ..problems import Hinge
from ..problems.objective import wrap_problem
from ..sampling import index_arrays
from .proximal import Lasso

Machine: TypeAlias = Annotated[
    Hinge, Need("a Hinge", lambda problem: wrap_problem(problem).builtin_type is Hinge, TypeError)
]


def lasso_gap(problem: Lasso, x: Vector) -> float:
    """The Lasso's duality gap at x, which bounds F(x) − F*."""
    if not problem.is_lasso or problem.unpenalised or problem.smooth.lam:
        raise TypeError("lasso_gap needs LeastSquares and L1, with no ridge and no intercept")
    A, b, n, w = problem.smooth.A, problem.smooth.b, problem.n, problem.term.weight
    # BEGIN SOLUTION: shrink the residual until it is feasible, and return the primal less the dual
    r = b - A @ x
    q = np.abs(A.T @ r).max() / n
    theta = r if q <= w else w / q * r
    primal = r @ r / (2 * n) + w * np.abs(x).sum()
    dual = (b @ b - (b - theta) @ (b - theta)) / (2 * n)
    return primal - dual
    # END SOLUTION


@kernel
def dual_coordinate_ascent_epoch(
    data: Data, squared_norms: Vector, alpha: Vector, x: Vector, indices: Indices
) -> None:
    """Update α and x = Σ αᵢbᵢaᵢ/(λn) in place. squared_norms[i] is ‖aᵢ‖², and 0 ≤ αᵢ ≤ 1."""
    # BEGIN SOLUTION: maximise the dual along each of the indices in turn, in O(d) each
    n, d = data.A.shape
    for i in indices:
        shortfall = 1 - data.b[i] * data_dot(data, data.A[i], x)
        best = 1.0  # for a row of zeros, along which the dual rises in a straight line
        if squared_norms[i] > 0:
            best = alpha[i] + data.lam * n * shortfall / squared_norms[i]
        change = min(max(best, 0.0), 1.0) - alpha[i]
        if change != 0:
            alpha[i] += change
            weight = change * data.b[i] / (data.lam * n)
            for j in range(d):
                x[j] += weight * data.A[i, j]
    # END SOLUTION


def dual_coordinate_ascent(problem: Machine, x0: Vector, epochs: IndexArrays = None) -> Iterates:
    """Dual coordinate ascent for the support vector machine. It starts from α = 0, whatever x0."""
    data, squared_norms = problem.data, np.vecdot(problem.A, problem.A)
    alpha, x = np.zeros(problem.n), np.zeros(problem.d)
    for indices in index_arrays(epochs, problem.n):
        dual_coordinate_ascent_epoch(data, squared_norms, alpha, x, indices)
        yield x
