"""Gradient descent and Nesterov's accelerated gradient descent."""

from collections.abc import Iterator
from functools import partial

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
    MOMENTUM_WEIGHT,
    add_momentum_mistakes,
    add_step_from_x_mistake,
)
from autograder.labs.shared.probes import (
    STEP_SIZE,
    Terms,
    get_error_factors,
    get_step_probe_titles,
    iter_momentum_steps,
    make_step_terms,
    sample_probe_problem,
)
from labsolvers import LeastSquares, Vector
from labsolvers.checking.suite import NamedTerm


def make_cases(rng: Generator) -> list[Case]:
    """Return a case for each model, with a step size below 1/L, and a long run."""
    cases = [
        Case(
            title, problem, x0, draws.sample_uniform(rng, 0.4 / problem.L, 0.8 / problem.L), steps=8
        )
        for title, problem, x0 in draws.problems(rng)
    ]
    problem, x0, step = cases[-1].arguments
    return [*cases, make_long_run_case(problem, x0, step / 1e5)]


def iter_step_terms(problem: LeastSquares, x0: Vector, accelerated: bool) -> Iterator[Terms]:
    """Yield the terms of each step from `x0`.

    On least squares a step is linear in the momentum, so the momentum term includes its effect on
    ∇f.
    """
    for x, _, x_new in iter_momentum_steps(
        lambda y: y - STEP_SIZE * problem.grad(y), x0, accelerated
    ):
        gradient = -STEP_SIZE * problem.grad(x)
        momentum = NamedTerm("momentum", "the momentum", (x_new - x - gradient).round(14))
        yield make_step_terms(x, NamedTerm("gradient", "the gradient step", gradient), momentum)


def make_probes(rng: Generator, accelerated: bool) -> Iterator[Probe]:
    """Yield one probe for each of the first steps, with momentum if `accelerated` is true."""
    logistic, x0 = sample_probe_problem(rng)
    problem = LeastSquares(logistic.A, logistic.b, logistic.lam)
    steps = zip(
        get_step_probe_titles(accelerated).items(),
        iter_step_terms(problem, x0, accelerated),
        strict=False,
    )
    for step_count, ((name, title), terms) in enumerate(steps, start=1):
        yield Probe(
            name,
            Case(title, problem, x0, STEP_SIZE, steps=step_count),
            terms,
            get_error_factors(problem),
        )


gd = Exercise("gd", make_cases, 3, ladder=partial(make_probes, accelerated=False))
gd.mistake("climbs", ASCENT_HINT, {"x - step": "x + step"})
gd.mistake(
    "ignores_step",
    IGNORED_STEP_HINT,
    {DEFAULT_STEP: "1 / problem.L"},
    *({DEFAULT_STEP: step} for step in ("1.0", "0.1", "0.01")),
)
gd.mistake(
    "divides_by_step",
    "Your steps have the wrong length. Is step the constant L, or already 1/L?",
    {"step * problem.grad(x)": "problem.grad(x) / step"},
    {"step * problem.grad(x)": "step / problem.L * problem.grad(x)"},
)
gd.mistake(
    "stale_gradient",
    "Every one of your steps is the same. Where is the gradient taken?",
    {"problem.grad(x)": "problem.grad(x0)"},
)
gd.mistake(
    "restarts",
    RESTART_HINT,
    {"x = x - step": "x = x0 - step"},
    {"x - step * problem.grad(x)": "x0 - step * problem.grad(x0)"},
)
gd.mistake(
    "ridge_twice",
    "Your iterates are pulled towards 0 too hard. What does problem.grad already hold?",
    {"problem.grad(x)": "(problem.grad(x) + problem.lam * x)"},
)
gd.mistake(
    "normalised",
    "Your steps do not shorten as the gradient does. How would x ever settle?",
    {"problem.grad(x)": "problem.grad(x) / np.linalg.norm(problem.grad(x))"},
    credit=Credit.NONE,
)
gd.variant("in_place", {"x = x - step": "x -= step"})


agd = Exercise("agd", make_cases, 4, ladder=partial(make_probes, accelerated=True))
agd.mistake("climbs", ASCENT_HINT, {"y - step": "y + step"})
agd.mistake("ignores_step", IGNORED_STEP_HINT, {DEFAULT_STEP: "1 / problem.L"})
agd.mistake(
    "gradient_at_x",
    GRADIENT_AT_X_HINT,
    {"problem.grad(y)": "problem.grad(x)"},
)
add_step_from_x_mistake(agd)
agd.mistake(
    "no_momentum",
    "This is plain gradient descent. Does t advance, is the old x still old when you use it, "
    "and is y used at all?",
    {MOMENTUM_STATE_UPDATE: "x = x_new"},
    {"x_new = y - step * problem.grad(y)": "x[:] = y - step * problem.grad(y)\nx_new = x"},
    credit=Credit.NONE,
)
add_momentum_mistakes(agd)
agd.variant(
    "convex_combination",
    {f"x_new + {MOMENTUM_WEIGHT} * (x_new - x)": "((t_new + t - 1) * x_new + (1 - t) * x) / t_new"},
)
