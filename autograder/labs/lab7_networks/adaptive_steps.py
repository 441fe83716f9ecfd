"""Adagrad and Adam.

In the ordinary cases every initial gradient is far larger than ε, so an answer whose only mistake
is its ε passes them. The constructed cases then test ε alone.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np
from numpy.random import Generator

from autograder.exercises import Case, Credit, Exercise, Probe, TextEdit, draws
from autograder.labs.shared.hints import (
    ASCENT_HINT,
    COMPOUNDED_DECAY_HINT,
    DOUBLE_RIDGE_HINT,
    IGNORED_STEP_HINT,
    LAST_BATCH_DROPPED_HINT,
    POSITION_FOR_INDEX_HINT,
)
from autograder.labs.shared.mistakes import BATCH_STARTS
from autograder.labs.shared.probes import (
    BATCH_PROBES,
    BATCH_SIZE,
    ROW_COUNT,
    make_probe_epochs,
    make_term_group,
)
from labsolvers import (
    Indices,
    LeastSquares,
    LinearModel,
    Logistic,
    Network,
    Solver,
    Vector,
    solvers,
)

MIN_GRADIENT_MAGNITUDE = 2  # of each entry of the first gradient
TOLERANCE = 1e-6  # the ordinary cases then accept an ε of up to about this value


def sample_large_gradient_problem(
    rng: Generator, model: type[LeastSquares | Logistic], n: int, d: int, batch: Indices
) -> tuple[LinearModel, Vector]:
    """Return an `n` × `d` problem of type `model`, and a starting point.

    No entry of the gradient of `batch` there has a magnitude below `MIN_GRADIENT_MAGNITUDE`.
    """
    while True:
        A = (40 * draws.sample_design_matrix(rng, n, d)).round()
        b = rng.permutation(np.resize([-1.0, 1.0], n))
        problem = model(A, b, draws.sample_uniform(rng, 20, 40))
        x0 = draws.sample_vector(rng, d, 1 / 32)
        if np.abs(problem.subset(batch).grad(x0)).min() >= MIN_GRADIENT_MAGNITUDE:
            return problem, x0


def make_cases(rng: Generator) -> Iterator[Case]:
    """Yield cases with various batch sizes, then constructed cases for ε and for a network."""
    for title, model, n, d, epoch_lengths, batch_size in (
        ("least squares", LeastSquares, 19, 4, [31, 24, 17, 9], 7),
        ("logistic regression", Logistic, 23, 5, [13, 6, 10, 5], 4),
        ("batches that divide the epoch", LeastSquares, 12, 3, [12] * 4, 4),
        ("a single short batch", Logistic, 17, 3, [9] * 4, 16),
    ):
        epochs = [rng.integers(n, size=length) for length in epoch_lengths]
        problem, x0 = sample_large_gradient_problem(rng, model, n, d, epochs[0][:batch_size])
        yield Case(title, problem, x0, draws.sample_uniform(rng, 0.004, 0.008), epochs, batch_size)

    A = draws.sample_design_matrix(rng, 9, 3)
    b = draws.sample_vector(rng, 9)
    x0 = draws.sample_vector(rng, 3)
    solver_arguments = 0.2, draws.sample_epochs(rng, 9, 8), 3
    zero_feature_problem = LeastSquares(A * [20, 0, 20], b)
    yield Case(
        "a feature that is always 0", zero_feature_problem, x0, *solver_arguments, constructed=True
    )
    tiny_gradient_problem = LeastSquares(A / 1e4, b / 1e4)
    yield Case(
        "gradients as small as ε", tiny_gradient_problem, x0, *solver_arguments, constructed=True
    )
    network = Network(A, np.resize([0.0, 1.0], 9), 0.1, hidden=2)
    title = "a network, which is no linear model"
    yield Case(
        title, network, draws.sample_vector(rng, network.d), *solver_arguments, constructed=True
    )


def make_probes(rng: Generator, solver: Solver) -> Iterator[Probe]:
    """Yield probes for the first batches, with expected steps from the reference `solver`.

    A step is a quotient and not a sum of terms, so only the whole step is a named term.
    """
    batch_size, step = BATCH_SIZE, 0.005
    (_, [first_batch]), *_ = BATCH_PROBES.values()
    problem, x0 = sample_large_gradient_problem(rng, Logistic, ROW_COUNT, 6, np.array(first_batch))
    for name, (title, epoch_indices) in BATCH_PROBES.items():
        batches = [
            indices[k : k + batch_size]
            for indices in epoch_indices
            for k in range(0, len(indices), batch_size)
        ]
        *_, x_before, x_after = x0, *solver(problem, x0, step, batches, batch_size)
        terms = [make_term_group("step", "the whole step", x_after - x_before)]
        epochs = make_probe_epochs(epoch_indices)
        case = Case(title, problem, x0, step, epochs, batch_size, steps=len(epoch_indices))
        yield Probe(name, case, terms, {"2": 2.0, "step": step})


EPOCH_LOOP = "for indices in index_arrays(epochs, problem.n):"
BATCH_SLICE = "indices[start : start + batch_size]"
BATCH_LOOP = f"start in {BATCH_STARTS}"


def insert_after_epoch(line: str) -> TextEdit:
    """Return an edit that runs `line` after each epoch."""
    return {"yield x": f"yield x\n{line}"}


def add_adaptive_step_edits(exercise: Exercise, v: str) -> None:
    """Add to `exercise` the mistakes and variants in the batches, the second moment and ε.

    `v` is the name of the variable under the square root in its model answer.
    """
    divisor = f"(np.sqrt({v}) + 1e-8)"
    exercise.mistake("climbs", ASCENT_HINT, {"x - step": "x + step"})
    exercise.mistake("ignores_step", IGNORED_STEP_HINT, {" if step is None else step": ""})
    exercise.mistake("ridge_twice", DOUBLE_RIDGE_HINT, {".grad(x)": ".grad(x) + problem.lam * x"})
    exercise.mistake(
        "full_gradient",
        "Each of your steps reads all the data. Which rows should it read?",
        {f".subset({BATCH_SLICE})": ""},
    )
    exercise.mistake(
        "position_for_index",
        POSITION_FOR_INDEX_HINT,
        {BATCH_SLICE: "np.arange(len(indices))[start : start + batch_size] % problem.n"},
        {
            BATCH_SLICE: "slice(start, start + batch_size)",
            BATCH_STARTS: "range(0, problem.n, batch_size)",
        },
    )
    exercise.mistake(
        "one_step_an_epoch",
        "You take one step for each array of indices. How many batches does it hold?",
        {BATCH_STARTS: "[0]"},
        {BATCH_STARTS: "[0]", BATCH_SLICE: "indices"},
    )
    exercise.mistake(
        "last_batch_dropped",
        LAST_BATCH_DROPPED_HINT,
        {BATCH_STARTS: "range(0, len(indices) - batch_size + 1, batch_size)"},
        {BATCH_STARTS: "range(0, len(indices) - batch_size, batch_size)"},
    )
    exercise.mistake(
        "even_batches",
        "Your batches share out the epoch evenly. How long should all but the last be?",
        {
            BATCH_LOOP: "batch in np.array_split(indices, -(-len(indices) // batch_size))",
            BATCH_SLICE: "batch",
        },
        {
            BATCH_LOOP: "batch in np.array_split(indices, len(indices) // batch_size or 1)",
            BATCH_SLICE: "batch",
        },
    )
    exercise.mistake(
        "batch_weight",
        "Your short batch has another weight than the others. Is its gradient already a mean?",
        {".grad(x)": f".grad(x) * len({BATCH_SLICE})"},
        {".grad(x)": f".grad(x) / len({BATCH_SLICE})"},
    )
    exercise.mistake(
        "yields_each_batch",
        "You yield after every batch. How often should x be handed over?",
        {"yield x": "    yield x"},
    )
    exercise.mistake(
        "one_step_for_all",
        "All your coordinates share one divisor. How many numbers should v hold?",
        {"g**2": "(g @ g)"},
        {"g**2": "np.mean(g**2)"},
        {f"np.sqrt({v})": f"np.linalg.norm({v})"},
    )
    exercise.mistake(
        "no_root",
        "If f is multiplied by 100, your steps change. What units should the divisor have?",
        {f"np.sqrt({v})": v},
        {"g**2": "np.abs(g)"},
    )
    for name, hint, wrong_divisors in (
        (
            "no_epsilon",
            "What does your step come to in a coordinate whose gradient has always been 0?",
            [f"np.sqrt({v})", f"np.sqrt({v}) + 1e-8"],
        ),
        (
            "epsilon_in_root",
            "Your ε damps gradients that are far larger than ε. Is it inside the root, or outside?",
            [f"np.sqrt({v} + 1e-{power})" for power in (8, 6)],
        ),
        (
            "epsilon_size",
            "Your steps are wrong only where the gradient is tiny. How large is your ε?",
            [f"(np.sqrt({v}) + 1e-{power})" for power in (6, 7, 9, 10)],
        ),
    ):
        exercise.mistake(
            name,
            hint,
            *({divisor: wrong_divisor} for wrong_divisor in wrong_divisors),
            credit=Credit.SAFEGUARD,
        )
    exercise.variant(
        "split",
        {
            BATCH_LOOP: "batch in np.split(indices, range(batch_size, len(indices), batch_size))",
            BATCH_SLICE: "batch",
        },
    )
    exercise.variant("in_place", {"x = x - step": "x -= step"})


V_UPDATE = "v = v + g**2"

adagrad = Exercise(
    "adagrad",
    make_cases,
    18,
    "Adagrad",
    tolerance=TOLERANCE,
    ladder=partial(make_probes, solver=solvers.adagrad),
)
add_adaptive_step_edits(adagrad, "v")
adagrad.mistake(
    "no_memory",
    "Your steps never shrink. What should v still hold from the earlier batches?",
    {V_UPDATE: "v = g**2"},
)
adagrad.mistake(
    "v_restarts",
    "Your steps grow back at each new epoch. How long should v last?",
    insert_after_epoch("v = 0 * v"),
)
adagrad.mistake(
    "v_averaged",
    "Your v is an average of the squares, so your steps stay long. What is it in Adagrad?",
    {V_UPDATE: "v = 0.9 * v + 0.1 * g**2"},
    {V_UPDATE: "v = 0.99 * v + 0.01 * g**2"},
    {V_UPDATE: "v = 0.999 * v + 0.001 * g**2"},
    credit=Credit.NONE,
)
adagrad.mistake(
    "v_after_step",
    "Your first step is huge. Which gradients should v hold by the time that you divide?",
    {V_UPDATE: "pass", "+ 1e-8)": f"+ 1e-8)\n{V_UPDATE}"},
)
adagrad.mistake(
    "root_kept",
    "Your v goes wrong at the second batch. Does it hold the sum, or the root of the sum?",
    {V_UPDATE: "v = np.sqrt(v + g**2)", "(np.sqrt(v) +": "(v +"},
)
adagrad.mistake(
    "v_starts_above_zero",
    "Your very first step is too short. What should v be before it?",
    {"np.zeros(len(x0))": "np.ones(len(x0))"},
)
adagrad.mistake(
    "decay_compounds",
    COMPOUNDED_DECAY_HINT,
    {"x = x - step * g /": "step = step /", "+ 1e-8)": "+ 1e-8)\nx = x - step * g"},
)

BIAS_CORRECTION = "m_hat, v_hat = m / (1 - beta1**t), v / (1 - beta2**t)"
X_UPDATE = "x = x - step * m_hat / (np.sqrt(v_hat) + 1e-8)"

adam = Exercise(
    "adam",
    make_cases,
    18,
    "Adam",
    tolerance=TOLERANCE,
    ladder=partial(make_probes, solver=solvers.adam),
)
add_adaptive_step_edits(adam, "v_hat")
adam.mistake(
    "no_correction",
    "Your first step has the wrong length. Both averages start at 0: what makes up for that?",
    {BIAS_CORRECTION: "m_hat, v_hat = m, v"},
    {"m / (1 - beta1**t)": "m"},
    {"v / (1 - beta2**t)": "v"},
)
adam.mistake(
    "correction_kept",
    "Each of your corrections builds on the last. Should the next batch start from m̂, or from m?",
    {X_UPDATE: f"{X_UPDATE}\nm, v = m_hat, v_hat"},
)
adam.mistake(
    "correction_constant",
    "Your correction never fades. What do the weights of an average add up to after t steps?",
    {"beta1**t": "beta1", "beta2**t": "beta2"},
    {"(1 - beta1**t)": "(1 - beta1) ** t", "(1 - beta2**t)": "(1 - beta2) ** t"},
)
adam.mistake(
    "t_counts_epochs",
    "Your correction stays the same all through an epoch. What does t count?",
    {
        "t += 1": "pass",
        EPOCH_LOOP: "for t, indices in enumerate(index_arrays(epochs, problem.n), 1):",
    },
)
adam.mistake(
    "t_counts_samples",
    "Your correction fades too fast. How many gradients has m taken in after one batch?",
    {"t += 1": f"t += len({BATCH_SLICE})"},
    {"t += 1": "t += batch_size"},
)
adam.mistake(
    "t_restarts",
    "Your correction starts afresh at each epoch, though the averages run on. What does t count?",
    insert_after_epoch("t = 0"),
    section="Pitfalls",
)
adam.mistake(
    "t_off_by_one",
    "Your count is off by one. What should t be in the very first correction?",
    {"beta1**t": "beta1 ** (t + 1)", "beta2**t": "beta2 ** (t + 1)"},
)
adam.mistake(
    "averages_restart",
    "Your first epoch is right, and the second is not. How long should m and v last?",
    insert_after_epoch("m, v = 0 * m, 0 * v"),
    insert_after_epoch("m, v, t = 0 * m, 0 * v, 0"),
)
adam.mistake(
    "wrong_betas",
    "Check β₁ and β₂, and where each is used. Which average should have the longer memory?",
    {"0.9, 0.999": "0.999, 0.9"},
    {"0.9, 0.999": "0.9, 0.99"},
    {"0.9, 0.999": "0.9, 0.9"},
    {"beta2**t": "beta1**t"},
    {"(1 - beta2) *": "(1 - beta1) *"},
)
adam.mistake(
    "average_weights",
    "In an average, how much weight should the old value have, and how much the new?",
    {"(1 - beta1) * g": "g"},
    {"(1 - beta2) * g": "g"},
    {"(1 - beta2) * g": "0.01 * g"},
    {"(1 - beta1) * g": "g", "(1 - beta2) * g": "g"},
    {"beta1 * m + (1 - beta1) * g": "(1 - beta1) * m + beta1 * g"},
)
adam.mistake(
    "no_momentum",
    "Your step follows the latest gradient alone. What is m for?",
    {"step * m_hat": "step * g"},
)
adam.mistake(
    "epsilon_before_correction",
    "Your ε counts for too much in the first steps. Is it added to the root of v, or of v̂?",
    {"(np.sqrt(v_hat) + 1e-8)": "(np.sqrt(v) + 1e-8) * np.sqrt(1 - beta2**t)"},
    credit=Credit.SAFEGUARD,
)
adam.variant("increments", {"m = beta1 * m + (1 - beta1) * g": "m += (1 - beta1) * (g - m)"})
