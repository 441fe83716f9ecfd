"""An interior-point solver for the support vector machine, insensitive to feature scaling."""

from collections.abc import Iterator

import numpy as np
from scipy.linalg import lapack

from .._types import Matrix, Vector
from ..linalg import factorize_positive
from .linear import LinearLoss
from .optimum import CertifiedIterate, reduce_to_row_space

MAX_ITERATIONS = 150  # about 20 are typical


def iterate_interior_point(problem: LinearLoss) -> Iterator[CertifiedIterate]:
    """Yield Newton iterates for the KKT conditions, with complementarity relaxed to μ.

    With Z the rows times their labels, the conditions are nλx = Zᵀα and Zx + xi − surplus = 1.
    The complementary pairs (α, surplus) and (1 − α, xi) stay positive.
    """
    reduced, lift = reduce_to_row_space(problem)
    n, offset = reduced.n, reduced.unpenalised
    Z, ridge = reduced.design * reduced.b[:, None], n * reduced.ridge
    x, positives = np.zeros(reduced.d), np.repeat([[0.5], [0.5], [1.0], [2.0]], n, axis=1)
    duals, primals = positives[:2], positives[2:]  # views
    alpha, beta, surplus, xi = positives  # views too; beta is 1 − α without cancellation

    def compute_newton_step(
        R: Matrix, weights: Vector, products: Matrix
    ) -> tuple[Vector, Matrix, float]:
        """Return the changes in x and `positives` that target `products`, and the step size."""
        residual = 1 - Z @ x + products[0] / alpha - products[1] / beta
        dx = lapack.dpotrs(R, (alpha + weights * residual) @ Z - ridge * x)[0]
        dual_changes = np.outer([1, -1], weights * (residual - Z @ dx))
        changes = np.vstack([dual_changes, (products - primals * dual_changes) / duals - primals])
        return dx, changes, 0.99 / max(0.99, -(changes / positives).min())

    for _ in range(MAX_ITERATIONS):
        weights = 1 / (xi / beta + surplus / alpha)
        scaled = Z * np.sqrt(weights)[:, None]
        R = factorize_positive(scaled.T @ scaled + np.diag(ridge))
        # Mehrotra's predictor-corrector: a step towards μ = 0 sets μ and the correction.
        _, predictor, step = compute_newton_step(R, weights, np.zeros((2, n)))
        mu = np.mean(duals * primals) * max(1 - step, 0.1) ** 2
        target_products = mu - step * predictor[:2] * predictor[2:]
        dx, changes, step = compute_newton_step(R, weights, target_products)
        x += step * dx
        positives += step * changes
        loss = problem.loss(point := lift(x.copy()))
        dual = _compute_dual_objective(reduced, alpha, alpha @ Z, x[:offset])
        yield CertifiedIterate(point, loss, abs(loss - dual))
        if mu < 1e-18 * loss:
            return


def _compute_dual_objective(
    problem: LinearLoss, alpha: Vector, Zt_alpha: Vector, intercept: Vector
) -> float:
    """Return the dual objective, given Zᵀα. An intercept is the multiplier of (Zᵀα)[0] = 0."""
    intercept_part, weight_part = np.split(Zt_alpha / problem.n, [len(intercept)])
    return float(
        alpha.mean() - weight_part @ weight_part / (2 * problem.lam) - intercept_part @ intercept
    )
