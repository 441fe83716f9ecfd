"""Validate users' arguments, and convert them to float64 arrays and numbers.

A parameter `name` is the argument's name in the error message.
"""

import math
from numbers import Integral, Real
from typing import TypeGuard

import numpy as np
from numpy.typing import ArrayLike

from ._types import Matrix


def as_read_only(array: np.ndarray) -> np.ndarray:
    """Return a read-only view of `array`, which itself stays writable."""
    view = array.view()
    view.setflags(write=False)
    return view


def as_real_array(name: str, value: ArrayLike) -> np.ndarray:
    """Return `value` as a C-ordered float64 array: numba recompiles for each dtype and order."""
    if type(value) is not np.ndarray:
        if hasattr(value, "toarray"):
            raise TypeError(
                f"{name} must be dense, got a sparse {type(value).__name__}: use {name}.toarray()"
            )
        if np.ma.is_masked(value):
            raise ValueError(f"{name} has masked entries: drop or fill them")
    try:
        array = np.asarray(value)
        if array.dtype.kind in "cmM":
            raise TypeError(f"got dtype {array.dtype}")
        return np.asarray(array, dtype=np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"{name} must be a rectangular array of real numbers with no missing values ({error})"
        ) from None


def as_finite_array(name: str, value: ArrayLike) -> np.ndarray:
    """Return `value` as a float64 array whose sum of squares is finite."""
    array = as_real_array(name, value)
    if math.isfinite(np.vdot(array, array)):  # one pass, with no temporary mask
        return array
    non_finite_indices = np.argwhere(~np.isfinite(np.atleast_1d(array)))
    if len(non_finite_indices):
        raise ValueError(
            f"{name} contains NaN or infinity, first at {name}{non_finite_indices[0].tolist()}"
        )
    raise ValueError(f"{name} is so large that its sum of squares overflows: rescale it")


def as_feature_matrix(A: ArrayLike) -> Matrix:
    """Return `A` as a non-empty 2-D float64 array."""
    A = as_real_array("A", A)
    if A.ndim != 2 or A.size == 0:
        raise ValueError(
            f"A must have one row per sample and one column per feature, got shape {A.shape}"
        )
    return A


def as_target_vector(b: ArrayLike, n: int) -> np.ndarray:
    """Return the vector or single column `b` with shape (n,), keeping its dtype."""
    b = np.asanyarray(b)
    if b.shape not in ((n,), (n, 1)):
        raise ValueError(f"b must have one value for each of A's {n} rows, got shape {b.shape}")
    return b.reshape(n)


def find_classes(b: np.ndarray) -> np.ndarray:
    """Return the distinct labels in `b`, sorted."""
    if b.dtype.kind == "f":
        as_finite_array("b", b)
    try:
        # Fast path for two classes: sorting all labels would cost as much as a pass over A.
        differs_from_first = b != b[0]
        second_index = differs_from_first.argmax()
        other_count = np.count_nonzero(differs_from_first)
        if second_index and other_count == np.count_nonzero(b == b[second_index]):
            return np.sort(b[[0, second_index]])
        classes = np.unique(b)
        if (classes != classes).any():  # NaN in an object array
            raise TypeError
    except TypeError:
        raise ValueError("b has missing labels, or mixes strings and numbers") from None
    return classes


def is_number(value: object) -> TypeGuard[float]:
    """Return whether `value` is a finite real number."""
    return isinstance(value, float | Real) and math.isfinite(value)


def is_count(value: object, minimum: int = 1) -> TypeGuard[int]:
    """Return whether `value` is an integer of at least `minimum`."""
    return isinstance(value, int | Integral) and int(value) >= minimum


def validate_number(name: str, value: object, *, allow_zero: bool = False) -> float:
    """Return `value` as a float. It must be finite and positive, or zero if `allow_zero`."""
    if not is_number(value) or value < 0 or (value == 0 and not allow_zero):
        expected = "a non-negative number" if allow_zero else "a positive number"
        raise ValueError(f"{name} must be {expected}, got {value!r}")
    return float(value)


def validate_count(name: str, value: object, minimum: int = 1) -> int:
    """Return `value` as an int. It must be an integer of at least `minimum`."""
    if not is_count(value, minimum):
        raise ValueError(f"{name} must be an integer >= {minimum}, got {value!r}")
    return int(value)
