"""The Lasso problem of chapters 15 and 17."""

import numpy as np

from labsolvers import L1, Composite, LeastSquares, datasets


def compute_max_weight(smooth: LeastSquares) -> float:
    """Return the smallest ℓ₁ weight at which 0 minimises `smooth` plus the penalty."""
    return float(np.abs(smooth.grad(np.zeros(smooth.d))).max())


def make_wide_lasso(fraction: float = 0.2, seed: int = 0) -> Composite:
    """Return a Lasso with n = 100, d = 300 and a weight of `fraction` times the maximum."""
    smooth = LeastSquares(*datasets.lab_data("least_squares", 100, 300, 0.5, 0.3, seed))
    return Composite(smooth, L1(fraction * compute_max_weight(smooth)))
