"""Coordinate descent for linear models."""

from collections.abc import Iterator

import numpy as np
from numpy.random import Generator

from autograder.exercises import Case, Exercise, Measure, Probe, draws
from autograder.labs.shared.hints import ASCENT_HINT, CYCLIC_ORDER_HINT, MISSING_RIDGE_PARTIAL_HINT
from autograder.labs.shared.probes import (
    ROW_COUNT,
    EpochIndices,
    Terms,
    get_error_factors,
    make_probe_epochs,
    make_spurious_term,
    make_step_terms,
    sample_probe_problem,
)
from labsolvers import LeastSquares, LinearModel, Logistic, Vector
from labsolvers.checking.suite import NamedTerm


def make_cases(rng: Generator) -> Iterator[Case]:
    """Yield a case for each model: one with epochs longer than d, and one with shorter ones."""
    for (title, problem, x0), length in zip(draws.problems(rng), (7, 3), strict=True):
        yield Case(title, problem, x0, draws.sample_epochs(rng, problem.d, length))


def make_cost_case(rng: Generator, scale: int) -> Case:
    """Return a cost case in which n and d are proportional to `scale`."""
    return Case(
        "", *draws.sample_integer_problem(rng, 4 * scale, 6 * scale), draws.make_uneven_epochs(1)
    )


def iter_step_terms(problem: LinearModel, x: Vector, epochs: EpochIndices) -> Iterator[Terms]:
    """Yield the terms of each step from `x`, for the coordinates in `epochs`."""
    axes = np.eye(problem.d)
    for j in np.concatenate(epochs):
        scaled_axis, ridge = -axes[j] / problem.L_coordinates[j], problem.lam * x[j]
        loss = NamedTerm(
            "loss", "the loss's part of ∂ⱼf", (problem.grad(x)[j] - ridge) * scaled_axis
        )
        terms = make_step_terms(
            x, loss, NamedTerm("ridge", "the ridge term λxⱼ", ridge * scaled_axis)
        )
        for k in sorted(set(range(ROW_COUNT)) - {j}):  # the probes use no other coordinate
            terms.append(
                make_spurious_term("other_coordinate", f"x[{k}], not due now, is wrong", axes[k])
            )
        yield terms
        x = x + terms[0].value


def make_probes(rng: Generator) -> Iterator[Probe]:
    """Yield probes that enable one term at a time, since all terms of a step are collinear."""
    regularized, x0 = sample_probe_problem(rng)
    least_squares = LeastSquares(regularized.A, regularized.b)
    logistic = Logistic(regularized.A, regularized.b)
    for name, title, problem, epoch_indices in (
        ("loss_part", "with λ = 0, so in the loss's part of ∂ⱼf or in Lⱼ", least_squares, [[4]]),
        ("logistic_part", "once the loss is logistic, so in ℓ′ or in Lⱼ", logistic, [[4]]),
        ("ridge_part", "once λ is not 0, so in the ridge term", regularized, [[4]]),
        (
            "second_coordinate",
            "at the second coordinate, once z has to change",
            regularized,
            [[4, 1]],
        ),
        ("third_coordinate", "at the third coordinate", regularized, [[4, 1, 6]]),
        ("repeated_coordinate", "when a coordinate comes round again", regularized, [[4, 1, 6, 4]]),
        ("second_epoch", "at the first coordinate of the second epoch", regularized, [[4, 1], [2]]),
    ):
        *_, last_terms = iter_step_terms(problem, x0, epoch_indices)
        case = Case(title, problem, x0, make_probe_epochs(epoch_indices), steps=len(epoch_indices))
        yield Probe(name, case, last_terms, get_error_factors(problem))


Z_UPDATE = "z[i] += change * columns[j, i]"

coordinate_descent = Exercise("coordinate_descent", make_cases, 5, ladder=make_probes)
coordinate_descent.cost(
    "recomputes_predictions",
    "One coordinate should cost O(n). What is z kept for?",
    "n and d",
    make_cost_case,
    Measure.WORK_PER_INDEX,
)
coordinate_descent.mistake("climbs", ASCENT_HINT, {"-partial": "partial"})
coordinate_descent.mistake(
    "stale_predictions",
    "Once x[j] has moved, does z still equal Ax for the next coordinate?",
    {Z_UPDATE: "pass"},
    {Z_UPDATE: "pass", "yield x": "z = problem.A @ x\nyield x"},
)
coordinate_descent.mistake(
    "z_rebound",
    "The next epoch starts from the old z. Does `z = …` in a kernel reach its caller?",
    {"n = len(z)": "n, z = len(z), z.copy()"},
)
coordinate_descent.mistake(
    "wrong_predictions",
    "Your z drifts away from Ax. By how much does Ax change when only x[j] does?",
    {Z_UPDATE: "z[i] -= change * columns[j, i]"},
    {Z_UPDATE: "z[i] += x[j] * columns[j, i]"},
    {Z_UPDATE: "z[i] -= partial * columns[j, i]"},
)
coordinate_descent.mistake(
    "global_step",
    "Every coordinate gets the same cautious step. What does the method gain by moving just one?",
    {"problem.L_coordinates": "np.full(problem.d, problem.L)"},
    {"/ L[j]": "/ L.max()"},
)
coordinate_descent.mistake(
    "multiplies_by_L",
    "Where f curves more, you step further. Should you?",
    {"/ L[j]": "* L[j]"},
)
coordinate_descent.mistake(
    "no_ridge",
    MISSING_RIDGE_PARTIAL_HINT,
    {" + data.lam * x[j]": ""},
)
coordinate_descent.mistake(
    "no_mean",
    "slope_dot gives a sum over the samples. Is f a sum?",
    {") / n": ")"},
)
coordinate_descent.mistake(
    "one_coordinate",
    "You yield after one coordinate. How many should be visited before each yield?",
    {"for j in coordinates:": "for j in coordinates[:1]:"},
    {"for j in coordinates:": "for j in coordinates[-1:]:"},
    {
        "coordinate_descent_epoch(data, columns, L, x, z, coordinates)\n        yield x": (
            "for j in coordinates:\n"
            "    coordinate_descent_epoch(data, columns, L, x, z, np.array([j]))\n"
            "    yield x"
        )
    },
    section="Pitfalls",
)
coordinate_descent.mistake(
    "cyclic",
    CYCLIC_ORDER_HINT,
    {"for j in coordinates:": "for j in range(len(x)):"},
)
coordinate_descent.variant(
    "vectors", {"for i in range(n):\n            " + Z_UPDATE: "z += change * columns[j]"}
)
