"""Stochastic gradient descent."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from autograder.exercises import Exercise
from autograder.labs.lab2_stochastic.per_sample import (
    DOUBLE_RIDGE_EDIT,
    add_epoch_mistakes,
    compute_loss_gradient,
    make_epoch_cases,
    make_other_row_terms,
    make_ridge_term,
    make_sample_probes,
)
from autograder.labs.shared.hints import ASCENT_HINT, COMPOUNDED_DECAY_HINT, DOUBLE_RIDGE_HINT
from autograder.labs.shared.probes import STEP_SIZE, EpochIndices, Terms, make_step_terms
from labsolvers import Logistic, Vector
from labsolvers.checking.suite import NamedTerm


def iter_sgd_terms(problem: Logistic, x: Vector, epochs: EpochIndices) -> Iterator[Terms]:
    """Yield the terms of each SGD step from `x`, for the samples in `epochs`."""
    for t, i in enumerate(np.concatenate(epochs)):
        rate = STEP_SIZE / np.sqrt(t + 1)
        loss = NamedTerm(
            "loss", "the loss's part of ∇fᵢ", -rate * compute_loss_gradient(problem, i, x)
        )
        terms = make_step_terms(x, loss, make_ridge_term(problem, x, rate))
        yield terms + make_other_row_terms(problem, i)
        x = x + terms[0].value


DECAYED_STEP = "step / np.sqrt(t + 1)"
COUNTER_UPDATE = "t += len(indices)"

sgd = Exercise(
    "sgd", make_epoch_cases, 6, "SGD", ladder=partial(make_sample_probes, iter_terms=iter_sgd_terms)
)
add_epoch_mistakes(sgd, {" + data.lam * x[j]": ""})
sgd.mistake("ridge_twice", DOUBLE_RIDGE_HINT, DOUBLE_RIDGE_EDIT)
sgd.mistake(
    "slope_for_gradient",
    "slope_i gives one number. What turns it into the gradient of a sample?",
    {"slope * data.A[i, j]": "slope"},
    {"slope * data.A[i, j] + data.lam * x[j]": "slope"},
)
sgd.mistake("climbs", ASCENT_HINT, {"x[j] -=": "x[j] +="})
sgd.mistake(
    "constant_step",
    "Your step never shrinks. What then quietens the noise near the optimum?",
    {DECAYED_STEP: "step"},
)
sgd.mistake(
    "one_over_t",
    "Your step shrinks too fast. How large should it be after 99 samples?",
    {DECAYED_STEP: "step / (t + 1)"},
)
sgd.mistake(
    "t_from_one",
    "Your count is off by one. How large should the very first step be?",
    {DECAYED_STEP: "step / np.sqrt(t + 2)"},
    {DECAYED_STEP: "step / (np.sqrt(t) + 1)"},
)
sgd.mistake(
    "t_restarts",
    "Your step grows back at each new epoch. Does a kernel's change to t reach its caller?",
    {COUNTER_UPDATE: "pass"},
)
sgd.mistake(
    "t_counts_epochs",
    "Your step stays the same all through an epoch. What does t count?",
    {"t += 1": "pass", COUNTER_UPDATE: "t += 1"},
    {"t += 1": "pass"},
)
sgd.mistake(
    "t_between_epochs",
    "Your count goes wrong between epochs. How many samples come before the second?",
    {COUNTER_UPDATE: "t += problem.n"},
    {COUNTER_UPDATE: "t += 1"},
    {COUNTER_UPDATE: "t = len(indices)"},
)
sgd.mistake(
    "index_for_t",
    "Your step depends on which sample was drawn. What should it depend on?",
    {DECAYED_STEP: "step / np.sqrt(i + 1)"},
    {DECAYED_STEP: "step / np.sqrt(t + i + 1)", "t += 1": "pass"},
)
sgd.mistake(
    "decay_compounds",
    COMPOUNDED_DECAY_HINT,
    {f"rate = {DECAYED_STEP}": f"rate = step = {DECAYED_STEP}"},
)
sgd.mistake(
    "slope_inside_loop",
    "Part of x has moved by the time you finish its gradient. At which point is ∇fᵢ taken?",
    {"(slope * data": "(slope_i(data, i, x) * data"},
)
sgd.variant(
    "grad_i",
    {
        "for j in range(len(x)):": "x -= rate * grad_i(data, i, x)",
        "    x[j] -= rate * (slope * data.A[i, j] + data.lam * x[j])": "",
    },
)
