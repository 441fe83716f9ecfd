"""Test doubles for the arguments of an answer, so that each exercise is graded independently.

Stored cases refer to these classes and their fields by name.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._types import Loss, Matrix, Problem, Vector
from .runs import Quantity


class RecordingStub:
    """A stub that records its arguments. A call with a repeated key replaces the earlier record."""

    lag = 0  # the number of steps by which a correct answer may delay the call

    def __post_init__(self) -> None:
        self.calls: dict[bytes, dict[Quantity, Vector]] = {}

    def record_call(self, key: Vector, values: dict[Quantity, Any]) -> int:
        """Store a copy of `values` under `key`, and return the index of `key` among the calls."""
        key_bytes = np.asarray(key, dtype=float).tobytes()
        self.calls[key_bytes] = {
            quantity: np.array(value, dtype=float) for quantity, value in values.items()
        }
        return list(self.calls).index(key_bytes)


@dataclass
class ScriptedSearch(RecordingStub):
    """A line search that returns the next of `steps` for each new x."""

    steps: list[float]

    def __call__(self, f: Loss, x: Vector, p: Vector, slope: float, *_: Any, **__: Any) -> float:
        if not callable(f):
            raise TypeError(f"the line search was given a {type(f).__name__} for f")
        values = {
            Quantity.SEARCH_POINT: x,
            Quantity.SEARCH_DIRECTION: p,
            Quantity.SEARCH_SLOPE: slope,
            Quantity.SEARCH_FUNCTION: f(x),
        }
        return self.steps[self.record_call(x, values) % len(self.steps)]


@dataclass
class StandInUpdate(RecordingStub):
    """A fake quasi-Newton update that depends on B, s and y, and keeps B positive definite."""

    lag = 1

    def __call__(self, B: Matrix, s: Vector, y: Vector) -> Matrix:
        self.record_call(s, {Quantity.UPDATE_B: B, Quantity.UPDATE_S: s, Quantity.UPDATE_Y: y})
        return 1.1 * np.asarray(B) + np.diag(np.tanh(np.add(s, y)) ** 2)


@dataclass
class Quadratic:
    """f(x) = ½x·Hx + q·x, for cases with a chosen curvature. It omits `hess` to detect its use."""

    H: Matrix
    q: Vector

    n = 1
    d = property(lambda self: len(self.q))

    def loss(self, x: Vector) -> float:
        return float(x @ self.H @ x / 2 + self.q @ x)

    def grad(self, x: Vector) -> Vector:
        return self.H @ x + self.q

    def loss_and_grad(self, x: Vector) -> tuple[float, Vector]:
        return self.loss(x), self.grad(x)

    def subset(self, rows: Any) -> "Quadratic":
        return self

    def hvp(self, x: Vector, v: Vector) -> Vector:
        return self.H @ v


@dataclass
class LossOf:
    """The loss of `problem` as a callable, which exposes none of the problem's methods."""

    problem: Problem

    def __call__(self, x: Vector) -> float:
        return self.problem.loss(x)
