"""Dual coordinate ascent for the support vector machine."""

from collections.abc import Iterator

import numpy as np
from numpy.random import Generator

from autograder.exercises import Case, Credit, Exercise, Measure, Probe, draws
from autograder.labs.shared.probes import make_probe_epochs
from labsolvers import Hinge


def make_cases(rng: Generator) -> Iterator[Case]:
    """Yield cases for a range of λ, and one with a row of zeros.

    There are few samples, so that each is revisited, and α rises, falls and reaches both bounds.
    """
    for title, n, d, n_times_lam in (
        ("a middling λ", 9, 4, 2.0),
        ("a large λ", 7, 3, 5.0),
        ("a small λ", 11, 5, 0.4),
        ("a very large λ", 5, 3, 40.0),
    ):
        A = draws.sample_design_matrix(rng, n, d)
        scores = A @ draws.sample_vector(rng, d) + 0.5 * rng.normal(size=n)
        labels = np.where(scores > np.median(scores), 1.0, -1.0)
        problem = Hinge(A, labels, draws.sample_uniform(rng, n_times_lam, 1.2 * n_times_lam) / n)
        yield Case(title, problem, np.zeros(d), draws.sample_epochs(rng, n, 14))
    # This case also has a row with a small norm, and a step that returns α[0] to exactly 0.
    A = np.array([[2.0, 0.0], [1.0, 0.0], [0.0, 0.0], [0.75, 0.25]])
    zero_row_problem = Hinge(A, np.array([1, 1, -1, 1]), 0.25)
    epochs = [np.array(indices) for indices in ([2, 0, 1, 0], [1, 3], [0, 3, 2], [1], [0])]
    yield Case("a row of zeros", zero_row_problem, np.zeros(2), epochs, constructed=True)


def make_probes(rng: Generator) -> Iterator[Probe]:
    """Yield probes that introduce negative labels, clipping and repeated samples in turn."""
    A = np.array([[2.0, 1.0], [1.0, -3.0], [0.2, 0.1], [7.0, 2.0], [1.0, 1.5]])
    problem = Hinge(A, np.array([1, -1, 1, 1, -1]), 0.14)
    for name, title, epoch_indices in (
        ("first_sample", "at the very first sample, where nothing is clipped", [[0]]),
        ("negative_label", "at a sample whose label is −1", [[1]]),
        ("upper_end", "when αᵢ would rise above 1", [[2]]),
        ("second_sample", "at the second sample, the first to see an x that is not 0", [[0, 4]]),
        ("lower_end", "when αᵢ would fall below 0", [[0, 3]]),
        ("repeated_sample", "when a sample comes round again", [[0, 4, 0]]),
        ("falling_price", "when an αᵢ has to come down again", [[3, 0, 3]]),
        ("third_visit", "when a sample comes round for the third time", [[0, 4, 0, 4, 0]]),
        ("second_epoch", "in the second epoch", [[0, 4], [0]]),
    ):
        epochs = make_probe_epochs(epoch_indices)
        yield Probe(name, Case(title, problem, np.zeros(2), epochs, steps=len(epoch_indices)))


def make_cost_case(rng: Generator, scale: int) -> Case:
    """Return a cost case in which n and d are proportional to `scale`.

    Similar rows have opposite labels, so that every step changes its α.
    """
    least_squares, x0 = draws.sample_integer_problem(rng, 6 * scale, 6 * scale)
    problem = Hinge(least_squares.A, np.resize([1, -1], least_squares.n), 0.001)
    return Case("", problem, 0 * x0, draws.make_uneven_epochs(1))


CLIPPED_ALPHA = "min(max(best, 0.0), 1.0)"
STEP_NUMERATOR = "data.lam * n * shortfall"
X_UPDATE = "x[j] += weight * data.A[i, j]"

