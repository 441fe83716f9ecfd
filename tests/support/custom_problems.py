"""User-defined problems and terms for the tests."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from labsolvers import LeastSquares


class Softmax:
    """Softmax regression with three classes, and only the members that mini-batch methods need."""

    def __init__(self, A, labels):
        self.A, self.labels, self.n, self.d = A, labels, len(A), 3 * A.shape[1]

    def loss(self, x):
        log_probabilities = special.log_softmax(self.A @ x.reshape(-1, 3), axis=1)
        return 0.01 * x @ x - log_probabilities[np.arange(self.n), self.labels].mean()

    def grad(self, x):
        errors = special.softmax(self.A @ x.reshape(-1, 3), axis=1) - np.eye(3)[self.labels]
        return 0.02 * x + (self.A.T @ errors).ravel() / self.n

    def subset(self, rows):
        return Softmax(self.A[rows], self.labels[rows])


class Huber(LeastSquares):
    """A subclass that overrides the loss, so the inherited compiled kernels do not apply."""

    def loss(self, x):
        return special.huber(0.3, self.A @ x - self.b).mean()

    def grad(self, x):
        return np.clip(self.A @ x - self.b, -0.3, 0.3) @ self.A / self.n


@dataclass
class Norm:
    """weight·‖x‖₂: the group Lasso with one group."""

    weight: float

    def value(self, x):
        return self.weight * np.linalg.norm(x)

    def prox(self, v, step):
        return v * max(1 - step * self.weight / (np.linalg.norm(v) or 1), 0)
