"""Losses of linear predictions: f(x) = (1/n) Σ ℓ(aᵢ·x, bᵢ) + (λ/2)‖x‖²."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from .. import kernels, validation
from .._types import Indices, Matrix, Vector
from ..kernels import Data
from ..validation import as_read_only
from .objective import UnsupportedAttributeError, checked_cached_property
from .supervised import Supervised

MIN_SMOOTHNESS = 1e-300  # replaces a smoothness constant of 0, so that 1/L is finite


@dataclass(frozen=True, eq=False, repr=False)
class LinearLoss(Supervised):
    """A loss of the predictions z = Ax, with a ridge term.

    With `intercept=True`, x has one more entry: x[0] is added to every prediction, and neither
    the ridge nor a term penalises it.
    """

    intercept: bool = False

    _model: ClassVar[int]
    _max_curvature: ClassVar[float]

    def __post_init__(self, classes: Any, columns: Any) -> None:
        super().__post_init__(classes, columns)
        if self.intercept not in (False, True):
            raise ValueError(f"intercept must be True or False, got {self.intercept!r}")
        vars(self)["_design"] = self.A
        if self.intercept:
            design = np.column_stack([np.ones(self.n), self.A])
            vars(self).update(vars(self.replace_design(design)))

    def replace_design(self, design: Matrix, **changes: Any) -> Self:
        """Return the same model on `design`, which must not be modified afterwards."""
        design = as_read_only(np.ascontiguousarray(design))
        return self._replace_data(_design=design, A=design[:, self.unpenalised :], **changes)

    def _take_rows(self, rows: Indices) -> Self:
        return self.replace_design(self.design.take(rows, axis=0), b=as_read_only(self.b[rows]))

    @property
    def design(self) -> Matrix:
        """The design matrix, which is `A` preceded by a column of ones if there is an intercept."""
        return vars(self)["_design"]

    @property
    def d(self) -> int:
        """The length of x."""
        return self.design.shape[1]

    @property
    def unpenalised(self) -> int:
        return int(self.intercept)

    @cached_property
    def ridge(self) -> Vector:
        """The ridge weight of each coordinate, which is λ, or 0 for an intercept."""
        weights = np.zeros(self.d)
        weights[self.unpenalised :] = self.lam
        return as_read_only(weights)

    @property
    def data(self) -> Data:
        """The problem in a form that `@njit` code accepts."""
        if self.intercept:
            raise UnsupportedAttributeError(
                "compiled code penalises every coordinate, so it does not support intercept=True. "
                "Use another solver, or replace A by datasets.with_intercept(A)"
            )
        return Data(self.A, self.b, self.lam, self._model, np.zeros(1, np.int64))

    def slopes(self, z: ArrayLike) -> Vector:
        """Return each ℓ′(zᵢ, bᵢ), given the predictions `z` = Ax."""
        z = np.array(z, dtype=np.float64)
        if z.shape != (self.n,):
            raise ValueError(f"z needs shape ({self.n},), one entry per sample, got {z.shape}")
        return kernels.compute_slopes(self._model, z, self.b)

    @cached_property
    def _gram(self) -> Matrix:
        """AᵀA, or AAᵀ if that is smaller. They have the same nonzero eigenvalues."""
        A = self.design
        return A.T @ A if self.d <= self.n else A @ A.T

    @cached_property
    def _spectrum(self) -> Vector:
        return np.linalg.eigvalsh(self._gram) / self.n

    def _compute_smoothness(self, squared_norms: Vector) -> Vector:
        return np.maximum(self._max_curvature * squared_norms + self.lam, MIN_SMOOTHNESS)

    @checked_cached_property
    def L(self) -> float:
        """The smoothness constant of f, an upper bound on the eigenvalues of the Hessian."""
        return float(self._compute_smoothness(self._spectrum[-1]))

    @checked_cached_property
    def L_samples(self) -> Vector:
        """Lᵢ, the smoothness constant of each fᵢ."""
        return as_read_only(self._compute_smoothness(np.vecdot(self.design, self.design)))

    @checked_cached_property
    def L_max(self) -> float:
        """The largest Lᵢ."""
        return float(self.L_samples.max())

    @checked_cached_property
    def L_coordinates(self) -> Vector:
        """Lⱼ, the smoothness constant of f along each coordinate."""
        mean_squares = np.einsum("ij,ij->j", self.design, self.design) / self.n
        return as_read_only(self._compute_smoothness(mean_squares))

    @property
    def mu(self) -> float:
        """The strong convexity constant of f, a lower bound on the eigenvalues of the Hessian."""
        return 0.0 if self.intercept else self.lam

    @cached_property
    def feature_scales(self) -> Vector:
        mean_squares = np.einsum("ij,ij->j", self.design, self.design) / self.n + self.lam
        return np.sqrt(np.where(mean_squares > 0, mean_squares, mean_squares.max() or 1.0))

    def _compute_scores(self, x: ArrayLike, A: ArrayLike | None) -> Vector:
        x = self._validate_point(x)
        intercept = x[0] if self.intercept else 0.0
        return self._validate_features(A) @ x[self.unpenalised :] + intercept


class LinearClassifier(LinearLoss):
    """A loss whose `b` has two labels, stored sorted in `classes` and encoded as −1 and +1."""

    def _encode_targets(self, b: np.ndarray, classes: Any) -> tuple[Vector, Any]:
        labels = validation.find_classes(b)
        if len(labels) != 2:
            preview = ", ".join(map(repr, labels[:5].tolist())) + (", …" if len(labels) > 5 else "")
            raise ValueError(
                f"{type(self).__name__} needs exactly two classes, "
                f"but b has {len(labels)}: {preview}"
            )
        is_encoded = classes is not None and labels.tolist() == [-1, 1]
        return np.where(b == labels[1], 1.0, -1.0), classes if is_encoded else labels

    def predict(self, x: ArrayLike, A: ArrayLike | None = None) -> np.ndarray:
        """Return the label that `x` predicts for each row of `A`, by default `self.A`."""
        return np.asarray(vars(self)["classes"])[(self._compute_scores(x, A) > 0).astype(int)]
