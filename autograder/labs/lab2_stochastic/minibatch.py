"""Mini-batch stochastic gradient descent with heavy-ball momentum."""

from collections.abc import Iterator

import numpy as np
from numpy.random import Generator

from autograder.exercises import Case, Exercise, Probe, draws
from autograder.labs.lab2_stochastic.per_sample import (
    DOUBLE_RIDGE_EDIT,
    MISSING_RIDGE_HINT,
    compute_loss_gradient,
    make_epoch_cases,
    make_ridge_term,
)
from autograder.labs.shared.hints import (
    ASCENT_HINT,
    DOUBLE_RIDGE_HINT,
    LAST_BATCH_DROPPED_HINT,
    REVERSED_MOMENTUM_HINT,
)
from autograder.labs.shared.mistakes import BATCH_STARTS
from autograder.labs.shared.probes import (
    BATCH_PROBES,
    BATCH_SIZE,
    STEP_SIZE,
    EpochIndices,
    Terms,
    get_error_factors,
    make_probe_epochs,
    make_spurious_term,
    make_step_terms,
    make_substitution_term,
    make_term_group,
    sample_probe_problem,
)
from labsolvers import Logistic, Vector
from labsolvers.checking.suite import NamedTerm

PROBE_MOMENTUM = 0.6


def make_cases(rng: Generator) -> Iterator[Case]:
    """Yield cases with a short last batch, with only full batches, and with a single batch."""
    least_squares, logistic = (case.arguments for case in make_epoch_cases(rng))
    yield Case("least squares", *least_squares, 7, draws.sample_uniform(rng, 0.4, 0.7))
    yield Case("logistic regression", *logistic, 4, draws.sample_uniform(rng, 0.4, 0.7))
    *leading_arguments, epochs = logistic
    yield Case(
        "three full batches and no momentum",
        *leading_arguments,
        [indices[:12] for indices in epochs],
        4,
        0.0,
    )
    yield Case("a single short batch", *logistic, 16, draws.sample_uniform(rng, 0.4, 0.7))


def iter_minibatch_terms(problem: Logistic, x: Vector, epochs: EpochIndices) -> Iterator[Terms]:
    """Yield the terms of each mini-batch step from `x`, for the samples in `epochs`."""
    previous_step, first_batch = np.zeros(problem.d), problem.subset(epochs[0][:BATCH_SIZE])
    for indices in epochs:
        for start in range(0, len(indices), BATCH_SIZE):
            batch = indices[start : start + BATCH_SIZE]
            sample_terms, spurious_terms = [], []
            for position, i in enumerate(indices):
                contribution = -STEP_SIZE / len(batch) * compute_loss_gradient(problem, i, x)
                description = f"the sample at place {position} of the array"
                if i in batch:
                    sample_terms.append(NamedTerm("sample", description, contribution))
                else:
                    clause = f"{description} counts, though it is not of this batch"
                    spurious_terms.append(make_spurious_term("other_sample", clause, contribution))
            momentum = NamedTerm("momentum", "the momentum", PROBE_MOMENTUM * previous_step)
            ridge = make_ridge_term(problem, x, STEP_SIZE)
            terms = make_step_terms(x, *sample_terms, ridge, momentum)
            gradient = terms[0].value - momentum.value
            reuse_error = -STEP_SIZE * first_batch.grad(x) - gradient
            yield [
                *terms,
                *spurious_terms,
                make_term_group("gradient", "the batch's gradient", gradient),
                make_term_group("loss", "the loss's part of the gradient", gradient - ridge.value),
                make_substitution_term(
                    "batch_reused", "the first batch is used again", reuse_error
                ),
            ]
            previous_step = terms[0].value
            x = x + previous_step


