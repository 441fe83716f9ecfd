"""Imports and compiles, in the fork server, the code that every worker needs."""

import importlib
import sys
from typing import Any

import numpy as np

from labsolvers import LeastSquares, Logistic, data_dot, grad_i, slope_dot, slope_i


def preload_library() -> tuple[Any, ...]:
    """Load `labsolvers` without its solvers, and return the arguments of a typical kernel."""
    sys.modules["labsolvers.solvers"] = None  # type: ignore[assignment]
    for module in ("checking", "datasets", "plots", "progress"):
        importlib.import_module(f"labsolvers.{module}")
    x = np.array([1.0, -1.0])
    logistic = Logistic(np.eye(2), x)
    for problem in (LeastSquares(np.eye(2), x), logistic):
        problem.loss(x), problem.grad(x), problem.hess(x), problem.hvp(x, x), problem.slopes(x)
    grad_i(logistic.data, 0, x), slope_i(logistic.data, 0, x), slope_dot(logistic.data, x, x)
    data_dot(logistic.data, x, x), data_dot(logistic.data, logistic.A[0], x)
    return logistic.data, x, np.arange(2)
