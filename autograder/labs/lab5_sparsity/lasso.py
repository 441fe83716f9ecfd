"""Coordinate descent for the Lasso."""

from collections.abc import Iterator

import numpy as np
from numpy.random import Generator

from autograder.exercises import Case, Credit, Exercise, Measure, Probe, draws
from autograder.labs.shared.hints import (
    ASCENT_HINT,
    CYCLIC_ORDER_HINT,
    MISSING_RIDGE_PARTIAL_HINT,
    WRONG_MEAN_DIVISOR_HINT,
)
from autograder.labs.shared.probes import make_probe_epochs
from labsolvers import L1, Composite, LeastSquares


def make_cases(rng: Generator) -> Iterator[Case]:
    """Yield random Lasso problems, then constructed ones with exact zeros.

    Each L1 weight is a fraction of `w_max`, the smallest weight for which the minimiser is 0.
    """
    for title, n, d, lam, weight_ratio, is_dense_start in (
        ("the Lasso", 19, 6, 0.0, 0.5, True),
        ("with a ridge term too", 23, 5, draws.sample_uniform(rng, 0.2, 0.3), 0.2, True),
        ("more features than samples, from a sparse start", 6, 9, 0.0, 0.1, False),
    ):
        A = draws.sample_design_matrix(rng, n, d)
        b = (A @ draws.sample_vector(rng, d) + rng.normal(size=n)).round(2)
        w_max = np.abs(A.T @ b).max() / n
        term = L1(draws.sample_uniform(rng, 0.9 * weight_ratio * w_max, 1.1 * weight_ratio * w_max))
        problem = Composite(LeastSquares(A, b, lam), term)
        x0, epochs = draws.sample_vector(rng, d, 2), draws.sample_epochs(rng, d, d + 2)
        if not is_dense_start:
            x0[np.arange(d) != epochs[0][0]] = 0
        yield Case(title, problem, x0, epochs)

    # The partial derivative is exactly 0 for x[0], and the minimiser is exactly 0 for x[1].
    diagonal_problem = LeastSquares(2 * np.eye(4), np.array([4.0, 0.0, 3.0, 0.5]))
    x0, epochs = np.array([2.0, 1.0, 0.0, -2.0]), [np.arange(4)] * 2
    for title, weight in ("round numbers, with exact zeros on the way", 0.5), ("w = 0", 0.0):
        yield Case(
            title, Composite(diagonal_problem, L1(weight)), x0, epochs, steps=1, constructed=True
        )


def make_probes(rng: Generator) -> Iterator[Probe]:
    """Yield probes that enable one term at a time, since all terms of a step are collinear."""
    A, x0 = draws.sample_design_matrix(rng, 7, 5), np.array([2.4, -1.9, 3.1, 0.05, 0.0])
    b = (A @ [3.0, -2.5, 2.6, 0.0, 1.5]).round(2)
    for name, title, lam, weight, epoch_indices in (
        ("loss_part", "with w = λ = 0, so in the loss's part of ∂ⱼf or in Lⱼ", 0, 0, [[0]]),
        ("ridge_part", "once λ is not 0, so in the ridge term", 0.3, 0, [[0]]),
        ("threshold", "once w is not 0, so in the threshold", 0.3, 0.1, [[0]]),
        ("negative_side", "at a coordinate that is negative", 0.3, 0.1, [[1]]),
        ("exact_zero", "at a coordinate that should stop at 0", 0.3, 20, [[3]]),
        ("leaving_zero", "at a coordinate that should leave 0", 0.3, 0.01, [[4]]),
        ("second_coordinate", "at the second coordinate, once r has changed", 0.3, 0.1, [[0, 2]]),
        ("repeated_coordinate", "when a coordinate comes round again", 0.3, 0.1, [[0, 2, 0]]),
        ("after_zero", "after a coordinate has been set to 0, so in r", 0.3, 1.2, [[3, 0]]),
        ("second_epoch", "at the first coordinate of the second epoch", 0.3, 0.1, [[0, 2], [1]]),
    ):
        problem = Composite(LeastSquares(A, b, float(lam)), L1(float(weight)))
        epochs = make_probe_epochs(epoch_indices)
        yield Probe(name, Case(title, problem, x0, epochs, steps=len(epoch_indices)))


def make_cost_case(rng: Generator, scale: int) -> Case:
    """Return a cost case in which n and d are proportional to `scale`.

    Every step changes its coordinate, so skipping unchanged ones does not affect the count.
    """
    smooth, x0 = draws.sample_integer_problem(rng, 4 * scale, 16 * scale)
    return Case("", Composite(smooth, L1(0.01)), x0, draws.make_uneven_epochs(1))


SOFT_THRESHOLD = "np.sign(u) * max(abs(u) - weight / L[j], 0.0)"
RESIDUAL_UPDATE = "r[i] -= change * columns[j, i]"

