"""Cases, probes and known mistakes that the stochastic methods share."""

from collections.abc import Callable, Iterator

from numpy.random import Generator

from autograder.exercises import Case, Exercise, Probe, TextEdit, draws
from autograder.labs.shared.hints import IGNORED_STEP_HINT, POSITION_FOR_INDEX_HINT
from autograder.labs.shared.probes import (
    STEP_SIZE,
    EpochIndices,
    Terms,
    get_error_factors,
    make_probe_epochs,
    make_spurious_term,
    sample_probe_problem,
)
from labsolvers import Logistic, Vector, slope_i
from labsolvers.checking.suite import NamedTerm

type TermGenerator = Callable[[Logistic, Vector, EpochIndices], Iterator[Terms]]

MISSING_RIDGE_HINT = "Your steps follow the loss alone. What else is in each fᵢ?"
DOUBLE_RIDGE_EDIT = {"data.lam * x[j]": "2 * data.lam * x[j]"}
# Probe name -> (title, indices of each epoch)
SAMPLE_PROBES = {
    "first_sample": ("at the very first sample", [[4]]),
    "second_sample": ("at the second sample", [[4, 1]]),
    "third_sample": ("at the third sample", [[4, 1, 6]]),
    "repeated_sample": ("when a sample comes round again", [[4, 1, 6, 4]]),
    "third_visit": ("when a sample comes round for the third time", [[4, 1, 6, 4, 4]]),
    "second_epoch": ("at the first sample of the second epoch", [[4, 1, 6], [2]]),
    "earlier_epoch": ("at the second sample of the second epoch", [[4, 1, 6], [2, 1]]),
    "third_epoch": ("at the first sample of the third epoch", [[4, 1, 6], [2, 1], [5]]),
}


def make_epoch_cases(rng: Generator) -> Iterator[Case]:
    """Yield a case for each model.

    One has epochs longer than n and the other shorter ones, to detect n used as the epoch length.
    """
    for (title, problem, x0), length in zip(draws.problems(rng), (31, 13), strict=True):
        step = draws.sample_uniform(rng, 0.4 / problem.L_max, 0.8 / problem.L_max)
        yield Case(title, problem, x0, step, draws.sample_epochs(rng, problem.n, length))


def make_sample_probes(rng: Generator, iter_terms: TermGenerator) -> Iterator[Probe]:
    """Yield probes for the method whose steps `iter_terms` decomposes.

    An answer yields only once per epoch, so each probe truncates the epochs after another step.
    """
    problem, x0 = sample_probe_problem(rng)
    for name, (title, epoch_indices) in SAMPLE_PROBES.items():
        *_, last_terms = iter_terms(problem, x0, epoch_indices)
        case = Case(
            title,
            problem,
            x0,
            STEP_SIZE,
            make_probe_epochs(epoch_indices),
            steps=len(epoch_indices),
        )
        yield Probe(name, case, last_terms, get_error_factors(problem))


def compute_loss_gradient(problem: Logistic, i: int, x: Vector) -> Vector:
    """Return the gradient of sample `i` at `x`, without the ridge term."""
    return slope_i(problem.data, i, x) * problem.A[i]


def make_ridge_term(problem: Logistic, x: Vector, rate: float) -> NamedTerm:
    """Return the ridge term of a step of size `rate` from `x`."""
    return NamedTerm("ridge", "the ridge term λx", -rate * problem.lam * x)


def make_other_row_terms(problem: Logistic, i: int) -> Terms:
    """Return a spurious term for every row of A except row `i`."""
    return [
        make_spurious_term(
            "other_row", f"the step is off along row {k} of A, which is not due now", row
        )
        for k, row in enumerate(problem.A)
        if k != i
    ]


def add_epoch_mistakes(exercise: Exercise, no_ridge_edit: TextEdit) -> None:
    """Add to `exercise` the mistakes of any per-sample kernel.

    `no_ridge_edit` removes the ridge term from its model answer.
    """
    exercise.mistake("no_ridge", MISSING_RIDGE_HINT, no_ridge_edit)
    exercise.mistake("ignores_step", IGNORED_STEP_HINT, {" if step is None else step": ""})
    exercise.mistake(
        "position_for_index",
        POSITION_FOR_INDEX_HINT,
        {"for i in indices:": "for i in range(len(indices)):"},
        {"for i in indices:": "for i in range(len(data.b)):"},
    )
