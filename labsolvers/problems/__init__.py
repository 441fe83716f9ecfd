"""Objectives, penalties and constraints."""

from .composite import Composite
from .models import Hinge, LeastSquares, LinearModel, Logistic
from .network import Network
from .optimum import Optimum
from .penalty import SpherePenalty
from .terms import L1, Box, L1Ball, Simplex

__all__ = [
    "L1",
    "Box",
    "Composite",
    "Hinge",
    "L1Ball",
    "LeastSquares",
    "LinearModel",
    "Logistic",
    "Network",
    "Optimum",
    "Simplex",
    "SpherePenalty",
]
