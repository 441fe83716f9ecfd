"""Exact active-set solvers for bound-constrained quadratic programs."""

import numpy as np

from .._types import Mask, Matrix, Vector
from ..linalg import solve_positive


def solve_nonnegative_qp(M: Matrix, q: Vector) -> Vector:
    """Return the y ≥ 0 that minimises ‖My‖² + (1 − q·y)².

    Then y/(1 − q·y) minimises ½‖Mz‖² − q·z over z ≥ 0: compare their KKT conditions.
    """
    from scipy.optimize import nnls  # slow to import

    stacked = np.vstack([M, q])
    column_norms = np.linalg.norm(stacked, axis=0)
    target = np.eye(1, len(stacked), len(M))[0]
    return nnls(stacked / column_norms, target, maxiter=30 * len(q))[0] / column_norms


def solve_box_qp(
    H: Matrix, g: Vector, lower: Vector | float, upper: Vector | float, x: Vector
) -> Vector:
    """Return the minimiser in [lower, upper] of the quadratic with Hessian H and gradient g at x.

    It takes projected Newton steps. SciPy's `lsq_linear` frees one coordinate at a time, which
    takes seconds for a few hundred coordinates.
    """
    optimal_mask = np.zeros(len(x), bool)  # x is known to be optimal over these coordinates
    for _ in range(10 * len(x) + 10):
        p, free = _compute_feasible_direction(H, g, x <= lower, x >= upper)
        if optimal_mask[free].all():
            break
        to_bound = np.where(p > 0, upper, lower) - x
        # The step size at which the first bound is reached, or 1.
        feasible_step = np.min(to_bound[p != 0] / p[p != 0], initial=1.0)
        step = 1.0
        while step > feasible_step:
            displacement = np.clip(x + step * p, lower, upper) - x
            if (g + H @ displacement / 2) @ displacement < 0:
                break
            step = max(step / 4, feasible_step)
        x_new = np.clip(x + step * (1 + 1e-15) * p, lower, upper)  # reach a bound despite rounding
        x, g = x_new, g + H @ (x_new - x)
        optimal_mask = free & (feasible_step == 1)
    return x


def _compute_feasible_direction(
    H: Matrix, g: Vector, at_lower: Mask, at_upper: Mask
) -> tuple[Vector, Mask]:
    """Return a Newton direction that fixes blocked coordinates, and the mask of the free ones."""

    def get_blocked_mask(direction: Vector) -> Mask:
        return at_lower & (direction < 0) | at_upper & (direction > 0)

    free = ~get_blocked_mask(-g)
    while free.any():
        p = np.zeros(len(g))
        p[free] = -solve_positive(H[free][:, free], g[free])
        if not get_blocked_mask(p).any():
            return p, free
        free &= ~get_blocked_mask(p)
    return np.zeros(len(g)), free
