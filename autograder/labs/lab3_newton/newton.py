"""Newton's method with a line search."""

from numpy.random import Generator

from autograder.exercises import Case, Credit, Exercise, draws
from autograder.labs.shared.cases import (
    HESSIAN_SHIFT_TOLERANCE,
    NEWTON_LONG_RUN_STEPS,
    SMALL_STEP_SEARCH,
    make_long_run_case,
)
from autograder.labs.shared.hints import ASCENT_DIRECTION_HINT
from autograder.labs.shared.mistakes import add_line_search_mistakes


def make_cases(rng: Generator) -> list[Case]:
    """Return a case for each model, with a line search stub, and a long run."""
    cases = [
        Case(title, problem, x0, draws.line_search(rng))
        for title, problem, x0 in draws.problems(rng)
    ]
    problem, x0, _ = cases[-1].arguments
    return [*cases, make_long_run_case(problem, x0, SMALL_STEP_SEARCH, skip=NEWTON_LONG_RUN_STEPS)]


NEWTON_SOLVE = "solve_positive(problem.hess(x), g)"

newton = Exercise("newton", make_cases, 9, tolerance=HESSIAN_SHIFT_TOLERANCE)
add_line_search_mistakes(newton, "line_search(problem.loss, x, p, g @ p)")
newton.mistake("climbs", ASCENT_DIRECTION_HINT, {"p = -": "p = "})
newton.mistake(
    "multiplies_by_hessian",
    "Where f curves more, you step further. What equation does p solve?",
    {NEWTON_SOLVE: "problem.hess(x) @ g"},
)
newton.mistake(
    "frozen_hessian",
    "Your Hessian stays as it was at the start. For which model is that right?",
    {"problem.hess(x)": "problem.hess(x0)"},
)
newton.mistake(
    "diagonal_only",
    "You scale each coordinate on its own. What do the other entries of the Hessian say?",
    {NEWTON_SOLVE: "g / np.diag(problem.hess(x))"},
    credit=Credit.NONE,
)
newton.mistake(
    "no_hessian",
    "This is gradient descent with a line search. Where does the curvature come in?",
    {NEWTON_SOLVE: "g"},
    credit=Credit.NONE,
)
newton.mistake(
    "constant_shift",
    "You add to the diagonal of a Hessian that needs no help. What does that do to the rate?",
    *(
        {"problem.hess(x)": f"problem.hess(x) + 1e-{k} * np.eye(len(x))"}
        for k in (2, 0, 1, 3, 4, 5, 6)
    ),
    section="Pitfalls",
)
newton.mistake(
    "ridge_twice",
    "Your Hessian is too large by a multiple of I. What does problem.hess already hold?",
    {"problem.hess(x)": "problem.hess(x) + problem.lam * np.eye(len(x))"},
)
for name, solve in {
    "solve": "np.linalg.solve(H, g)",
    "inverse": "np.linalg.inv(H) @ g",
    "cholesky": "np.linalg.solve((C := np.linalg.cholesky(H)).T, np.linalg.solve(C, g))",
    "least_squares": "np.linalg.lstsq(H, g)[0]",
    "tiny_shift": "np.linalg.solve(H + 1e-8 * I, g)",
    "shift_if_needed": "np.linalg.solve(H - 2 * min(0, *np.linalg.eigvalsh(H)) * I, g)",
}.items():
    newton.variant(
        name, {f"p = -{NEWTON_SOLVE}": f"H, I = problem.hess(x), np.eye(len(x))\np = -{solve}"}
    )