dual_ascent = Exercise(
    "dual_coordinate_ascent", make_cases, 17, "Dual coordinate ascent", ladder=make_probes
)
dual_ascent.cost(
    "recomputes_x",
    "One sample should cost O(d). How many terms of the sum for x has it changed?",
    "n and d",
    make_cost_case,
    Measure.WORK_PER_INDEX,
)
dual_ascent.mistake(
    "summed_loss",
    "Your steps suit a loss that is a sum over the samples. Where does n enter for a mean?",
    {STEP_NUMERATOR: "data.lam * shortfall", "(data.lam * n)": "data.lam"},
    {STEP_NUMERATOR: "data.lam * shortfall"},
    {"(data.lam * n)": "data.lam"},
    section="Pitfalls",
)
dual_ascent.mistake(
    "weight_scale",
    "Your x moves by the wrong amount for its change in αᵢ. What stands before the sum in x(α)?",
    {"(data.lam * n)": "data.lam * n"},
    {" / (data.lam * n)": ""},
)
dual_ascent.mistake(
    "shortfall_without_label",
    "Your shortfall ignores the label. Is a large score good news for a sample labelled −1?",
    {"1 - data.b[i] * ": "1 - "},
)
dual_ascent.mistake(
    "move_without_label",
    "Every sample pulls x towards its own row. Should one that is labelled −1?",
    {"change * data.b[i]": "change"},
)
dual_ascent.mistake(
    "never_falls",
    "Your αᵢ can only rise. What should it do once its sample lies beyond the margin?",
    {STEP_NUMERATOR: "data.lam * n * max(shortfall, 0.0)"},
)
dual_ascent.mistake(
    "wrong_curvature",
    "Your step misses the top of the parabola. What does squared_norms hold already?",
    {"/ squared_norms[i]": "/ np.sqrt(squared_norms[i])"},
    {"/ squared_norms[i]": "/ squared_norms[i] ** 2"},
)
dual_ascent.mistake(
    "leaves_box",
    "Your αᵢ can leave its interval. Is it held at both ends?",
    *({CLIPPED_ALPHA: one_sided_clip} for one_sided_clip in ("max(best, 0.0)", "min(best, 1.0)")),
)
dual_ascent.mistake(
    "unclipped_move",
    "Your x always moves the whole way to the top of the parabola. What if αᵢ may not go so far?",
    {CLIPPED_ALPHA: "best"},
    {"if change != 0:": "if True:", "change * data.b[i]": "(best - alpha[i] + change) * data.b[i]"},
)
dual_ascent.mistake(
    "moves_by_alpha",
    "Your x moves by the whole of the new αᵢ. How much of that does x hold already?",
    {"if change != 0:": "if True:", "change * data.b[i]": "alpha[i] * data.b[i]"},
)
dual_ascent.mistake(
    "alpha_forgotten",
    "Each visit acts as if αᵢ were 0. Is it stored, and do you clip αᵢ itself or only its change?",
    {"alpha[i] += change": "pass"},
    {f"{CLIPPED_ALPHA} - alpha[i]": "min(max(best - alpha[i], 0.0), 1.0)"},
)
dual_ascent.mistake(
    "x_stays_at_zero",
    "Your x never leaves 0. Is the change in αᵢ taken from its old value, and does your kernel "
    "change x in place?",
    {X_UPDATE: "pass"},
    credit=Credit.NONE,
)
dual_ascent.mistake(
    "alpha_reset",
    "Each epoch starts from α = 0, but from the last x. What should carry over?",
    {"yield x": "yield x\nalpha[:] = 0"},
)
dual_ascent.mistake(
    "step_as_alpha",
    "You take the step for the new αᵢ. From where does the step set out?",
    {"best = alpha[i] + ": "best = "},
)
dual_ascent.mistake(
    "stale_x",
    "Your shortfalls use x as it was when the epoch began. When should x move?",
    {"n, d = data.A.shape": "n, d = data.A.shape\nold = x.copy()", "A[i], x)": "A[i], old)"},
)
dual_ascent.mistake(
    "cyclic",
    "You sweep the samples in their natural order. Which ones were you asked to visit?",
    {"for i in indices:": "for i in range(n):"},
)
dual_ascent.variant(
    "vectors", {"for j in range(d):\n                " + X_UPDATE: "x += weight * data.A[i]"}
)
dual_ascent.variant("matmul", {"data_dot(data, data.A[i], x)": "(data.A[i] @ x)"})
