"""The base class of problems that are a mean over rows: validation, subsets and labels."""

import math
from dataclasses import KW_ONLY, InitVar, dataclass
from functools import cache
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .. import validation
from .._types import Indices, Matrix, Vector
from ..validation import as_read_only
from .objective import Objective, copy_without_cache

SPOT_CHECK_ROW_COUNT = 16  # rows that `check_data(all_rows=False)` reads


@dataclass(frozen=True, eq=False, repr=False)
class Supervised(Objective):
    """A problem with features `A`, targets `b` and a ridge weight `lam`.

    The problem is immutable. `A` is a read-only view of the caller's array, not a copy.
    """

    A: Matrix
    b: Vector
    lam: float = 0.0
    _: KW_ONLY
    # Metadata, so not fields. As init-only variables they still survive `dataclasses.replace`.
    classes: InitVar[Any] = None
    columns: InitVar[Any] = None

    def __post_init__(self, classes: Any, columns: Any) -> None:
        A = validation.as_feature_matrix(self.A)
        with np.errstate(all="ignore"):
            sketch = _compute_sketch(A)
        if not math.isfinite(np.vdot(sketch, sketch)):
            validation.as_finite_array("A", A)
        b, classes = self._encode_targets(validation.as_target_vector(self.b, len(A)), classes)
        vars(self).update(
            columns=getattr(self.A, "columns", columns),
            classes=classes,
            A=as_read_only(A),
            b=as_read_only(b),
            lam=validation.validate_number("lam", self.lam, allow_zero=True),
            _sketch=sketch,
        )

    def __repr__(self) -> str:
        return f"{type(self).__name__}(n={self.n}, d={self.d}, lam={self.lam:.3g})"

    def _encode_targets(self, b: np.ndarray, classes: Any) -> tuple[np.ndarray, Any]:
        """Return `b` as numbers, and the class labels that they encode (None for regression)."""
        return validation.as_finite_array("b", b).copy(), None

    @property
    def n(self) -> int:
        """The number of samples."""
        return len(self.b)

    @property
    def d(self) -> int:
        """The length of x."""
        raise NotImplementedError

    def check_data(self, all_rows: bool = True) -> None:
        if (sketch := vars(self)["_sketch"]) is None:
            return
        rows = slice(None, None, 1 if all_rows else self.n // SPOT_CHECK_ROW_COUNT + 1)
        change = _compute_sketch(self.A[rows]) - sketch[rows]
        if not change.dot(change) <= 1e-26 * sketch[rows].dot(sketch[rows]):
            raise ValueError("A has changed since this problem was built: build a new problem")

    def subset(self, rows: ArrayLike | slice) -> Self:
        """Return the same model as a mean over `rows`, which are indices, a mask or a slice."""
        if not (isinstance(rows, np.ndarray) and rows.dtype.kind == "i"):
            rows = np.arange(self.n)[rows]  # type: ignore[index]
        if rows.ndim != 1 or len(rows) == 0:
            raise ValueError(f"rows must be a list of at least one row, got shape {rows.shape}")
        if len(rows) == self.n and (rows == np.arange(self.n)).all():
            return self
        return self._take_rows(rows)

    def _take_rows(self, rows: Indices) -> Self:
        A, b = self.A.take(rows, axis=0), self.b[rows]
        return self._replace_data(A=as_read_only(A), b=as_read_only(b))

    def _replace_data(self, **changes: object) -> Self:
        """Return a copy that owns its data. Validation would reject a batch of one class."""
        return copy_without_cache(self, **changes, _sketch=None)

    def _validate_point(self, x: ArrayLike) -> Vector:
        x = np.array(x, dtype=np.float64)  # a copy: numba recompiles for a read-only array
        if x.shape != (self.d,):
            raise ValueError(f"x needs shape ({self.d},), one entry per feature, got {x.shape}")
        return x

    def _validate_features(self, A: Any) -> Matrix:
        """Return `A` as a matrix, or `self.A` for None. A DataFrame's columns match by name."""
        if A is None:
            return self.A
        expected, actual = vars(self)["columns"], getattr(A, "columns", None)
        if expected is not None and actual is not None and list(expected) != list(actual):
            if missing := [name for name in expected if name not in actual]:
                raise ValueError(f"A lacks columns that the problem was built on: {missing!r:.100}")
            A = A[list(expected)]
        A = validation.as_finite_array("A", validation.as_feature_matrix(A))
        if A.shape[1] != self.A.shape[1]:
            raise ValueError(f"A must have {self.A.shape[1]} columns, got {A.shape[1]}")
        return A


def _compute_sketch(A: Matrix) -> Vector:
    """Return a linear checksum of each row of `A`, which reveals modifications and NaN."""
    return A.dot(_get_sketch_weights(A.shape[1]))


@cache
def _get_sketch_weights(d: int) -> Vector:
    return 1 + np.cos(np.arange(d)) / 2
