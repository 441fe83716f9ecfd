"""Every solver on every problem: it reaches SciPy's optimum, or raises a specific error."""

import inspect
from functools import cache, partial

import numpy as np
import pytest
from custom_problems import Huber, Norm, Softmax
from scipy import optimize

from labsolvers import (
    L1,
    Box,
    Composite,
    Hinge,
    L1Ball,
    LeastSquares,
    Logistic,
    Network,
    Simplex,
    SpherePenalty,
    datasets,
    run,
    solvers,
)

pytestmark = pytest.mark.filterwarnings("error")

SOLVERS = {
    name: solver
    for name in solvers.__all__
    if list(inspect.signature(solver := getattr(solvers, name)).parameters)[:2] == ["problem", "x0"]
    and name not in ("minimize", "quasi_newton")
} | {"stochastic_sr1": partial(solvers.stochastic_quasi_newton, update=solvers.sr1_update)}

# Solvers grouped by what they require of a problem.
GRADIENT = {"gd_line_search", "bfgs", "sr1", "lbfgs"}
FIXED_STEP = {"gd", "agd", "subgradient"}
BATCHES = {"minibatch_sgd", "adagrad", "adam"}
HESSIAN = {"newton", "newton_cg", "subsampled_newton", "stochastic_quasi_newton", "stochastic_sr1"}
COMPILED = {"coordinate_descent", "sgd", "sag", "saga", "svrg"}
PROX = {"ista", "fista"}
SMOOTH = GRADIENT | FIXED_STEP | BATCHES
# Gradient noise or a decreasing step size limits the accuracy of these.
LOW_ACCURACY = BATCHES | {"sgd", "subgradient", "frank_wolfe", "mirror_descent"}

A, LABELS = datasets.lab_data(n=300, d=5, corr=0.5)
TARGETS = datasets.lab_data("least_squares", n=300, d=5, corr=0.5)[1]
THREE_LABELS = np.digitize(TARGETS, [-0.5, 0.5])
SQUARES, LOGISTIC = LeastSquares(A, TARGETS, 0.03), Logistic(A, LABELS, 0.03)
ALL_SMOOTH = SMOOTH | HESSIAN | COMPILED
GRID = {
    "least squares": (SQUARES, ALL_SMOOTH),
    "logistic": (LOGISTIC, ALL_SMOOTH),
    "singular": (Logistic(np.column_stack([A, A[:, 0], np.zeros(300)]), LABELS), ALL_SMOOTH),
    "unscaled": (Logistic(3 * A * [1, 3, 1, 2, 1], LABELS, 0.03), ALL_SMOOTH),
    "equal row norms": (LeastSquares(np.sign(A), TARGETS, 0.01), ALL_SMOOTH),
    "intercept": (LeastSquares(A, TARGETS + 2, 0.5, intercept=True), SMOOTH | HESSIAN),
    "indefinite": (SpherePenalty(Logistic(A, LABELS), 9, 0.1), SMOOTH | HESSIAN),
    "subclass": (Huber(A, TARGETS), SMOOTH),
    "custom": (Softmax(A, THREE_LABELS), SMOOTH),
    "network": (Network(A, THREE_LABELS, 0.05, hidden=1), SMOOTH),
    "lasso": (Composite(SQUARES, L1(0.1)), PROX | {"subgradient", "lasso_coordinate_descent"}),
    "l1 logistic": (Composite(LOGISTIC, L1(0.02)), PROX | {"subgradient"}),
    "lasso, intercept": (
        Composite(LeastSquares(A, TARGETS + 2, intercept=True), L1(0.1)),
        PROX | {"subgradient"},
    ),
    "box": (Composite(SQUARES, Box(-0.3, 0.5)), PROX | {"frank_wolfe"}),
    "ball": (Composite(LOGISTIC, L1Ball(1.5)), PROX | {"frank_wolfe"}),
    "simplex": (Composite(SQUARES, Simplex()), PROX | {"frank_wolfe", "mirror_descent"}),
    "custom term": (Composite(LOGISTIC, Norm(0.05)), PROX),
    "hinge": (
        Hinge(A, LABELS, 0.05),
        {"minibatch_sgd", "sgd", "subgradient", "dual_coordinate_ascent"},
    ),
}
EXPLICIT_STEPS = {"indefinite": 0.1, "custom": 0.3, "network": 0.5}  # for problems with no L


