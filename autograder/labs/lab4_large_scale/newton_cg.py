"""The Newton-CG method: Newton's equation solved inexactly by conjugate gradients."""

from collections.abc import Iterator

import numpy as np
from numpy.random import Generator

from autograder.exercises import Case, Credit, Exercise, Probe, draws
from autograder.labs.lab4_large_scale.subsampled import (
    BATCH_SEARCH_CALL,
    FULL_GRADIENT_HINT,
    FULL_HESSIAN_HINT,
    SEARCH_LOSS_HINT,
    SWAPPED_SAMPLES_HINT,
)
from autograder.labs.shared.cases import SMALL_STEP_SEARCH
from autograder.labs.shared.hints import ASCENT_DIRECTION_HINT
from autograder.labs.shared.mistakes import add_line_search_mistakes
from labsolvers import LeastSquares, Logistic, Vector
from labsolvers.checking.stubs import Quadratic


def make_exact_cases(rng: Generator) -> Iterator[Case]:
    """Yield cases that CG solves exactly before any limit or safeguard applies."""
    # Each residual is `growth` times the previous one, until the third is 0.
    diagonal, growth = rng.uniform(1, 2, 3).round(2), rng.uniform(1.3, 1.6, 2).round(2)
    A = (np.diag(diagonal) + np.diag(diagonal[:2] * growth, 1)).round(2)
    b = np.linalg.solve(A.T, [draws.sample_uniform(rng, 2.4, 2.9), 0, 0]).round(3).astype(float)
    search = draws.line_search(rng)
    yield Case("three rounds of CG", LeastSquares(A, b), np.zeros(3), search, 20, None, steps=1)
    *_, (_, logistic, x0) = draws.problems(rng)
    problem = Logistic(logistic.A[:, :1], logistic.b, logistic.lam)
    samples = draws.sample_row_subsets(rng, logistic.n)
    yield Case("one feature, subsampled", problem, 4 * x0[:1], search, 20, samples)


def make_cases(rng: Generator) -> Iterator[Case]:
    """Yield the exact cases, then constructed cases for the stopping rule and the safeguards."""
    yield from make_exact_cases(rng)

    def make_one_step_case(
        title: str, curvatures: list[float], g: Vector, max_cg: int = 20
    ) -> Case:
        """Return a one-step case with Hessian eigenvalues `curvatures` and gradient `g`.

        A diagonal Hessian loses no generality, because CG is invariant under rotation.
        """
        H, x0 = np.diag(np.array(curvatures, float)), rng.integers(1, 5, len(g)) / 4
        problem, search = Quadratic(H, g - H @ x0), draws.line_search(rng)
        return Case(title, problem, x0, search, max_cg, None, steps=1, constructed=True)

    # With these eigenvalues and entries of equal magnitude, the first residual has norm ratio·‖g‖.
    for norm, limit in (3.0, 0.5), (0.04, 0.2):
        for ratio, title in (0.98 * limit, "just small enough"), (1.02 * limit, "just too large"):
            g = rng.choice([-1, 1], 2) * norm / np.sqrt(2)
            yield make_one_step_case(f"a residual that is {title}", [1 - ratio, 1 + ratio], g)
    signs = rng.choice([-1, 1], 4).astype(float)
    yield make_one_step_case("a residual exactly at the limit", [1, 3, 1, 3], signs)
    eigenvalues = [0.5, 1, 2, 4, 8, 16]
    yield make_one_step_case("a small gradient", eigenvalues, draws.sample_vector(rng, 6, 1 / 256))
    yield make_one_step_case(
        "the step limit", eigenvalues, draws.sample_vector(rng, 6, 1 / 256), max_cg=3
    )
    yield make_one_step_case(
        "negative curvature at once", [-3, 0.5, -2], draws.sample_vector(rng, 3) + 2
    )
    yield make_one_step_case("zero curvature at once", [1, -1, 2, -2], signs)
    yield make_one_step_case(
        "negative curvature later", [4, -1], draws.sample_vector(rng, 2, 1 / 8) + 1
    )
    yield make_one_step_case(
        "a nearly flat function", [2**-12, 2**-9], draws.sample_vector(rng, 2, 1 / 8) + 1
    )
    # v·Hv is positive but far below 1e-12, as it is near the optimum.
    yield make_one_step_case(
        "a tiny positive curvature", [2**-10, 2**-7], np.array([1, -1]) * 2.0**-20
    )
    for (title, problem, x0), is_subsampled in zip(draws.problems(rng), (False, True), strict=True):
        samples = draws.sample_row_subsets(rng, problem.n) if is_subsampled else None
        title += ", subsampled" if is_subsampled else ""
        yield Case(title, problem, x0, draws.line_search(rng), 20, samples, constructed=True)