def make_probes(rng: Generator) -> Iterator[Probe]:
    """Yield probes that truncate the epochs after each of the first batches."""
    problem, x0 = sample_probe_problem(rng)
    for name, (title, epoch_indices) in BATCH_PROBES.items():
        *_, last_terms = iter_minibatch_terms(problem, x0, epoch_indices)
        case = Case(
            title,
            problem,
            x0,
            STEP_SIZE,
            make_probe_epochs(epoch_indices),
            BATCH_SIZE,
            PROBE_MOMENTUM,
            steps=len(epoch_indices),
        )
        yield Probe(
            name, case, last_terms, get_error_factors(problem) | {"batch_size": float(BATCH_SIZE)}
        )


MOMENTUM_TERM = "momentum * (x[j] - x_old[j])"

minibatch_sgd = Exercise(
    "minibatch_sgd", make_cases, 6, "Mini-batches and momentum", ladder=make_probes
)
minibatch_sgd.mistake("climbs", ASCENT_HINT, {"- step * g[j]": "+ step * g[j]"})
minibatch_sgd.mistake("ridge_twice", DOUBLE_RIDGE_HINT, DOUBLE_RIDGE_EDIT)
minibatch_sgd.mistake("no_ridge", MISSING_RIDGE_HINT, {"data.lam * x[j]": "0.0"})
minibatch_sgd.mistake(
    "sum_for_mean",
    "A larger batch makes your step longer. Should it?",
    {" / len(batch)": ""},
    {" / len(batch)": "", "data.lam * x[j]": "len(batch) * data.lam * x[j]"},
)
minibatch_sgd.mistake(
    "ridge_in_mean",
    "Your ridge term shrinks as the batch grows. How many of the fᵢ hold it?",
    {"data.lam * x[j]": "data.lam * x[j] / len(batch)"},
)
minibatch_sgd.mistake(
    "short_batch_weight",
    "Your last batch counts for too little. How many samples does it really hold?",
    {"/ len(batch)": "/ batch_size"},
    {
        "/ len(batch)": "/ batch_size",
        "data.lam * x[j]": "data.lam * x[j] * len(batch) / batch_size",
    },
)
minibatch_sgd.mistake(
    "last_batch_dropped",
    LAST_BATCH_DROPPED_HINT,
    {BATCH_STARTS: "range(0, len(indices) - batch_size + 1, batch_size)"},
    {BATCH_STARTS: "range(0, len(indices) - batch_size, batch_size)"},
)
minibatch_sgd.mistake(
    "momentum_reset",
    "Your momentum is lost between epochs. Does the caller see your kernel's x_old?",
    {"yield x": "x_old = x.copy()\nyield x"},
    {"yield x": "x_old = x0.copy()\nyield x"},
)
minibatch_sgd.mistake(
    "no_momentum",
    "Momentum has no effect. When you take x − x_old, are they still two different points?",
    {f" + {MOMENTUM_TERM}": ""},
)
minibatch_sgd.mistake(
    "momentum_backwards",
    REVERSED_MOMENTUM_HINT,
    {f"+ {MOMENTUM_TERM}": f"- {MOMENTUM_TERM}"},
)
minibatch_sgd.mistake(
    "stale_x_old",
    "x_old is not always the iterate before x. What should it be at first, and after a step?",
    {"x_old[j] = x[j]": "pass"},
    {"np.zeros(problem.d)": "np.zeros(problem.d)\nx_old[:] = 0"},
)
minibatch_sgd.mistake(
    "gradient_not_cleared",
    "Each batch's gradient still holds those before it. What is in g when a batch begins?",
    {"g[j] = data.lam": "g[j] += data.lam"},
)
minibatch_sgd.variant(
    "velocity",
    {
        "x0.copy(), x0.copy(),": "x0.copy(), np.zeros(problem.d),",
        f"x_new = x[j] - step * g[j] + {MOMENTUM_TERM}": "v = momentum * x_old[j] - step * g[j]",
        "x_old[j] = x[j]": "x_old[j] = v",
        "x[j] = x_new": "x[j] += v",
    },
)
