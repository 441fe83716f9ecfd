"""Preconditioning by an affine change of variables."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

import numpy as np
from scipy.linalg import blas

from ..._types import Iterates, Matrix, Problem, Vector
from ...linalg import try_cholesky
from ..quasi_newton_methods import lbfgs

LinearMap: TypeAlias = Callable[[Vector], Vector]


@dataclass
class TransformedProblem:
    """The function u ↦ f(origin + Tu), for a linear map `T` and its `transpose`."""

    problem: Problem
    origin: Vector
    T: LinearMap
    transpose: LinearMap

    def __post_init__(self) -> None:
        self._cache = b"", self.origin

    def to_original(self, u: Vector) -> Vector:
        """Return x = origin + Tu. The last result is cached."""
        if (key := u.tobytes()) != self._cache[0]:
            self._cache = key, self.origin + self.T(u)
        return self._cache[1]

    def loss(self, u: Vector) -> float:
        return self.problem.loss(self.to_original(u))

    def grad(self, u: Vector) -> Vector:
        return self.transpose(self.problem.grad(self.to_original(u)))


def iterate_preconditioned_lbfgs(problem: Problem, x: Vector, H: Matrix) -> Iterates:
    """Yield L-BFGS iterates from `x`, preconditioned by `H`, if `H` is positive definite."""
    if (R := try_cholesky(H)) is not None:
        whitened = TransformedProblem(
            problem, x, partial(blas.dtrsv, R), partial(blas.dtrsv, R, trans=1)
        )
        yield from map(whitened.to_original, lbfgs(whitened, np.zeros(len(x))))
