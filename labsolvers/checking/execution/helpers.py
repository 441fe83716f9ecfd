"""Wrappers that validate the arguments of the library's compiled helpers.

For a wrong type, numba takes half a second to raise an error that a student cannot understand.
"""

from collections.abc import Callable
from numbers import Integral
from typing import Any

import numpy as np

from ..._types import Vector
from ...kernels import Data, data_dot, grad_i, slope_dot, slope_i


class HelperArgumentError(TypeError):
    """Raised if a compiled helper receives an argument of the wrong type or shape."""


def _make_argument_error(name: str, expected: str, value: Any) -> HelperArgumentError:
    is_array = isinstance(value, np.ndarray)
    actual = f"an array of shape {value.shape}" if is_array else type(value).__name__
    return HelperArgumentError(f"{name} should be {expected}, not {actual}")


def _validate_data(value: Any) -> Data:
    if not isinstance(value, Data):
        raise _make_argument_error("the first argument", "problem.data", value)
    return value


def _validate_index(value: Any) -> int:
    if not isinstance(value, Integral):
        raise _make_argument_error("the second argument, i,", "one whole number", value)
    return int(value)


def _validate_vector(name: str, value: Any) -> Vector:
    if np.ndim(value) != 1:
        raise _make_argument_error(name, "a vector", value)
    return np.array(value, dtype=float)  # avoids compiling another signature


def _call_slope_i(data: Any, i: Any, x: Any) -> float:
    return slope_i(_validate_data(data), _validate_index(i), _validate_vector("x", x))


def _call_grad_i(data: Any, i: Any, x: Any) -> Vector:
    return grad_i(_validate_data(data), _validate_index(i), _validate_vector("x", x))


def _call_slope_dot(data: Any, z: Any, column: Any) -> float:
    return slope_dot(
        _validate_data(data), _validate_vector("z", z), _validate_vector("column", column)
    )


def _call_data_dot(data: Any, line: Any, v: Any) -> float:
    return data_dot(_validate_data(data), _validate_vector("line", line), _validate_vector("v", v))


VALIDATING_WRAPPERS: dict[Any, Callable[..., Any]] = {
    slope_i: _call_slope_i,
    grad_i: _call_grad_i,
    slope_dot: _call_slope_dot,
    data_dot: _call_data_dot,
}
for _helper, _wrapper in VALIDATING_WRAPPERS.items():
    _wrapper.__qualname__ = _helper.__name__  # shown in the TypeError for a missing argument
