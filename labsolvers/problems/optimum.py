"""Reference optima, computed with LAPACK and SciPy independently of the course's solvers."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, Self, TypeIs

import numpy as np
from scipy.linalg import lapack, lstsq

from .._types import Curved, HasDimension, Matrix, Vector
from ..linalg import solve_positive
from ..validation import as_read_only
from .capabilities import has_hvp
from .linear import LinearLoss
from .objective import Objective

if TYPE_CHECKING:
    from .models import LinearModel

MAX_DENSE_DIMENSION = 500  # above it, Hessian-vector products are faster than d × d matrices


class Optimum(NamedTuple):
    """A minimiser, and the loss there."""

    x: Vector
    loss: float

    @classmethod
    def from_minimiser(cls, x: Vector, problem: Objective) -> Self:
        return cls(as_read_only(x), problem.loss(x))


class HasOptimum(Protocol):
    """A problem with a reference optimum."""

    @property
    def optimum(self) -> Optimum: ...


def has_optimum(problem: object) -> TypeIs[HasOptimum]:
    return hasattr(problem, "optimum")


def get_optimum(problem: object) -> Optimum | None:
    """Return `problem.optimum`, or None if the problem has no such attribute."""
    return getattr(problem, "optimum", None)


class ScaledCurvedProblem(Curved, HasDimension, Protocol):
    """An `Objective` with a dimension and second derivatives."""

    @property
    def feature_scales(self) -> Vector | float: ...
    def loss_and_grad(self, x: Vector, /) -> tuple[float, Vector]: ...


class CertifiedIterate(NamedTuple):
    """An iterate, its loss, and an upper bound `gap` on its suboptimality."""

    x: Vector
    loss: float
    gap: float

    def is_within_tolerance(self, tol: float, initial_loss: float) -> bool:
        """Return whether `gap` ≤ `tol`·loss. `initial_loss` sets a floor for a vanishing loss."""
        return self.gap <= tol * max(abs(self.loss), 1e-14 * abs(initial_loss))


def select_optimum(iterates: Iterable[CertifiedIterate], problem: Objective) -> Optimum:
    """Return the iterate with the smallest gap, stopping once that gap is rounding error."""
    initial_loss = problem.loss(problem.start())
    best = CertifiedIterate(problem.start(), initial_loss, np.inf)
    for iterate in iterates:
        best = min(iterate, best, key=lambda candidate: candidate.gap)
        if best.is_within_tolerance(1e-14, initial_loss):
            break
    if not best.is_within_tolerance(1e-7, initial_loss):
        raise ValueError(
            "Rounding errors prevent computing this problem's optimum: standardise the features."
        )
    return Optimum.from_minimiser(best.x, problem)


def solve_least_squares_problem(problem: LinearLoss) -> Vector:
    A, b, ridge = problem.A, problem.b, problem.n * problem.lam
    if not problem.intercept:
        return _solve_ridge_regression(A, b, ridge)
    means = A.mean(axis=0)
    weights = _solve_ridge_regression(A - means, b - b.mean(), ridge)
    return np.append(b.mean() - means @ weights, weights)


def _solve_ridge_regression(A: Matrix, b: Vector, ridge: float) -> Vector:
    """Return the minimiser of ‖Ax − b‖² + ridge·‖x‖², by the normal equations if accurate."""
    n, d = A.shape
    gram, rhs = (A.T @ A, b @ A) if d <= n else (A @ A.T, b)
    gram.ravel()[:: len(gram) + 1] += ridge
    # The expert driver equilibrates, refines, and estimates the reciprocal condition number.
    *_, solution, rcond, _, _, _ = lapack.dposvx(gram.T, rhs[:, None])
    if rcond > 1e-8:
        return solution[:, 0] if d <= n else solution[:, 0] @ A
    if ridge and d > n:  # the ridge's rows would make a d × d matrix
        Q, R = np.linalg.qr(A.T)
        return Q @ _solve_ridge_regression(R.T, b, ridge)
    if ridge:
        A, b = np.vstack([A, np.sqrt(ridge) * np.eye(d)]), np.pad(b, (0, d))
    scale = np.linalg.norm(A, axis=0)
    scale[scale == 0] = 1.0
    return lstsq(A / scale, b, cond=1e-14, overwrite_a=True)[0] / scale


def reduce_to_row_space[P: LinearLoss](problem: P) -> tuple[P, Callable[[Vector], Vector]]:
    """Return an equivalent problem with at most n features, and the map back from its x.

    They are equivalent because the ridge keeps the optimum in the row space of A.
    """
    offset = problem.unpenalised
    if problem.d - offset <= problem.n:
        return problem, lambda x: x
    Q, R = np.linalg.qr(problem.A.T)
    reduced = problem.replace_design(np.hstack([problem.design[:, :offset], R.T]))
    return reduced, lambda u: np.append(u[:offset], Q @ u[offset:])


def solve_logistic_problem(problem: "LinearModel") -> Vector:
    if problem.n > MAX_DENSE_DIMENSION:
        return solve_smooth_problem(problem)
    reduced, lift = reduce_to_row_space(problem)
    return lift(solve_smooth_problem(reduced))


def solve_smooth_problem(problem: ScaledCurvedProblem) -> Vector:
    """Return the minimiser that SciPy's trust-region method reaches from 0.

    A final Newton step refines it beyond what the rounding error of the loss can resolve.
    """
    from scipy.optimize import minimize  # slow to import, and rarely needed
    from scipy.sparse.linalg import LinearOperator, cg

    d, scale = problem.d, problem.feature_scales * np.ones(problem.d)
    is_dense = d <= MAX_DENSE_DIMENSION or not has_hvp(problem)

    def evaluate_scaled(u: Vector) -> tuple[float, Vector]:
        loss, gradient = problem.loss_and_grad(u / scale)
        return loss, gradient / scale

    def compute_scaled_hessian(u: Vector) -> Any:
        if is_dense:
            return problem.hess(u / scale) / scale / scale[:, None]
        return LinearOperator(
            (d, d), lambda v: problem.hvp(u / scale, v / scale) / scale, dtype=float
        )

    def compute_scaled_hvp(u: Vector, v: Vector) -> Vector:
        return compute_scaled_hessian(u) @ v

    u = minimize(
        evaluate_scaled,
        np.zeros(d),
        jac=True,
        method="trust-exact" if is_dense else "trust-ncg",
        **{"hess": compute_scaled_hessian} if is_dense else {"hessp": compute_scaled_hvp},
        options={"gtol": 1e-17 if is_dense else 1e-12, "maxiter": 1000, "max_trust_radius": 1e12},
    ).x
    (loss, gradient), H = evaluate_scaled(u), compute_scaled_hessian(u)
    refined = u - (solve_positive(H, gradient) if is_dense else cg(H, gradient, maxiter=d)[0])
    return (refined if evaluate_scaled(refined)[0] <= loss + 1e-14 * abs(loss) else u) / scale
