"""`minimize`, which dispatches on the type of problem to a fast and robust strategy.

A strategy is a solver that yields x0 first. It is given a `CountingProblem`.
"""

from .selection import minimize

__all__ = ["minimize"]
