"""Proximal gradient descent without momentum (ISTA) and with it (FISTA)."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from numpy.random import Generator

from autograder.exercises import Case, Credit, Exercise, Probe, draws
from autograder.labs.shared.cases import make_long_run_case
from autograder.labs.shared.hints import (
    ASCENT_HINT,
    GRADIENT_AT_X_HINT,
    IGNORED_STEP_HINT,
    RESTART_HINT,
)
from autograder.labs.shared.mistakes import (
    DEFAULT_STEP,
    MOMENTUM_STATE_UPDATE,
    add_momentum_mistakes,
    add_step_from_x_mistake,
)
from autograder.labs.shared.probes import (
    FEATURE_COUNT,
    ROW_COUNT,
    STEP_SIZE,
    Terms,
    get_step_probe_titles,
    iter_momentum_steps,
    make_term_group,
)
from labsolvers import L1, Box, Composite, LeastSquares, Vector
from labsolvers.checking.suite import NamedTerm


def make_cases(rng: Generator) -> Iterator[Case]:
    """Yield cases with an L1 penalty and with a box, so that an answer must call `problem.prox`."""
    (_, least_squares, x0), (_, logistic, logistic_x0) = draws.problems(rng)
    lasso = Composite(least_squares, L1(draws.sample_uniform(rng, 0.4, 0.6)))
    step = draws.sample_uniform(rng, 0.4 / lasso.L, 0.8 / lasso.L)
    x0[0] = 0
    yield Case("least squares with an L1 term", lasso, x0, step, steps=8)

    bounds = np.resize([0.05, 9.0], logistic.d)  # the wide bounds prevent immediate convergence
    box_problem = Composite(logistic, Box(-bounds, bounds))
    feasible_x0 = box_problem.prox(logistic_x0, 1)
    box_step = draws.sample_uniform(rng, 0.4 / box_problem.L, 0.8 / box_problem.L)
    yield Case(
        "logistic regression, whose term is a Box", box_problem, feasible_x0, box_step, steps=8
    )
    yield make_long_run_case(lasso, x0, step / 1e5)


def iter_step_terms(problem: Composite, x0: Vector, accelerated: bool) -> Iterator[Terms]:
    """Yield the terms of each step from `x0`. The momentum term includes its effect on ∇f."""

    def take_gradient_step(y: Vector) -> Vector:
        return y - STEP_SIZE * problem.smooth.grad(y)

    steps = iter_momentum_steps(
        lambda y: problem.prox(take_gradient_step(y), STEP_SIZE), x0, accelerated
    )
    for x, y, x_new in steps:
        v, gradient = take_gradient_step(y), -STEP_SIZE * problem.smooth.grad(x)
        yield [
            make_term_group("step", "the whole step", x_new - x),
            NamedTerm("gradient", "the gradient step", gradient),
            NamedTerm("prox", "the move that the prox makes", x_new - v),
            NamedTerm("momentum", "the momentum", (v - x - gradient).round(13)),
        ]


def make_probes(rng: Generator, accelerated: bool) -> Iterator[Probe]:
    """Yield one probe for each of the first steps, with momentum if `accelerated` is true.

    No entry approaches 0, so the prox is a translation and a step is linear in its terms.
    """
    smooth = LeastSquares(
        draws.sample_design_matrix(rng, ROW_COUNT, FEATURE_COUNT) / 4,
        draws.sample_vector(rng, ROW_COUNT),
        0.3,
    )
    problem, x0 = Composite(smooth, L1(0.37)), draws.sample_vector(rng, FEATURE_COUNT, 8)
    titles = get_step_probe_titles(accelerated)
    factors = {"2": 2.0, "n": float(ROW_COUNT), "step": STEP_SIZE}
    steps = zip(titles.items(), iter_step_terms(problem, x0, accelerated), strict=False)
    for step_count, ((name, title), terms) in enumerate(steps, start=1):
        yield Probe(name, Case(title, problem, x0, STEP_SIZE, steps=step_count), terms, factors)


def make_exercise(name: str, point: str, accelerated: bool) -> Exercise:
    """Return the exercise `name`, with the mistakes of a step from the variable `point`."""
    make_method_probes = partial(make_probes, accelerated=accelerated)
    exercise = Exercise(name, make_cases, 15, name.upper(), ladder=make_method_probes)
    gradient = f"problem.smooth.grad({point})"
    v = f"{point} - step * {gradient}"
    proximal_step = f"problem.prox({v}, step)"
    exercise.mistake("climbs", ASCENT_HINT, {f"{point} - step": f"{point} + step"})
    exercise.mistake("ignores_step", IGNORED_STEP_HINT, {DEFAULT_STEP: "1 / problem.L"})
    exercise.mistake(
        "no_prox",
        "Your iterates take no notice of the term g. What follows the gradient step?",
        {proximal_step: v},
        credit=Credit.NONE,
    )
    exercise.mistake(
        "prox_step",
        "Your prox pulls with the wrong strength. Of which multiple of g should it be the prox?",
        *({", step)": f", {prox_step})"} for prox_step in ("1.0", "1 / step", "1 / problem.L")),
        section="Pitfalls",
    )
    exercise.mistake(
        "weight_twice",
        "You bring in the term's weight yourself. What does problem.prox already know?",
        {", step)": ", step * problem.term.weight)"},
        {", step)": ", problem.term.weight)"},
    )
    exercise.mistake(
        "prox_first",
        "Your gradient step undoes the zeros that the prox has made. Which comes last?",
        {proximal_step: f"problem.prox({point}, step) - step * {gradient}"},
        {proximal_step: f"(p := problem.prox({point}, step)) - step * problem.smooth.grad(p)"},
    )
    exercise.mistake(
        "prox_of_gradient",
        "You give the prox a gradient, or a move. On what does it act?",
        {proximal_step: f"{point} - step * problem.prox({gradient}, step)"},
        {proximal_step: f"{point} - problem.prox(step * {gradient}, step)"},
    )
    exercise.mistake(
        "term_twice",
        "The term pulls on x twice in each of your steps. Whose gradient does the method take?",
        {gradient: f"problem.subgradient({point})"},
        section="Pitfalls",
    )
    exercise.mistake(
        "gradient_step",
        "Your gradient step has the wrong length. What multiplies the gradient?",
        {f"step * {gradient}": gradient},
        {f"step * {gradient}": f"{gradient} / step"},
        {f"step * {gradient}": f"{gradient} / problem.L"},
    )
    exercise.variant("terms_own_prox", {"problem.prox": "problem.term.prox"})
    return exercise


ista = make_exercise("ista", "x", accelerated=False)
ista.mistake(
    "stale_gradient",
    "Your gradient is the same at every step. Where is it taken?",
    {"grad(x)": "grad(x0)"},
)
ista.mistake(
    "restarts",
    RESTART_HINT,
    {"x - step": "x0 - step"},
    {"x - step": "x0 - step", "grad(x)": "grad(x0)"},
)

fista = make_exercise("fista", "y", accelerated=True)
fista.mistake("gradient_at_x", GRADIENT_AT_X_HINT, {"grad(y)": "grad(x)"})
fista.mistake(
    "no_momentum",
    "This is ISTA. Does t advance, is the old x still old when you use it, and is y used at all?",
    {MOMENTUM_STATE_UPDATE: "x = x_new"},
    credit=Credit.NONE,
)
fista.mistake(
    "momentum_before_prox",
    "Your y is made from a point that has not been through the prox. Which one is x⁺?",
    {
        "problem.prox(y": "(y",
        ", step)": ")",
        MOMENTUM_STATE_UPDATE: "x, t = problem.prox(x_new, step), t_new",
    },
)
add_step_from_x_mistake(fista)
add_momentum_mistakes(fista)
