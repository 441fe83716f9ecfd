"""The Frank–Wolfe method."""

from collections.abc import Iterator

from numpy.random import Generator

from autograder.exercises import Case, Credit, Exercise, Probe, draws
from autograder.labs.shared.cases import make_long_run_case
from labsolvers import Box, Composite, L1Ball


def make_cases(rng: Generator) -> Iterator[Case]:
    """Yield each model in a box and in an ℓ₁ ball, and a long run.

    Each set contains the unconstrained minimiser, so that no run converges to a vertex.
    """
    cases = []
    for title, smooth, x0 in draws.problems(rng):
        box = Box(-rng.uniform(2, 3, smooth.d).round(2), rng.uniform(2, 3, smooth.d).round(2))
        cases.append(Case(f"{title} in a box", Composite(smooth, box), x0, steps=8))
        ball_problem = Composite(smooth, L1Ball(draws.sample_uniform(rng, 7, 9)))
        cases.append(Case(f"{title} in an ℓ₁ ball", ball_problem, x0 / 2, steps=8))
    ball_problem, halved_x0 = cases[-1].arguments
    yield from [*cases, make_long_run_case(ball_problem, 2 * halved_x0)]


def make_probes(rng: Generator) -> Iterator[Probe]:
    """Yield one probe for each of the first three steps."""
    problem, x0 = next(make_cases(rng)).arguments
    titles = {
        "first_step": "at the first step, which should land on s",
        "second_step": "at the second step, the first that goes only part of the way",
        "third_step": "at the third step",
    }
    for step_count, (name, title) in enumerate(titles.items(), start=1):
        yield Probe(name, Case(title, problem, x0, steps=step_count))


GRADIENT = "problem.smooth.grad(x)"
VERTEX = f"problem.term.linear_minimiser({GRADIENT})"
STEP_SCHEDULE = "2 / (k + 2)"
CONVEX_COMBINATION = f"x + {STEP_SCHEDULE} * (s - x)"

frank_wolfe = Exercise("frank_wolfe", make_cases, 16, "Frank–Wolfe", ladder=make_probes)
frank_wolfe.mistake(
    "worst_corner",
    "You head for the worst point of the set. Does linear_minimiser need the sign turned?",
    {GRADIENT: f"-{GRADIENT}"},
)
frank_wolfe.mistake(
    "stays_at_first_corner",
    "After the first step, x stays put. Where is the gradient taken, and is the fraction above 0?",
    {GRADIENT: "problem.smooth.grad(x0)"},
    {STEP_SCHEDULE: "2 // (k + 2)"},
)
frank_wolfe.mistake(
    "corner_of_x",
    "Your s does not depend on f. Which linear function should it minimise?",
    {GRADIENT: "x"},
)
frank_wolfe.mistake(
    "own_corner",
    "Your s is a corner of the simplex, whatever the set. Who knows this set's corners?",
    {VERTEX: f"np.eye(len(x))[np.argmin({GRADIENT})]"},
    credit=Credit.NONE,
)
frank_wolfe.mistake(
    "counts_from_one",
    "Your fractions are out by one step. How far should the very first step go?",
    {STEP_SCHEDULE: "2 / (k + 3)"},
    {STEP_SCHEDULE: "2 / (k + 1)"},
)
frank_wolfe.mistake(
    "other_fraction",
    "You go the wrong part of the way. The fractions should be 1, 0.667, 0.5: print yours.",
    *({STEP_SCHEDULE: schedule} for schedule in ("1 / (k + 1)", "1 / (k + 2)", "1 / problem.L")),
)
frank_wolfe.mistake(
    "jumps_to_corner",
    "Every one of your iterates is a corner. Does the fraction of the way ever shrink?",
    {"k += 1": "pass"},
)
frank_wolfe.mistake(
    "corner_as_direction",
    "Your iterates can leave the set. Is s a direction, or a point to head for?",
    {"(s - x)": "s"},
)
frank_wolfe.mistake(
    "moves_away",
    "You move away from s. Which vector leads from x to s?",
    {"(s - x)": "(x - s)"},
)
frank_wolfe.mistake(
    "shares_swapped",
    "Your later steps go nearly all the way to s. Which of x and s should count more by then?",
    {CONVEX_COMBINATION: f"s + {STEP_SCHEDULE} * (x - s)"},
)
frank_wolfe.variant("blend", {CONVEX_COMBINATION: "(k * x + 2 * s) / (k + 2)"})
