"""Armijo's backtracking line search.

The cases are constructed parabolas, because random problems rarely expose a wrong acceptance test.
"""

from collections.abc import Iterator

import numpy as np
from numpy.random import Generator

from autograder.exercises import Case, Credit, Exercise, Probe, draws
from labsolvers.checking.stubs import LossOf, Quadratic


def make_parabola_case(
    rng: Generator, title: str, trial: int, shrink: float, c: float, step_ratio: float
) -> Case:
    """Return a case whose first accepted step is trial number `trial`, counted from 1.

    That step is `step_ratio` times the largest one that satisfies Armijo's condition with `c`. Each
    trial multiplies the step by `shrink`.
    """
    x, p = draws.sample_vector(rng, 3), draws.sample_vector(rng, 3)
    step = draws.sample_uniform(rng, 0.6, 0.9)
    # |slope| is large for an odd trial and small otherwise, to tell it from 1 and from ‖p‖².
    slope = -draws.sample_uniform(rng, 0.2, 0.4) * (8 if trial % 2 else 1)
    max_accepted_step = step * shrink ** (trial - 1) / step_ratio
    curvature = 2 * (c - 1) * slope / max_accepted_step / (p @ p)
    f = Quadratic(curvature * np.eye(3), slope * p / (p @ p) - curvature * x)
    return Case(title, LossOf(f), x, p, slope, step, shrink, c, constructed=trial >= 50)


def make_cases(rng: Generator) -> Iterator[Case]:
    """Yield cases at the boundary of Armijo's condition and at the limit of 50 trials."""

    def sample_shrink() -> float:
        return draws.sample_uniform(rng, 0.85, 0.9)

    # With shrink near 1, the returned step locates the boundary of the condition precisely.
    # These need under ten trials, so that a wrong trial limit fails only the constructed cases.
    for trial in 2 * rng.integers(2, 5, 3) + [0, 1, 1]:
        c = draws.sample_uniform(rng, 0.25, 0.45)
        yield make_parabola_case(rng, "several trials", trial, sample_shrink(), c, 0.95)
    yield make_parabola_case(rng, "a good first step", 1, 0.5, 1e-4, 0.3)
    yield make_parabola_case(rng, "a step that only just passes", 2, 0.5, 0.1, 0.999)
    yield make_parabola_case(rng, "a step that only just fails", 4, 0.3, 0.6, 0.3003)
    yield make_parabola_case(rng, "only the last trial is good", 50, sample_shrink(), 0.2, 0.95)
    for trial in 51, 60:
        yield make_parabola_case(rng, "no trial is good", trial, sample_shrink(), 0.2, 0.95)
    # Powers of two, so that the tie is exact however the test is arranged.
    f, x = LossOf(Quadratic(np.eye(2), np.zeros(2))), rng.integers(1, 9, 2).astype(float)
    yield Case("the test holds with equality", f, x, -x, -x @ x, 4.0, 0.5, 0.5, constructed=True)
    title, problem, x = list(draws.problems(rng))[1]
    g = problem.grad(x)
    p, step = (-5 * g).round(3), draws.sample_uniform(rng, 1.5, 2.5)
    yield Case(title, LossOf(problem), x, p, g @ p, step, 0.6, 0.3)


def make_probes(rng: Generator) -> Iterator[Probe]:
    """Yield probes for the first trials, and then for the boundary of the condition."""
    for name, title, trial, step_ratio in (
        ("first_trial", "when the first trial passes the test by far", 1, 0.01),
        ("second_trial", "when the first trial fails by far, and the second is good", 2, 0.2),
        ("third_trial", "when two trials fail by far, and the third is good", 3, 0.2),
        ("bound_too_strict", "at the test's bound: a first trial only just passes it", 1, 0.99),
        ("bound_too_loose", "at the test's bound: a first trial only just fails it", 2, 0.0101),
        ("later_bound", "at the test's bound, once the step has shrunk", 2, 0.99),
        ("later_bound", "at the test's bound, once the step has shrunk", 3, 0.0101),
    ):
        yield Probe(name, make_parabola_case(rng, title, trial, 0.01, 0.3, step_ratio))


ARMIJO_CONDITION = "f(x + step * p) <= start + c * step * slope"
REQUIRED_DECREASE = "c * step * slope"
SHRINK_STEP = "step *= shrink"

