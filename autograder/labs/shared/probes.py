"""Building blocks of probes: minimal cases that locate a fault in an answer.

A probe replays a method up to one step, and decomposes that step into named terms. Each lab
restates its methods as such terms, and the tests check that they sum to the reference step.
"""

from collections.abc import Callable, Iterator

import numpy as np
from numpy.random import Generator

from autograder.exercises import draws
from labsolvers import Indices, LinearModel, Logistic, Vector
from labsolvers.checking.suite import NamedTerm, TermRole

type Terms = list[NamedTerm]  # the first term is the whole step
type EpochIndices = list[list[int]]  # the indices of each epoch

STEP_SIZE, BATCH_SIZE = 0.11, 3
ROW_COUNT = 7
FEATURE_COUNT = 16  # enough dimensions that a few terms fit an error only if they are its cause
# Probe name -> (title, indices of each epoch)
BATCH_PROBES = {
    "first_batch": ("at the very first batch", [[4, 1, 6]]),
    "second_batch": ("at the second batch", [[4, 1, 6, 0, 3, 5]]),
    "short_batch": ("at a last batch that is short", [[4, 1, 6, 0, 3, 5, 2]]),
    "second_epoch": ("at the first batch of the second epoch", [[4, 1, 6, 0, 3, 5], [2, 6, 1]]),
}


def make_term_group(name: str, description: str, value: Vector) -> NamedTerm:
    """Return a term whose `value` is the sum of several terms of the correct result."""
    return NamedTerm(name, description, value, TermRole.GROUP)


def make_substitution_term(name: str, clause: str, value: Vector) -> NamedTerm:
    """Return a term whose `value` is the exact error of the mistake that `clause` describes."""
    return NamedTerm(name, clause, value, TermRole.SWAP)


def make_spurious_term(name: str, clause: str, value: Vector) -> NamedTerm:
    """Return a term for a direction `value` that wrong results often contain a multiple of."""
    return NamedTerm(name, clause, value, TermRole.STRAY)


def sample_probe_problem(rng: Generator) -> tuple[Logistic, Vector]:
    """Return a logistic regression problem with a ridge term, and a starting point."""
    A = draws.sample_design_matrix(rng, ROW_COUNT, FEATURE_COUNT)
    problem = Logistic(A, np.resize([0.0, 1.0], ROW_COUNT), 0.3)
    return problem, draws.sample_vector(rng, FEATURE_COUNT, 0.25)


def get_error_factors(problem: LinearModel) -> dict[str, float]:
    """Return the factors by which a term is often wrong on `problem`, by display name."""
    return {"2": 2.0, "n": float(problem.n), "d": float(problem.d), "step": STEP_SIZE}


def make_step_terms(x: Vector, *parts: NamedTerm) -> Terms:
    """Return the sum of `parts`, then `parts`, then the spurious terms of any step from `x`."""
    return [
        make_term_group("step", "the whole step", np.sum([part.value for part in parts], axis=0)),
        *parts,
        make_spurious_term(
            "scalar_added", "one number is added to every entry of x", np.ones(len(x))
        ),
        make_spurious_term("extra_x", "a multiple of x is added", x),
    ]


def make_probe_epochs(epoch_indices: EpochIndices) -> list[Indices]:
    """Return `epoch_indices` as arrays, with one extra epoch for an answer that reads ahead."""
    return [np.array(indices) for indices in [*epoch_indices, [0]]]


def iter_momentum_steps(
    take_step: Callable[[Vector], Vector], x: Vector, accelerated: bool
) -> Iterator[tuple[Vector, Vector, Vector]]:
    """Yield `(x, y, x_new)` for each iteration from `x`, where `x_new = take_step(y)`.

    The point `y` includes Nesterov's momentum if `accelerated` is true, and otherwise equals `x`.
    """
    y, t = x, 1.0
    while True:
        x_new, t_new = take_step(y), (1 + np.sqrt(1 + 4 * t**2)) / 2
        yield x, y, x_new
        y = x_new + (t - 1) / t_new * (x_new - x) if accelerated else x_new
        x, t = x_new, t_new


def get_step_probe_titles(accelerated: bool) -> dict[str, str]:
    """Return the probe titles by name: two steps, or four for an `accelerated` method."""
    titles = {"first_step": "at the first step", "second_step": "at the second step"}
    if accelerated:
        titles["second_step"] += ", when the momentum should still be 0"
        titles["first_momentum"] = "at the third step, the first with momentum"
        titles["later_momentum"] = "at the fourth step, the second with momentum"
    return titles
