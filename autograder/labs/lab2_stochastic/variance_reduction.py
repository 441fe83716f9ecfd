"""The variance-reduced methods SAG, SAGA and SVRG."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.random import Generator

from autograder.exercises import Case, Credit, Exercise, Measure, draws
from autograder.labs.lab2_stochastic.per_sample import (
    DOUBLE_RIDGE_EDIT,
    TermGenerator,
    add_epoch_mistakes,
    compute_loss_gradient,
    make_epoch_cases,
    make_other_row_terms,
    make_ridge_term,
    make_sample_probes,
)
from autograder.labs.shared.hints import ASCENT_HINT, DOUBLE_RIDGE_HINT
from autograder.labs.shared.probes import (
    STEP_SIZE,
    EpochIndices,
    Terms,
    make_spurious_term,
    make_step_terms,
    make_substitution_term,
    make_term_group,
)
from labsolvers import Logistic, Vector, grad_i
from labsolvers.checking.suite import NamedTerm, TermRole

TABLE_SUM_HINT = "One step should cost O(d). How many rows of the table does it change?"
TABLE_RESET_HINT = "Your memory is wiped at each epoch. How long should a stored gradient last?"
TABLE_NOT_UPDATED_HINT = "When a sample comes round again, what does your table remember of it?"
MEAN_REBOUND_HINT = (
    "The next epoch starts with a mean of 0. Does `mean = …` in a kernel reach its caller?"
)
REBIND_MEAN_EDIT = {"n, d = data.A.shape": "n, d = data.A.shape\nmean = mean.copy()"}


def make_cost_case(rng: Generator, scale: int, fills_table: bool = True) -> Case:
    """Return a cost case in which n and d are proportional to `scale`.

    If `fills_table` is true, its first epoch visits every sample.
    """
    problem, x0 = draws.sample_integer_problem(rng, 8 * scale, 3 * scale)
    return Case("", problem, x0, 1e-4, draws.make_uneven_epochs(problem.n if fills_table else 1))


def make_exercise(name: str, iter_terms: TermGenerator) -> Exercise:
    """Return the exercise `name`, with probes for the steps that `iter_terms` decomposes."""
    make_method_probes = partial(make_sample_probes, iter_terms=iter_terms)
    return Exercise(name, make_epoch_cases, 7, name.upper(), ladder=make_method_probes)


def iter_sag_terms(problem: Logistic, x: Vector, epochs: EpochIndices) -> Iterator[Terms]:
    """Yield the terms of each SAG step from `x`, for the samples in `epochs`."""
    table, rate = np.zeros((problem.n, problem.d)), STEP_SIZE / problem.n
    for i in np.concatenate(epochs):
        gradient = grad_i(problem.data, i, x)
        terms = make_step_terms(
            x,
            NamedTerm(
                "loss",
                "the loss's part of the new ∇fᵢ",
                -rate * compute_loss_gradient(problem, i, x),
            ),
            make_ridge_term(problem, x, rate),
            NamedTerm("old_mean", "the mean of the earlier gradients", -rate * table.sum(axis=0)),
            NamedTerm("old_row", "the term that takes out the sample's old row", rate * table[i]),
        )
        gradient_term = make_term_group(
            "new_gradient", "the new ∇fᵢ's share of the mean", -rate * gradient
        )
        yield [*terms, gradient_term, *make_other_row_terms(problem, i)]
        table[i], x = gradient, x + terms[0].value


def iter_saga_terms(problem: Logistic, x: Vector, epochs: EpochIndices) -> Iterator[Terms]:
    """Yield the terms of each SAGA step from `x`, for the samples in `epochs`."""
    table = np.zeros((problem.n, problem.d))
    initial_gradients = np.array([compute_loss_gradient(problem, i, x) for i in range(problem.n)])
    for i in np.concatenate(epochs):
        gradient = compute_loss_gradient(problem, i, x)
        terms = make_step_terms(
            x,
            NamedTerm("new_slope", "the new slope's term s·aᵢ", -STEP_SIZE * gradient),
            NamedTerm("old_slope", "the stored slope's term sᵢ·aᵢ", STEP_SIZE * table[i]),
            NamedTerm("mean", "the mean of the table", -STEP_SIZE * table.mean(axis=0)),
            make_ridge_term(problem, x, STEP_SIZE),
        )
        initialization_error = STEP_SIZE * (initial_gradients[i] - initial_gradients.mean(axis=0))
        terms.append(
            make_substitution_term(
                "table_filled", "the table does not start at zero", initialization_error
            )
        )
        yield terms + make_other_row_terms(problem, i)
        table[i], initial_gradients[i], x = gradient, 0, x + terms[0].value


def iter_svrg_terms(problem: Logistic, x: Vector, epochs: EpochIndices) -> Iterator[Terms]:
    """Yield the terms of each SVRG step from `x`, for the samples in `epochs`."""
    for indices in epochs:
        snapshot, mu = x, NamedTerm("mu", "μ", -STEP_SIZE * problem.grad(x))
        for i in indices:
            gradient, snapshot_gradient = (
                STEP_SIZE * grad_i(problem.data, i, point) for point in (x, snapshot)
            )
            if x is snapshot:  # the two gradients are equal, so an error cannot be attributed
                step_term, *other_terms = make_step_terms(x, mu)
                terms = [
                    replace(step_term, words="the whole step, which is −step·μ here,"),
                    *other_terms,
                ]
                terms.append(
                    make_spurious_term("no_cancelling", "the two ∇fᵢ do not cancel", gradient)
                )
            else:
                snapshot_term = NamedTerm(
                    "snapshot_gradient", "∇fᵢ at the snapshot", snapshot_gradient
                )
                terms = make_step_terms(
                    x, NamedTerm("gradient", "∇fᵢ at x", -gradient), snapshot_term, mu
                )
                terms += [
                    make_term_group(
                        "correction", "the difference of the two ∇fᵢ", snapshot_gradient - gradient
                    ),
                    replace(make_ridge_term(problem, x - snapshot, STEP_SIZE), role=TermRole.GROUP),
                    make_spurious_term(
                        "snapshot_added", "a multiple of the snapshot is added", snapshot
                    ),
                ]
            yield terms + make_other_row_terms(problem, i)
            x = x + terms[0].value


SAG_MEAN_UPDATE = "mean[j] += (g - table[i, j]) / n"
SAG_ROW_UPDATE = "table[i, j] = g"
SAG_STEP = "x[j] -= step * mean[j]"
SAG_INITIAL_STATE = "np.zeros((problem.n, problem.d)), np.zeros(problem.d)"

sag = make_exercise("sag", iter_sag_terms)
sag.cost("sums_table", TABLE_SUM_HINT, "n and d", make_cost_case, Measure.WORK_PER_INDEX)
add_epoch_mistakes(sag, {" + data.lam * x[j]": ""})
sag.mistake("ridge_twice", DOUBLE_RIDGE_HINT, DOUBLE_RIDGE_EDIT)
sag.mistake("climbs", ASCENT_HINT, {"x[j] -=": "x[j] +="})
sag.mistake(
    "row_after_step",
    "The row you store is not the gradient that went into the mean. At which x is each taken?",
    {SAG_ROW_UPDATE: "pass", "# END SOLUTION": "    table[i] = grad_i(data, i, x)\n# END SOLUTION"},
    section="Pitfalls",
)
sag.mistake(
    "row_overwritten_or_x_rebound",
    "x never moves. Is the old row still in the table when the mean needs it, and does the kernel "
    "change x in place?",
    {SAG_MEAN_UPDATE: f"{SAG_ROW_UPDATE}\n{SAG_MEAN_UPDATE}"},
    {"n, d = data.A.shape": "n, d = data.A.shape\nx = x.copy()"},
    credit=Credit.NONE,
)
sag.mistake(
    "no_mean",
    "Your steps are far too long. Do you follow the sum of the table's rows, or their mean?",
    {"table[i, j]) / n": "table[i, j])"},
)
sag.mistake(
    "wrong_count",
    "You take a mean of the table, but over how many rows?",
    {"table[i, j]) / n": "table[i, j]) / d"},
    {"table[i, j]) / n": "table[i, j]) / len(indices)"},
    {SAG_STEP: SAG_STEP + " / n"},
)
sag.mistake(
    "table_reset", TABLE_RESET_HINT, {"yield x": f"table, mean = {SAG_INITIAL_STATE}\nyield x"}
)
sag.mistake("mean_rebound", MEAN_REBOUND_HINT, REBIND_MEAN_EDIT)
sag.mistake("table_not_kept", TABLE_NOT_UPDATED_HINT, {SAG_ROW_UPDATE: "pass"})
sag.mistake(
    "saga_step",
    "This is SAGA's step. What weight does SAG give to the newest gradient?",
    {
        SAG_MEAN_UPDATE: f"v = g - table[i, j] + mean[j]\n{SAG_MEAN_UPDATE}",
        SAG_STEP: "x[j] -= step * v",
    },
    credit=Credit.NONE,
)
sag.mistake(
    "step_before_mean",
    "Your step does not yet know of the gradient you just took. Which comes first?",
    {SAG_STEP: "pass", SAG_MEAN_UPDATE: f"{SAG_STEP}\n{SAG_MEAN_UPDATE}"},
    {SAG_STEP: "pass", "slope = slope_i": "x -= step * mean\nslope = slope_i"},
)

SEEN_SAMPLES_EDIT = {  # an extra table column flags and counts the visited rows
    "(problem.n, problem.d)": "(problem.n + 1, problem.d + 1)",
    "for j in range(d):": "table[n, d] += 1 - table[i, d]\ntable[i, d] = 1\nfor j in range(d):",
    "step * mean[j]": "step * mean[j] * n / table[n, d]",
}
FILLED_TABLE_EDIT = {
    SAG_INITIAL_STATE: "np.zeros((problem.n, problem.d)), np.zeros(problem.d)\n"
    "for i in range(problem.n):\n    table[i] = grad_i(problem.data, i, x)\n"
    "mean += table.mean(axis=0)"
}
SCALAR_TABLE_EDIT = {" + data.lam * x[j]": "", "x[j] -= ": "x[j] -= step * data.lam * x[j] + "}
FILLED_SCALAR_TABLE_EDIT = {
    SAG_INITIAL_STATE: FILLED_TABLE_EDIT[SAG_INITIAL_STATE].replace(
        "i, x)", "i, x) - problem.lam * x"
    )
}
SEEN_SAMPLES_NOTE = "takes the mean over the samples seen so far"
FILLED_TABLE_NOTE = "fills the table at x0"
SCALAR_TABLE_NOTE = "keeps λx outside the table, which then needs only n scalars"
for name, edit, note in (
    ("seen_so_far", SEEN_SAMPLES_EDIT, SEEN_SAMPLES_NOTE),
    ("filled_table", FILLED_TABLE_EDIT, FILLED_TABLE_NOTE),
    ("scalar_table", SCALAR_TABLE_EDIT, SCALAR_TABLE_NOTE),
    (
        "scalars_seen_so_far",
        SCALAR_TABLE_EDIT | SEEN_SAMPLES_EDIT,
        f"{SEEN_SAMPLES_NOTE}, and {SCALAR_TABLE_NOTE}",
    ),
    (
        "filled_scalars",
        SCALAR_TABLE_EDIT | FILLED_SCALAR_TABLE_EDIT,
        f"{FILLED_TABLE_NOTE}, and {SCALAR_TABLE_NOTE}",
    ),
):
    sag.variant(name, edit, f"Yours is the variant of SAG that {note}.")

SAGA_STEP = "x[j] -= step * (change * data.A[i, j] + mean[j] + data.lam * x[j])"
SAGA_MEAN_UPDATE = "mean[j] += change / n * data.A[i, j]"

saga = make_exercise("saga", iter_saga_terms)
saga.cost("sums_table", TABLE_SUM_HINT, "n and d", make_cost_case, Measure.WORK_PER_INDEX)
add_epoch_mistakes(saga, {" + data.lam * x[j]": ""})
saga.mistake("climbs", ASCENT_HINT, {"x[j] -=": "x[j] +="})
saga.mistake(
    "mean_before_step",
    "The new gradient enters your step twice. Which mean makes the step unbiased, old or new?",
    {SAGA_MEAN_UPDATE: "pass", SAGA_STEP: f"{SAGA_MEAN_UPDATE}\n{SAGA_STEP}"},
)
saga.mistake(
    "sag_step",
    "This is SAG's step. What weight does SAGA give to the change in the newest gradient?",
    {"(change * data": "(change / n * data"},
    credit=Credit.NONE,
)
saga.mistake(
    "mean_not_kept",
    "Your mean does not keep up with the table. What must change when slopes[i] does?",
    {SAGA_MEAN_UPDATE: "pass"},
    {"change / n": "slope / n"},
)
saga.mistake(
    "no_mean",
    "One term of your step has the wrong size. It is a mean: over how many rows?",
    {"change / n": "change"},
    {"change / n": "change / d"},
    {"change / n": "change / len(indices)"},
)
saga.mistake(
    "table_not_kept",
    TABLE_NOT_UPDATED_HINT,
    {"slopes[i] = slope": "pass"},
    {"slopes[i] = slope": "slopes[i] = change"},
)
saga.mistake(
    "slope_after_step",
    "The slope you store is not the one that went into the mean. At which x is each taken?",
    {"slopes[i] = slope": "slopes[i] = slope_i(data, i, x)"},
    section="Pitfalls",
)
saga.mistake("table_reset", TABLE_RESET_HINT, {"yield x": "slopes[:], mean[:] = 0, 0\nyield x"})
saga.mistake("mean_rebound", MEAN_REBOUND_HINT, REBIND_MEAN_EDIT)
saga.mistake(
    "ridge_in_table",
    "This is SAGA with a table of whole gradients. Where does this exercise keep the ridge term?",
    {
        "np.zeros(problem.n),": "np.zeros((problem.n, problem.d)),",
        "change = slope - slopes[i]": "change = grad_i(data, i, x) - slopes[i]",
        SAGA_STEP: "x[j] -= step * (change[j] + mean[j])",
        SAGA_MEAN_UPDATE: "mean[j] += change[j] / n",
        "slopes[i] = slope": "slopes[i] += change",
    },
)
saga.variant("sum_for_mean", {"+ mean[j] +": "+ mean[j] / n +", "change / n *": "change *"})

SNAPSHOT_COPY = "snapshot = x.copy()"
KERNEL_CALL = "svrg_epoch(problem.data, x, snapshot, mu, step, indices)"
EPOCH_BODY = f"{SNAPSHOT_COPY}\n        mu = problem.grad(snapshot)\n        {KERNEL_CALL}"

svrg = make_exercise("svrg", iter_svrg_terms)
svrg.cost(
    "full_pass_each_step",
    "One step should cost O(d). How often does μ change?",
    "n and d",
    partial(make_cost_case, fills_table=False),
    Measure.WORK_PER_INDEX,
)
svrg.cost(
    "keeps_table",
    "SVRG keeps no table of gradients. What does it do instead?",
    "n and d",
    partial(make_cost_case, fills_table=False),
    Measure.MEMORY,
)
add_epoch_mistakes(svrg, {" + data.lam * (x[j] - snapshot[j])": ""})
svrg.mistake("climbs", ASCENT_HINT, {"x[j] -=": "x[j] +="})
svrg.mistake(
    "snapshot_period",
    "Your snapshot keeps a timetable of its own. When does the algorithm take one?",
    *(
        {
            "x = x0.copy()": "x, t = x0.copy(), 0",
            EPOCH_BODY: "for i in indices:\n"
            f"    if t % ({period}) == 0:\n"
            "        snapshot, mu = x.copy(), problem.grad(x)\n"
            "    svrg_epoch(problem.data, x, snapshot, mu, step, np.array([i]))\n"
            "    t += 1",
        }
        for period in ("problem.n", "2 * problem.n", "2 * len(indices)", "problem.d", "10")
    ),
)
svrg.mistake(
    "snapshot_never_refreshed",
    "After the first epoch, your snapshot stays behind. What keeps the variance falling?",
    {SNAPSHOT_COPY: "snapshot = x0.copy()"},
)
svrg.mistake(
    "snapshot_aliased",
    "Your correction is always zero. Is it there, and does the snapshot stay put as x moves?",
    {SNAPSHOT_COPY: "snapshot = x"},
    section="Pitfalls",
    credit=Credit.NONE,
)
svrg.mistake(
    "stale_mu",
    "The snapshot moves on, but something that belongs with it does not. Where is μ taken?",
    {"problem.grad(snapshot)": "problem.grad(x0)"},
)
svrg.mistake(
    "correction_sign",
    "On average your direction is not ∇f(x). Take its mean over i: which terms should cancel?",
    {"x) - slope_i": "x) + slope_i", "(x[j] - snapshot[j])": "(x[j] + snapshot[j])"},
    {"x) - slope_i": "x) + slope_i"},
    {"(change *": "(-change *", "(x[j] - snapshot[j])": "(snapshot[j] - x[j])"},
    {"(change *": "(-change *"},
    {"+ mu[j]": "- mu[j]"},
    {"x) - slope_i": "x) + slope_i", "- snapshot[j]) + mu": "+ snapshot[j]) - mu"},
    {" + mu[j]": ""},
)
svrg.mistake(
    "ridge_twice",
    "The ridge term is counted twice. Which of the three gradients hold it, and at which point?",
    {"(x[j] - snapshot[j])": "x[j]"},
)
svrg.mistake(
    "yields_snapshot_or_x0",
    "Your iterates come one epoch late, starting with x0. Which point do you yield, and when?",
    {"yield x": "yield snapshot"},
)
svrg.variant(
    "snapshot_without_copy",
    {SNAPSHOT_COPY: "snapshot = x", f"    {KERNEL_CALL}": f"    x = x.copy()\n{KERNEL_CALL}"},
)
