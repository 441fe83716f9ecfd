"""Derivatives of Poisson regression, ℓ(z, b) = exp(z) − bz, with a ridge term."""

import numpy as np

from .._types import Matrix, Vector


def poisson_grad(x: Vector, A: Matrix, b: Vector, lam: float) -> Vector:
    """The gradient of the Poisson objective at x."""
    # BEGIN SOLUTION: return an array of shape (d,)
    return A.T @ (np.exp(A @ x) - b) / len(b) + lam * x
    # END SOLUTION


def poisson_hess(x: Vector, A: Matrix, b: Vector, lam: float) -> Matrix:
    """The Hessian of the Poisson objective at x."""
    # BEGIN SOLUTION: return an array of shape (d, d), without building an n × n one
    weights = np.exp(A @ x)
    return (A.T * weights) @ A / len(b) + lam * np.eye(len(x))
    # END SOLUTION