lasso = Exercise(
    "lasso_coordinate_descent",
    make_cases,
    15,
    "Coordinate descent for the Lasso",
    ladder=make_probes,
)
lasso.cost(
    "recomputes_residual",
    "One coordinate should cost O(n). What is r kept for?",
    "n and d",
    make_cost_case,
    Measure.WORK_PER_INDEX,
)
lasso.mistake(
    "residual_sign",
    "The loss's part of your step goes uphill. Is r equal to Ax − b, or to b − Ax?",
    {"- data_dot": "+ data_dot"},
)
lasso.mistake("climbs", ASCENT_HINT, {"x[j] - partial": "x[j] + partial"})
lasso.mistake(
    "no_mean",
    "A column times r is a sum over the samples. Is f a sum?",
    {"r) / n": "r)"},
)
lasso.mistake(
    "no_ridge",
    MISSING_RIDGE_PARTIAL_HINT,
    {"data.lam * x[j] - data_dot": "-data_dot"},
)
lasso.mistake(
    "ridge_sign",
    "Your ridge term pushes x[j] away from 0. Which way should it pull?",
    {"data.lam * x[j]": "-data.lam * x[j]"},
)
lasso.mistake("mean_over_features", WRONG_MEAN_DIVISOR_HINT, {"r) / n": "r) / len(x)"})
lasso.mistake(
    "weights_confused",
    "F has two weights, λ and w. Which of them belongs to the kink?",
    {"weight / L[j]": "data.lam / L[j]"},
    {"data.lam * x[j]": "weight * x[j]"},
)
lasso.mistake(
    "threshold_scale",
    "Your threshold has the wrong size. It is the weight times a step: how long is this step?",
    *(
        {"weight / L[j]": threshold}
        for threshold in ("weight", "weight * L[j]", "weight / (n * L[j])")
    ),
    {"weight / L[j]": "weight / (2 * L[j])"},
    section="Pitfalls",
)
lasso.mistake(
    "unit_columns",
    "Your step would be exact if every Lⱼ were 1. How much does f curve along this coordinate?",
    {"partial / L[j]": "partial", "weight / L[j]": "weight"},
    {"partial / L[j]": "partial"},
)
lasso.mistake(
    "forgets_own_part",
    "Your new x[j] is only the correction to the old one. Where does the step set out from?",
    {"x[j] - partial": "-partial"},
)
lasso.mistake(
    "no_threshold",
    "Your iterates take no notice of the weight. What follows the step on f?",
    {SOFT_THRESHOLD: "u"},
    credit=Credit.NONE,
)
lasso.mistake(
    "hard_threshold",
    "A coordinate that is not set to 0 is not shrunk either. Does the penalty stop pulling on it?",
    {SOFT_THRESHOLD: "u * (abs(u) > weight / L[j])"},
)
lasso.mistake(
    "no_clamp",
    "A small coordinate is pushed through 0, and out on the other side. Where should it stop?",
    {SOFT_THRESHOLD: "u - np.sign(u) * weight / L[j]"},
)
lasso.mistake(
    "lost_sign",
    "No coordinate comes out of your threshold negative. What should it do to a negative number?",
    {"np.sign(u) * ": ""},
    {SOFT_THRESHOLD: "max(u - weight / L[j], 0.0)"},
)
lasso.mistake(
    "zeros_stay",
    "Once a coordinate is 0, you never move it again. May a feature not enter the model?",
    {"if change != 0:": "if x[j] != 0:"},
)
lasso.mistake(
    "stale_residual",
    "Once x[j] has moved, does r still equal b − Ax for the next coordinate?",
    {RESIDUAL_UPDATE: "pass"},
    {RESIDUAL_UPDATE: "pass", "yield x": "r = smooth.b - smooth.A @ x\nyield x"},
)
lasso.mistake(
    "stale_after_zero",
    "Your r is right until a coordinate is set to 0. Is that not a move too?",
    {RESIDUAL_UPDATE: f"{RESIDUAL_UPDATE} * (x[j] != 0)"},
)
lasso.mistake(
    "r_rebound",
    "The next epoch starts from the old r. Does `r = …` in a kernel reach its caller?",
    {"n = len(r)": "n, r = len(r), r.copy()"},
)
lasso.mistake(
    "wrong_residual",
    "Your r drifts away from b − Ax. By how much, and which way, does that change when x[j] does?",
    {"r[i] -=": "r[i] +="},
    {RESIDUAL_UPDATE: "r[i] -= x[j] * columns[j, i]"},
    {RESIDUAL_UPDATE: "r[i] += partial / L[j] * columns[j, i]", "if change != 0:": "if True:"},
)
lasso.mistake(
    "cyclic",
    CYCLIC_ORDER_HINT,
    {"for j in coordinates:": "for j in range(len(x)):"},
    {"for j in coordinates:": "for j in np.unique(coordinates):"},
)
lasso.variant(
    "vectors",
    {"for i in range(n):\n                " + RESIDUAL_UPDATE: "r -= change * columns[j]"},
)
lasso.variant("every_update", {"if change != 0:": "if True:"})
lasso.variant("plain_product", {"data_dot(data, columns[j], r)": "columns[j] @ r"})
