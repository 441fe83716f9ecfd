"""Subsampled Newton and stochastic quasi-Newton methods."""

from collections.abc import Iterator

from numpy.random import Generator

from autograder.exercises import Case, Credit, Exercise, draws
from autograder.labs.shared.cases import HESSIAN_SHIFT_TOLERANCE
from autograder.labs.shared.hints import ASCENT_DIRECTION_HINT
from autograder.labs.shared.mistakes import add_line_search_mistakes
from labsolvers.checking.stubs import StandInUpdate

BATCH_SEARCH_CALL = "line_search(batch.loss, x, p, g @ p)"
SWAPPED_SAMPLES_HINT = "The two samples have changed places. Which one is for the gradient?"
FULL_GRADIENT_HINT = "Your gradient reads all of the data. What was the sample meant to save?"
FULL_HESSIAN_HINT = "Your Hessian reads all of the data. What was its sample meant to save?"
SEARCH_LOSS_HINT = (
    "Your line search tests one function with another's slope. Which f is g the gradient of?"
)
SAMPLE_LOOP = "for gradient_rows, hessian_rows in"
HESSIAN_BATCH = "problem.subset(hessian_rows)"


def make_subsampled_cases(rng: Generator) -> Iterator[Case]:
    """Yield a case for each model, with row subsets and a line search stub."""
    for title, problem, x0 in draws.problems(rng):
        yield Case(
            title, problem, x0, draws.sample_row_subsets(rng, problem.n), draws.line_search(rng)
        )


def make_quasi_newton_cases(rng: Generator) -> Iterator[Case]:
    """Yield the subsampled cases with a stub for the quasi-Newton update."""
    for case in make_subsampled_cases(rng):
        yield Case(case.title, *case.arguments, StandInUpdate())


def add_subsampling_edits(exercise: Exercise) -> None:
    """Add to `exercise` the mistakes and variants of a linear solve with a subsampled Hessian."""
    add_line_search_mistakes(exercise, BATCH_SEARCH_CALL)
    exercise.mistake("climbs", ASCENT_DIRECTION_HINT, {"p = -": "p = "})
    exercise.mistake(
        "samples_exchanged",
        SWAPPED_SAMPLES_HINT,
        {SAMPLE_LOOP: "for hessian_rows, gradient_rows in"},
    )
    exercise.mistake(
        "full_gradient",
        FULL_GRADIENT_HINT,
        {"problem.subset(gradient_rows)": "problem"},
        {"g = batch.grad": "g = problem.grad"},
        {"problem.subset(gradient_rows)": "problem", HESSIAN_BATCH: "problem"},
    )
    shifted_solve = "(lambda H, g: np.linalg.solve(H + 1e-8 * np.eye(len(g)), g))"
    exercise.variant("tiny_shift", {"solve_positive": shifted_solve})
    exercise.variant("solve", {"solve_positive": "np.linalg.solve"})
    exercise.mistake("full_hessian", FULL_HESSIAN_HINT, {HESSIAN_BATCH: "problem"})
    exercise.mistake(
        "one_sample",
        "The gradient and the Hessian each have rows of their own. Do you use both sets?",
        {HESSIAN_BATCH: "problem.subset(gradient_rows)"},
        {"batch = problem.subset(gradient_rows)": f"batch = {HESSIAN_BATCH}"},
    )
    exercise.mistake(
        "search_on_other_rows",
        SEARCH_LOSS_HINT,
        {"batch.loss": "problem.loss"},
        {"batch.loss": f"{HESSIAN_BATCH}.loss"},
    )


subsampled_newton = Exercise(
    "subsampled_newton",
    make_subsampled_cases,
    11,
    "Subsampled Newton",
    tolerance=HESSIAN_SHIFT_TOLERANCE,
)
add_subsampling_edits(subsampled_newton)
subsampled_newton.mistake(
    "rescaled",
    "You correct for the size of a sample. Is a subset's loss a sum, or already a mean?",
    {".hess(x)": ".hess(x) * problem.n / len(hessian_rows)"},
    {".hess(x)": ".hess(x) / len(hessian_rows)"},
    section="Pitfalls",
)


GRADIENT_DIFFERENCE = "batch.grad(x) - g"

stochastic_quasi_newton = Exercise(
    "stochastic_quasi_newton",
    make_quasi_newton_cases,
    11,
    "Stochastic quasi-Newton",
    tolerance=HESSIAN_SHIFT_TOLERANCE,
)
add_subsampling_edits(stochastic_quasi_newton)
stochastic_quasi_newton.mistake(
    "y_from_two_batches",
    "Your y would not be 0 even if x stood still. Which rows does each of its gradients use?",
    {GRADIENT_DIFFERENCE: "problem.grad(x) - g"},
    {GRADIENT_DIFFERENCE: "problem.subset(hessian_rows).grad(x) - g"},
    {
        f"B = update(B, s, {GRADIENT_DIFFERENCE})": "g_old = g",
        "p = -": "if x is not start:\n    B = update(B, s, g - g_old)\np = -",
        "x, B = x0.copy(), None": "x, B = x0.copy(), None\nstart = x",
    },
    section="Pitfalls",
)
stochastic_quasi_newton.mistake(
    "s_is_direction",
    "The s that you give the update is not how far x moved. What did the line search change?",
    {"update(B, s,": "update(B, p,"},
)
stochastic_quasi_newton.mistake(
    "secant_pair",
    "Check the pair that you give the update. Which is s, which is y, and new minus old or not?",
    {GRADIENT_DIFFERENCE: "g - batch.grad(x)"},
    {f"s, {GRADIENT_DIFFERENCE}": f"{GRADIENT_DIFFERENCE}, s"},
    {GRADIENT_DIFFERENCE: "batch.grad(x)"},
    {GRADIENT_DIFFERENCE: "g - g"},
)
stochastic_quasi_newton.mistake(
    "update_lost",
    "Your B never learns. What happens to the matrix that update returns?",
    {"B = update(": "update("},
    {f"B = update(B, s, {GRADIENT_DIFFERENCE})": "pass"},
)
stochastic_quasi_newton.mistake(
    "hessian_every_step",
    "You start B afresh at every step. How often does this method need a Hessian?",
    {"if B is None:": "if True:"},
    credit=Credit.NONE,
)
stochastic_quasi_newton.mistake(
    "identity_start",
    "Your first step is a plain gradient step. What should B start as?",
    {"problem.subset(hessian_rows).hess(x)": "np.eye(len(x))"},
)
stochastic_quasi_newton.mistake(
    "multiplies_by_B",
    "You treat B as an inverse. What does it approximate?",
    {"solve_positive(B, g)": "B @ g"},
)
