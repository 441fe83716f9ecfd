"""Least squares, logistic regression and the support vector machine."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .. import kernels, validation
from .._types import Indices, Matrix, Vector
from ..linalg import norm
from .convergence import MAX_HESSIAN_DIMENSION, ConvergenceCriterion, SuboptimalityCriterion
from .interior_point import iterate_interior_point
from .linear import LinearClassifier, LinearLoss
from .objective import checked_cached_property, make_unsupported_property
from .optimum import Optimum, select_optimum, solve_least_squares_problem, solve_logistic_problem
from .separation import SEPARABLE_MESSAGE, is_separable, is_separating

HESSIAN_BLOCK_SIZE = 2**16  # entries of A scaled at a time, few enough for the CPU cache
CURVATURE_CUTOFF = 0.05  # rows below this fraction of the mean add little to the Hessian


class LinearModel(LinearLoss):
    """A smooth loss of the predictions z = Ax, with a ridge term.

    This is the base class of `LeastSquares` and `Logistic`, and takes the same parameters. The
    problem is immutable, and `A` is a read-only view of your array.

    Examples
    --------
    >>> from labsolvers import LeastSquares
    >>> problem = LeastSquares([[2, 0], [0, 1]], [2, 1])
    >>> problem.loss_and_grad([0, 0])
    (1.25, array([-2. , -0.5]))
    >>> problem.L, problem.mu
    (2.0, 0.5)
    """

    has_fused_gradient = True

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if vars(cls).get("_model", kernels.LOGISTIC) not in kernels.SMOOTH_MODELS:
            raise TypeError(
                f"{cls.__name__} has an unknown model code {cls._model!r}: "
                "define loss and grad instead"
            )

    def loss_and_grad(self, x: ArrayLike) -> tuple[float, Vector]:
        """Return f(x) and ∇f(x), in one pass over the data."""
        return kernels.compute_loss_and_grad(
            self.design, self.b, self.lam, self.unpenalised, self._model, self._validate_point(x)
        )

    def hess(self, x: ArrayLike) -> Matrix:
        """Return ∇²f(x), a d × d matrix."""
        return self._compute_hess(x, 0.0, np.float64)

    def compute_approximate_hess(self, x: ArrayLike) -> Matrix:
        """Return a cheap Hessian, in single precision and without the rows of low curvature."""
        return self._compute_hess(x, CURVATURE_CUTOFF, np.float32)

    def _compute_hess(self, x: ArrayLike, curvature_cutoff: float, dtype: type) -> Matrix:
        A, x = self.design, self._validate_point(x)
        n, d = A.shape
        block_size = min(max(HESSIAN_BLOCK_SIZE // d, 2 * d), n)
        total, output_buffer = np.zeros((d, d)), np.empty((block_size, d), dtype)
        for start in range(0, n, block_size):
            scaled = kernels.scale_rows_by_curvature(
                A[start : start + block_size], self._model, x, curvature_cutoff, output_buffer
            )
            total += scaled.T.dot(scaled)
        return self._average_and_add_ridge(total)

    def _average_and_add_ridge(self, total: Matrix) -> Matrix:
        H = total / self.n
        H.ravel()[:: len(H) + 1] += self.ridge
        return H

    def compute_hess_block(self, x: Vector, coordinates: Indices) -> Matrix:
        if len(coordinates) == self.d:
            return self.hess(x)
        columns, others = self.design.take(coordinates, axis=1), x.copy()
        others[coordinates] = 0
        if not others.any():
            return self.replace_design(columns).hess(x[coordinates])
        # The other coordinates offset the predictions, like one more column with coefficient 1.
        shifted = self.replace_design(np.column_stack([columns, self.design @ others]))
        return shifted.hess(np.append(x[coordinates], 1))[:-1, :-1]

    def hvp(self, x: ArrayLike, v: ArrayLike) -> Vector:
        """Return the Hessian-vector product ∇²f(x)v, without forming the Hessian."""
        x, v = self._validate_point(x), self._validate_point(v)
        return kernels.compute_hvp_sum(self.design, self._model, x, v) / self.n + self.ridge * v

    def compute_gap_bound(self, x: Vector, gradient: Vector) -> float:
        """Return ‖∇f‖²/2λ, after a Newton step in the intercept, which the ridge does not cover."""
        if not self.lam:
            return np.inf
        if not self.intercept:
            return norm(gradient) ** 2 / (2 * self.lam)
        column = self.hvp(x, np.eye(1, len(x))[0])
        step = gradient[0] / column[0]
        return step * gradient[0] + norm(gradient - step * column) ** 2 / (2 * self.lam)


class LeastSquares(LinearModel):
    """Ridge regression, with the loss ℓ(z, b) = ½(z − b)².

    Parameters
    ----------
    A : array_like of shape (n, d)
        The features. A float64 array in C order is not copied, and must not be modified.
    b : array_like of shape (n,)
        The targets.
    lam : float
        The weight λ of the ridge term (λ/2)‖x‖².
    intercept : bool
        Add an unpenalised intercept, which is x[0].

    Examples
    --------
    >>> from labsolvers import LeastSquares
    >>> problem = LeastSquares([[0], [1], [2]], [1, 3, 5], intercept=True)
    >>> problem.optimum.x.round(6)
    array([1., 2.])
    """

    _model = kernels.LEAST_SQUARES
    _max_curvature = 1.0

    def hess(self, x: ArrayLike) -> Matrix:
        """Return ∇²f(x), which is the same at every x."""
        if self.d > self.n:
            return super().hess(x)
        if "_gram" in vars(self):
            self.check_data()
        return self._average_and_add_ridge(self._gram)

    @checked_cached_property
    def mu(self) -> float:
        """The smallest eigenvalue of the Hessian."""
        if self.d > self.n:
            return super().mu
        return max(float(np.linalg.eigvalsh(self.hess(np.zeros(self.d)))[0]), super().mu)

    @checked_cached_property
    def optimum(self) -> Optimum:
        """A minimiser `.x` and the optimal value `.loss`, up to rounding."""
        return Optimum.from_minimiser(solve_least_squares_problem(self), self)

    def solve_directly(self) -> Vector | None:
        return self.optimum.x if min(self.n, self.d) <= MAX_HESSIAN_DIMENSION else None

    def predict(self, x: ArrayLike, A: ArrayLike | None = None) -> Vector:
        """Return the value that `x` predicts for each row of `A`, by default `self.A`."""
        return self._compute_scores(x, A)


class Logistic(LinearModel, LinearClassifier):
    """Logistic regression, with the loss ℓ(z, b) = log(1 + exp(−bz)).

    Parameters
    ----------
    A : array_like of shape (n, d)
        The features. A float64 array in C order is not copied, and must not be modified.
    b : array_like of shape (n,)
        Any two labels. They are stored sorted in `classes`, and encoded as −1 and +1.
    lam : float
        The weight λ of the ridge term (λ/2)‖x‖².
    intercept : bool
        Add an unpenalised intercept, which is x[0].

    Examples
    --------
    >>> from labsolvers import Logistic
    >>> problem = Logistic([[-2], [-1], [1], [2]], ["no", "no", "yes", "yes"], lam=0.1)
    >>> problem.predict(problem.optimum.x, [[-3], [3]]).tolist()
    ['no', 'yes']
    """

    _model = kernels.LOGISTIC
    _max_curvature = 0.25

    def get_no_optimum_reason(self, x: Vector, gradient: Vector | None = None) -> str | None:
        separable = is_separating(self, x) if gradient is None else is_separable(self, x, gradient)
        return SEPARABLE_MESSAGE if separable else None

    @checked_cached_property
    def optimum(self) -> Optimum:
        """A minimiser `.x` and the optimal value `.loss`. Separable data with λ = 0 has none."""
        x = solve_logistic_problem(self)
        if reason := self.get_no_optimum_reason(x, self.grad(x)):
            raise ValueError(f"This problem has no optimum. {reason}")
        return Optimum.from_minimiser(x, self)

    def predict_proba(self, x: ArrayLike, A: ArrayLike | None = None) -> Vector:
        """Return the probability of `classes[1]` for each row of `A`, by default `self.A`."""
        return np.exp(-np.logaddexp(0, -self._compute_scores(x, A)))


class Hinge(LinearClassifier):
    """The support vector machine, with the loss ℓ(z, b) = max(1 − bz, 0).

    The loss is nonsmooth, so there is no `grad`. `L` and `L_max` are those of least squares on the
    same rows, and only scale the default step size.

    Parameters
    ----------
    A : array_like of shape (n, d)
        The features. A float64 array in C order is not copied, and must not be modified.
    b : array_like of shape (n,)
        Any two labels. They are stored sorted in `classes`, and encoded as −1 and +1.
    lam : float
        The weight λ of the ridge term (λ/2)‖x‖². It must be positive.
    intercept : bool
        Add an unpenalised intercept, which is x[0].

    Examples
    --------
    >>> from labsolvers import Hinge
    >>> problem = Hinge([[-2], [2]], [0, 1], lam=0.1)
    >>> problem.optimum.x.round(6)
    array([0.5])
    """

    _model = kernels.HINGE
    _max_curvature = 1.0
    can_diverge = False  # dual methods do not lower the loss at every step

    grad = make_unsupported_property(
        "the hinge loss is nonsmooth. Use dual_coordinate_ascent, subgradient or minimize"
    )

    def __post_init__(self, classes: Any, columns: Any) -> None:
        super().__post_init__(classes, columns)
        validation.validate_number("a Hinge's lam", self.lam)

    def loss(self, x: ArrayLike) -> float:
        """Return f(x)."""
        x = self._validate_point(x)
        return float(np.maximum(1 - self.b * (self.design @ x), 0).mean() + self.ridge @ x**2 / 2)

    def subgradient(self, x: ArrayLike) -> Vector:
        """Return a subgradient at `x`. A sample exactly on the margin contributes 0."""
        x = self._validate_point(x)
        return self.slopes(self.design @ x) @ self.design / self.n + self.ridge * x

    def make_convergence_criterion(self, x0: Vector) -> ConvergenceCriterion:
        return SuboptimalityCriterion(self, self.optimum.loss)

    @checked_cached_property
    def optimum(self) -> Optimum:
        """A minimiser `.x` and the optimal value `.loss`, certified by a duality gap."""
        return select_optimum(iterate_interior_point(self), self)
