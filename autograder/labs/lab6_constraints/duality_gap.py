"""The duality gap of the Lasso."""

from collections.abc import Iterator

import numpy as np
from numpy.random import Generator

from autograder.exercises import Case, Credit, Exercise, Probe, draws
from labsolvers import L1, Composite, LeastSquares, Matrix, Vector


def make_lasso(A: Matrix, b: Vector, weight: float) -> Composite:
    return Composite(LeastSquares(A, b), L1(weight))


def sample_problem_and_point(
    rng: Generator, n: int, d: int, sign: int, weight_ratio: float
) -> tuple[Composite, Vector]:
    """Return an `n` × `d` Lasso problem and a point x with residual r.

    The entry of Aᵀr with the largest magnitude has the given `sign`, and the L1 weight is about
    `weight_ratio` times q = ‖Aᵀr‖∞ / n.
    """
    A, b = draws.sample_design_matrix(rng, n, d), draws.sample_vector(rng, n, 2)
    x = np.abs(draws.sample_vector(rng, d)) * np.resize([1, -1, 0, 1], d)
    correlations = A.T @ (b - A @ x) / n
    largest = correlations[np.abs(correlations).argmax()]
    sign_flip, weight = sign * np.sign(largest), weight_ratio * abs(largest)
    return make_lasso(
        A, sign_flip * b, draws.sample_uniform(rng, 0.9 * weight, 1.1 * weight)
    ), sign_flip * x


def make_cases(rng: Generator) -> Iterator[Case]:
    """Yield cases with dual infeasible and feasible residuals, then two degenerate ones."""
    yield Case("a residual that is not feasible", *sample_problem_and_point(rng, 9, 4, 1, 0.4))
    yield Case("more features than samples", *sample_problem_and_point(rng, 5, 7, -1, 0.7))
    yield Case("a residual that is feasible already", *sample_problem_and_point(rng, 7, 5, 1, 1.4))
    A, x = np.array([[1.0, 2.0], [3.0, -1.0], [0.0, 1.0]]), np.array([2.0, -1.0])
    yield Case("a residual of 0", make_lasso(A, A @ x, 0.5), x, constructed=True)
    yield Case("a minimiser at 0", make_lasso(A, A @ x, 9.0), np.zeros(2), constructed=True)


def make_probes(rng: Generator) -> Iterator[Probe]:
    """Yield probes that move the residual from dual feasible to infeasible."""
    for name, title, sign, weight_ratio in (
        (
            "primal_or_dual",
            "even when r is well inside the feasible set, and θ should be r",
            1,
            100,
        ),
        ("feasibility_test", "when r is only just feasible, so in q or in its test", 1, 1.2),
        ("shrinking", "once r must be shrunk, so in q, in θ or in D(θ)", 1, 0.5),
        ("negative_product", "when the largest of the cⱼ·r in size is negative", -1, 0.5),
    ):
        yield Probe(name, Case(title, *sample_problem_and_point(rng, 6, 4, sign, weight_ratio)))


MAX_CORRELATION = "np.abs(A.T @ r).max()"
DUAL_POINT = "r if q <= w else w / q * r"
LOSS = "r @ r / (2 * n)"
PENALTY = "w * np.abs(x).sum()"
DUAL_VALUE = "(b @ b - (b - theta) @ (b - theta)) / (2 * n)"

lasso_gap = Exercise("lasso_gap", make_cases, 17, "The dual of the Lasso", ladder=make_probes)
lasso_gap.mistake(
    "residual_sign",
    "Your dual point faces the wrong way. At x = 0, should it point along b or against it?",
    {"b - A @ x": "A @ x - b"},
)
lasso_gap.mistake(
    "not_shrunk",
    "Your dual point is the residual as it stands. What does D prove at an infeasible point?",
    {DUAL_POINT: "r"},
    section="Pitfalls",
)
lasso_gap.mistake(
    "always_scaled",
    "You stretch a residual that is feasible already. When should θ be r itself?",
    {DUAL_POINT: "w / q * r"},
)
lasso_gap.mistake(
    "scale_inverted",
    "After your scaling, is the largest |cⱼ·θ| equal to nw? Which residuals should shrink?",
    {"w / q * r": "q / w * r"},
    {DUAL_POINT: "min(1, q / w) * r"},
    {DUAL_POINT: "r * max(1, w / q) if q else r"},
)
lasso_gap.mistake(
    "bound_without_n",
    "Your test of feasibility suits a loss that is a sum. Where does n enter it for a mean?",
    {f"{MAX_CORRELATION} / n": MAX_CORRELATION},
    section="Pitfalls",
)
lasso_gap.mistake(
    "one_sided",
    "A column may break its constraint on either side. What if cⱼ·r is large and negative?",
    {MAX_CORRELATION: "(A.T @ r).max()"},
    {MAX_CORRELATION: "abs((A.T @ r).max())"},
)
lasso_gap.mistake(
    "wrong_norm",
    "You shrink r more than you need. Is there one constraint on all the columns, or one each?",
    {MAX_CORRELATION: "np.linalg.norm(A.T @ r)"},
    {MAX_CORRELATION: "np.abs(A.T @ r).sum()"},
)
lasso_gap.mistake(
    "wrong_penalty",
    "Your primal value has the wrong penalty. What should a negative entry of x add to F?",
    {PENALTY: "w * x.sum()"},
    {PENALTY: "w * np.linalg.norm(x)"},
    {PENALTY: "np.abs(x).sum()"},
)
lasso_gap.mistake(
    "no_penalty",
    "Your primal value is that of the smooth part. What else is in F?",
    {f" + {PENALTY}": ""},
)
lasso_gap.mistake(
    "penalty_twice",
    "You count the penalty twice. What does problem.loss already hold?",
    {LOSS: "problem.loss(x)"},
)
lasso_gap.mistake(
    "wrong_scale",
    "One of your sums of squares has the wrong factor. By what do F and D divide theirs?",
    *({LOSS: LOSS.replace("(2 * n)", divisor)} for divisor in ("2", "n", "2 * n")),
    *({DUAL_VALUE: DUAL_VALUE.replace("(2 * n)", divisor)} for divisor in ("2", "n", "2 * n")),
    *(
        {LOSS: LOSS.replace("(2 * n)", divisor), DUAL_VALUE: DUAL_VALUE.replace("(2 * n)", divisor)}
        for divisor in ("2", "2 * n")
    ),
    section="Pitfalls",
)
lasso_gap.mistake(
    "dual_without_constant",
    "Your dual value is never positive. What should D be at θ = 0?",
    {"b @ b - ": "-"},
)
lasso_gap.mistake(
    "gap_sign",
    "A gap is an upper bound less a lower one. Which of F and D is which?",
    {"primal - dual": "dual - primal"},
    {"primal - dual": "primal + dual"},
)
lasso_gap.mistake(
    "true_gap",
    "You subtract the optimum itself. How could a solver know that when it wants to stop?",
    {"primal - dual": "primal - problem.optimum.loss"},
    credit=Credit.NONE,
)
lasso_gap.variant("expanded", {DUAL_VALUE: "(b - theta / 2) @ theta / n"})
lasso_gap.variant(
    "divides", {DUAL_POINT: "r / max(1, q / w)", f"{LOSS} + {PENALTY}": "problem.loss(x)"}
)