def run_slsqp(loss, x0, **options):
    return optimize.minimize(
        loss, x0, method="SLSQP", tol=1e-15, options={"maxiter": 999}, **options
    )


@cache
def compute_optimal_loss(problem_name):
    """Return SciPy's optimal value for a smooth reformulation of `GRID[problem_name]`."""
    problem = GRID[problem_name][0]
    d, term = problem.d, getattr(problem, "term", None)
    if isinstance(problem, Hinge):
        Z = problem.A * problem.b[:, None] / problem.n

        def evaluate_dual(alpha):
            x = alpha @ Z / problem.lam
            return problem.lam / 2 * x @ x - alpha.mean(), Z @ x - 1 / problem.n

        options = {"bounds": [(0, 1)] * problem.n, "options": {"ftol": 0, "gtol": 0}}
        return -optimize.minimize(evaluate_dual, np.zeros(problem.n), jac=True, **options).fun
    if isinstance(term, Box):
        return run_slsqp(
            problem.smooth.loss, np.zeros(d), bounds=[(term.lower, term.upper)] * d
        ).fun
    if isinstance(term, Simplex):
        total = optimize.LinearConstraint(np.ones(d), 1, 1)
        return run_slsqp(
            problem.smooth.loss, np.ones(d), bounds=[(0, 1)] * d, constraints=total
        ).fun
    if isinstance(term, L1 | L1Ball):  # x = x⁺ − x⁻
        cost = np.tile(np.arange(d) >= problem.unpenalised, 2) * getattr(term, "weight", 0)
        return run_slsqp(
            lambda z: problem.smooth.loss(z[:d] - z[d:]) + cost @ z,
            np.zeros(2 * d),
            bounds=[(0, None)] * 2 * d,
            constraints=optimize.LinearConstraint(np.ones(2 * d), ub=getattr(term, "radius", 99)),
        ).fun
    start = problem.start() if problem_name == "network" else np.full(d, 0.01)
    return optimize.minimize(problem.loss, start, method="BFGS", tol=1e-9).fun


@pytest.mark.parametrize("problem_name", GRID)
@pytest.mark.parametrize("name", SOLVERS)
def test_solver_problem_grid(name, problem_name):
    (problem, supported), solver = GRID[problem_name], SOLVERS[name]
    if name not in supported:
        with pytest.raises(TypeError, match=r"^\w+( needs problem\.|'s problem must be)"):
            run(solver, problem)
        return
    if problem_name in EXPLICIT_STEPS and name in FIXED_STEP | {"minibatch_sgd"}:
        with pytest.raises(TypeError, match="pass a step size"):
            run(solver, problem)
        solver = partial(
            solver, step=EXPLICIT_STEPS[problem_name] / (3 if name == "minibatch_sgd" else 1)
        )
    is_low_accuracy = name in LOW_ACCURACY
    trace = run(solver, problem, max_iter=100 if name in BATCHES else 5000, tol=1e-6)
    gap = trace.loss - compute_optimal_loss(problem_name)
    if is_low_accuracy:
        assert -1e-9 < gap < 0.2 * (trace.losses[0] - compute_optimal_loss(problem_name))
    else:
        assert trace.status == "converged"
        assert abs(gap) < (2e-6 if problem_name == "hinge" else 1e-9) * trace.loss
    assert np.array_equal(run(solver, problem, max_iter=1).x, trace.iterates[1])


@pytest.mark.parametrize("problem_name", GRID)
def test_minimize_and_optimum_match_scipy(problem_name):
    problem = GRID[problem_name][0]
    trace = solvers.minimize(problem)
    assert trace.status == "converged"
    assert trace.loss == pytest.approx(problem.loss(trace.x), rel=1e-13)
    assert trace.loss == pytest.approx(compute_optimal_loss(problem_name), rel=2e-8)
    if problem_name in ("subclass", "custom", "network", "custom term"):
        assert not hasattr(problem, "optimum")
    else:
        assert problem.optimum.loss == pytest.approx(compute_optimal_loss(problem_name), rel=1e-9)