def make_probes(rng: Generator) -> Iterator[Probe]:
    """Yield one probe for each of the first three CG iterations."""
    H, g = np.diag([0.5, 1, 2, 4, 8, 16]), draws.sample_vector(rng, 6, 1 / 256)
    for max_cg, name, title in (
        (1, "first_round", "with max_cg = 1: in that limit, the first round of CG, or the step"),
        (2, "second_round", "with max_cg = 2: in the new r, the test for stopping, or the new v"),
        (3, "third_round", "with max_cg = 3: in what the second round leaves for the third"),
    ):
        search = draws.line_search(rng)
        yield Probe(name, Case(title, Quadratic(H, g), np.zeros(6), search, max_cg, None, steps=1))


def make_cost_case(rng: Generator, scale: int) -> Case:
    """Return a cost case in which d is proportional to `scale`."""
    return Case(
        "", *draws.sample_integer_problem(rng, 4, 8 * scale), SMALL_STEP_SEARCH, 1, None, steps=1
    )


RESIDUAL_TOLERANCE = "min(0.5, np.sqrt(norm)) * norm"
CURVATURE_FALLBACK = "return -g if k == 0 else p"
CONJUGATE_TERM = "(r_new @ r_new) / (r @ r) * v"

newton_cg = Exercise("newton_cg", make_cases, 11, "Newton-CG", ladder=make_probes)
newton_cg.cost(
    "builds_hessian",
    "A round of CG should cost one product, and no d × d matrix. Which products does it need?",
    "d",
    make_cost_case,
)
add_line_search_mistakes(newton_cg, BATCH_SEARCH_CALL)
newton_cg.mistake("climbs", ASCENT_DIRECTION_HINT, {"-g, -g": "g, g"}, {"p + alpha": "p - alpha"})
newton_cg.mistake(
    "samples_exchanged",
    SWAPPED_SAMPLES_HINT,
    {"for batch, hessian_batch": "for hessian_batch, batch"},
)
newton_cg.mistake("full_gradient", FULL_GRADIENT_HINT, {"g = batch.grad": "g = problem.grad"})
newton_cg.mistake("full_hessian", FULL_HESSIAN_HINT, {"(hessian_batch, x": "(problem, x"})
newton_cg.mistake(
    "one_sample",
    "The Hessian has rows of its own. Which rows does yours come from?",
    {"(hessian_batch, x": "(batch, x"},
)
newton_cg.mistake("search_on_other_rows", SEARCH_LOSS_HINT, {"batch.loss": "problem.loss"})
newton_cg.mistake(
    "steepest_descent",
    "Your inner directions are just the residuals. What makes them conjugate?",
    {f" + {CONJUGATE_TERM}": ""},
    credit=Credit.NONE,
)
newton_cg.mistake(
    "conjugate_weight",
    "Your second CG direction is off. Check the weight of the old direction in the new.",
    {CONJUGATE_TERM: "(r @ r) / (r_new @ r_new) * v"},
    {f"+ {CONJUGATE_TERM}": f"- {CONJUGATE_TERM}"},
    {CONJUGATE_TERM: "v"},
    {CONJUGATE_TERM: "np.sqrt((r_new @ r_new) / (r @ r)) * v"},
)
newton_cg.mistake(
    "residual_update",
    "Your r is no longer what is left of the equation. How does it change when p does?",
    {"r - alpha * Hv": "r + alpha * Hv"},
    {"r = r_new": "pass"},
)
newton_cg.mistake(
    "stopping_rule",
    "Your CG stops at the wrong time. How small must the residual be for a large g, and a small?",
    *(
        {RESIDUAL_TOLERANCE: tolerance}
        for tolerance in (
            "0.5 * norm",
            "np.sqrt(norm) * norm",
            "min(0.5, norm) * norm",
            "max(0.5, np.sqrt(norm)) * norm",
            "min(0.5, np.sqrt(norm))",
            "1e-10",
        )
    ),
    {"np.linalg.norm(r_new) <=": "r_new @ r_new <="},
    {"np.linalg.norm(r_new) <=": "np.linalg.norm(r) <="},
    credit=Credit.SAFEGUARD,
)
newton_cg.mistake(
    "no_curvature_test",
    "You carry on along a direction in which f curves downwards. Where does that step lead?",
    {"curvature <= 0": "False"},
    credit=Credit.SAFEGUARD,
)
newton_cg.mistake(
    "curvature_threshold",
    "You give up on curvature that is small but positive. How large is v near the optimum?",
    {"curvature <= 0": "curvature <= 1e-12"},
    credit=Credit.SAFEGUARD,
)
newton_cg.mistake(
    "curvature_fallback",
    "You notice bad curvature. What is there to return at the first step, and what at a later one?",
    {CURVATURE_FALLBACK: "return p"},
    {CURVATURE_FALLBACK: "return -g"},
    {CURVATURE_FALLBACK: "return g if k == 0 else p"},
    credit=Credit.SAFEGUARD,
)
newton_cg.mistake(
    "step_limit",
    "Count your CG steps. How many does max_cg allow?",
    *({"range(max_cg)": f"range({limit})"} for limit in ("max_cg + 1", "max_cg - 1", "99")),
    credit=Credit.SAFEGUARD,
)
newton_cg.variant(
    "squared_norms", {"np.linalg.norm(r_new) <= target": "r_new @ r_new <= target**2"}
)
