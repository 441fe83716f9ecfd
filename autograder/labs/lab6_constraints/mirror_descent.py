"""Entropic mirror descent on the simplex."""

from collections.abc import Iterator

import numpy as np
from numpy.random import Generator

from autograder.exercises import Case, Credit, Exercise, Probe, draws
from autograder.labs.shared.cases import make_long_run_case
from autograder.labs.shared.hints import ASCENT_HINT, IGNORED_STEP_HINT
from autograder.labs.shared.mistakes import DEFAULT_STEP
from labsolvers import Composite, LeastSquares, Simplex, Vector


def sample_simplex_point(rng: Generator, d: int) -> Vector:
    """Return a non-uniform point of size `d` in the interior of the simplex."""
    return rng.permutation(np.arange(1, d + 1)) / (d * (d + 1) / 2)


def make_cases(rng: Generator) -> Iterator[Case]:
    """Yield a case for each model, a long run, and cases in which exp overflows or underflows.

    No entry that underflows would recover later, so an answer may store either x or log x.
    """
    cases = []
    for title, smooth, _ in draws.problems(rng):
        problem, x0 = Composite(smooth, Simplex()), sample_simplex_point(rng, smooth.d)
        step = draws.sample_uniform(rng, 0.4 / smooth.L, 0.8 / smooth.L)
        cases.append(Case(title, problem, x0, step))
    problem, x0, step = cases[-1].arguments
    yield from [*cases, make_long_run_case(problem, x0, step / 1e3)]
    A = np.vstack([np.eye(3), np.ones(3)])  # the last target shifts the whole gradient
    for title, b in (
        ("exponents that would all overflow", [1.0, 0.0, 2.0, 9000.0]),
        ("exponents that would all underflow", [1.0, 0.0, 2.0, -9000.0]),
        ("exponents that lie thousands apart", [9000.0, -30000.0, 9001.0, 0.0]),
    ):
        large_gradient_problem = Composite(LeastSquares(A, np.array(b)), Simplex())
        yield Case(
            title, large_gradient_problem, np.array([0.5, 0.3, 0.2]), 0.8, steps=3, constructed=True
        )


def make_probes(rng: Generator) -> Iterator[Probe]:
    """Yield probes that introduce the step size, a non-uniform x0 and a second step in turn."""
    problem, x0, step = next(make_cases(rng)).arguments
    centre = np.full(problem.d, 1 / problem.d)
    for name, title, start, step_size, step_count in (
        ("first_step", "at one step of size 1 from the centre", centre, 1.0, 1),
        ("step_size", "once the step is not 1", centre, step, 1),
        ("uneven_start", "once the shares in x0 are not equal", x0, step, 1),
        ("second_step", "at the second step, so in what the first hands on", x0, step, 2),
    ):
        yield Probe(name, Case(title, problem, start, step_size, steps=step_count))


GRADIENT = "problem.smooth.grad(x)"
LOG_UPDATE = f"logs = logs - step * {GRADIENT}"
LOG_SHIFT = "logs = logs - logs.max()"
NORMALIZATION = "x = np.exp(logs) / np.exp(logs).sum()"
FACTORS = f"np.exp(-step * {GRADIENT})"

mirror_descent = Exercise("mirror_descent", make_cases, 16, "Mirror descent", ladder=make_probes)
mirror_descent.mistake("climbs", ASCENT_HINT, {"logs - step": "logs + step"})
mirror_descent.mistake(
    "ignores_step", IGNORED_STEP_HINT, {DEFAULT_STEP: "1 / problem.L"}, {DEFAULT_STEP: "1.0"}
)
mirror_descent.mistake(
    "stale_gradient",
    "You multiply by the same factors at every step. Where is the gradient taken?",
    {GRADIENT: "problem.smooth.grad(x0)"},
)
mirror_descent.mistake(
    "forgets_x",
    "Your new shares come from the gradient alone. What should the factors multiply?",
    {LOG_UPDATE: f"logs = -step * {GRADIENT}"},
)
mirror_descent.mistake(
    "restarts",
    "Each of your steps sets out from x0. Is what you build on brought up to date?",
    {LOG_UPDATE: f"logs = np.log(x0) - step * {GRADIENT}"},
)
mirror_descent.mistake(
    "no_logarithm",
    "You take a gradient step on x itself, and then exp. What is the step meant to be taken on?",
    {LOG_UPDATE: f"logs = x - step * {GRADIENT}"},
)
mirror_descent.mistake(
    "not_normalised",
    "Your shares do not add up to 1. By what should they be divided?",
    {NORMALIZATION: "x = np.exp(logs)"},
    {NORMALIZATION: f"x = x * {FACTORS}"},
    {NORMALIZATION: "x = np.exp(logs) / np.linalg.norm(np.exp(logs))"},
    {NORMALIZATION: f"x = x * {FACTORS} / {FACTORS}.sum()"},
)
mirror_descent.mistake(
    "clips_exponents",
    "You cut large exponents off, which changes their differences. What change would not?",
    *(
        {LOG_UPDATE: f"logs = logs - np.clip(step * {GRADIENT}, -{limit}, {limit})"}
        for limit in (50, 700)
    ),
    section="Pitfalls",
    credit=Credit.SAFEGUARD,
)
mirror_descent.variant("logs_afresh", {LOG_UPDATE: f"logs = np.log(x) - step * {GRADIENT}"})
mirror_descent.variant(
    "multiplies",
    {
        LOG_UPDATE: f"g = {GRADIENT}",
        LOG_SHIFT: "x = x * np.exp(-step * (g - g.min()))",
        NORMALIZATION: "x = x / x.sum()",
    },
)