armijo = Exercise("armijo", make_cases, 8, "Armijo's rule", ladder=make_probes)
armijo.mistake(
    "slope_sign",
    "Your test lets f rise. What sign does slope have along a direction of descent?",
    {f"+ {REQUIRED_DECREASE}": f"- {REQUIRED_DECREASE}"},
    section="Pitfalls",
)
armijo.mistake(
    "norm_for_slope",
    "Your test uses the length of p. For which direction alone does that give the slope?",
    {f"+ {REQUIRED_DECREASE}": "+ c * step * (p @ p)"},
    {f"+ {REQUIRED_DECREASE}": "- c * step * (p @ p)"},
    section="Pitfalls",
)
armijo.mistake(
    "slope_squared",
    "The decrease you ask for is not in proportion to the slope. What does slope already hold?",
    {f"+ {REQUIRED_DECREASE}": f"- {REQUIRED_DECREASE}**2"},
    {f"+ {REQUIRED_DECREASE}": f"+ {REQUIRED_DECREASE}**2"},
)
armijo.mistake(
    "any_decrease",
    "You accept almost any decrease. How much should a step gain, and where does c come in?",
    {f" + {REQUIRED_DECREASE}": ""},
    {f"<= start + {REQUIRED_DECREASE}": "< start"},
)
armijo.mistake(
    "short_steps_never_pass",
    "Shorter steps do not help you. Does the step shrink, and do both sides of the test follow it?",
    {SHRINK_STEP: "pass"},
    {REQUIRED_DECREASE: "c * slope"},
    {"start = f(x)": "start, first = f(x), step", REQUIRED_DECREASE: "c * first * slope"},
    credit=Credit.NONE,
)
armijo.mistake(
    "test_reversed",
    "You keep the steps that you should reject. What does it mean when the inequality holds?",
    {"<= start": "> start"},
    credit=Credit.NONE,
)
armijo.mistake(
    "strict_test",
    "A step that gains exactly what is asked is turned down. Should it be?",
    {"<= start": "< start"},
    credit=Credit.SAFEGUARD,
)
armijo.mistake(
    "shrinks_once",
    "You shrink the step once at most. What if that is still too long?",
    {"range(50)": "range(1)", "return 0.0": "return step"},
    {"range(50)": "range(2)"},
    credit=Credit.NONE,
)
armijo.mistake(
    "shrinks_twice",
    "You skip some trials. How often does the step shrink after one rejection?",
    {SHRINK_STEP: f"{SHRINK_STEP} * shrink"},
    {"for _ in": "for k in", SHRINK_STEP: f"{SHRINK_STEP} ** (k + 1)"},
)
armijo.mistake(
    "returns_next_trial",
    "The step you return is shorter than the one that passed. When do you shrink it?",
    {"return step": "return step * shrink"},
)
armijo.mistake(
    "returns_rejected",
    "The step you return is longer than the one that passed. Did it pass the test itself?",
    {"return step": "return step / shrink"},
    {"for _ in": "for k in", "return step": "return step / shrink if k else step"},
    section="Pitfalls",
)
armijo.mistake(
    "skips_first_trial",
    "You never try the step that you are given. What is the first trial?",
    {"start = f(x)": f"start = f(x)\n{SHRINK_STEP}"},
    {"start = f(x)": f"start = f(x)\n{SHRINK_STEP}", "range(50)": "range(49)"},
)
armijo.mistake(
    "no_bound",
    "Your search goes on past the last trial that is allowed. When should it give up?",
    {"range(50)": "range(10_000)"},
    {"range(50)": "range(51)"},
    credit=Credit.SAFEGUARD,
)
armijo.mistake(
    "no_zero",
    "When every trial fails, you still return a step. What should the caller get?",
    {"return 0.0": "return step"},
    {"return 0.0": "return step / shrink"},
    credit=Credit.SAFEGUARD,
)
armijo.mistake(
    "too_few_trials",
    "You give up too soon. Count the steps that you really test.",
    {"range(50)": "range(49)"},
    credit=Credit.SAFEGUARD,
)
armijo.mistake(
    "ignores_settings",
    "One of step and shrink has no effect on your search. Is a number written in its place?",
    {SHRINK_STEP: "step *= 0.5"},
    {"start = f(x)": "start, step = f(x), 1.0"},
)
armijo.variant("f_each_time", {ARMIJO_CONDITION: "f(x) - f(x + step * p) >= -c * step * slope"})
