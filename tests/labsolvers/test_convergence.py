"""`converged` on ill-conditioned problems, plateaus and saddles, and solvers that pause."""

import math
from types import SimpleNamespace

import numpy as np
import pytest
from published_problems import PUBLISHED, make_polynomial_data
from scipy import optimize

from labsolvers import (
    L1,
    Box,
    Composite,
    ConvergenceWarning,
    LeastSquares,
    Logistic,
    datasets,
    monitor,
    run,
    solvers,
)
from labsolvers.problems import convergence

pytestmark = pytest.mark.filterwarnings("error::labsolvers.ConvergenceWarning")


def keep_members(problem, *names):
    return SimpleNamespace(**{name: getattr(problem, name) for name in ("loss", "grad", *names)})


def run_method(method, problem, x0):
    if method == "minimize":
        return solvers.minimize(problem, x0)
    if method == "minimize without hess":
        return solvers.minimize(keep_members(problem), x0)
    if method == "minimize in a box":
        return solvers.minimize(Composite(problem, Box(-1e9, 1e9)), x0)
    return run(getattr(solvers, method), problem, x0, max_iter=300)


def compute_polynomial_minimum(A, b):
    """Return the optimal loss, from a fit in the well-conditioned Chebyshev basis."""
    fit = np.polynomial.Chebyshev.fit(A[:, 1], b, A.shape[1] - 1)
    return np.mean((fit(A[:, 1]) - b) ** 2) / 2


def repeat_x0(problem, x0):
    while True:
        yield x0


@pytest.mark.parametrize(
    "method", ["minimize", "minimize without hess", "minimize in a box", "newton"]
)
@pytest.mark.parametrize("name", PUBLISHED)
def test_published_minimum_is_reached(name, method):
    problem = PUBLISHED[name]
    trace = run_method(method, problem, problem.x0)
    assert trace.status == "converged"
    assert trace.loss == pytest.approx(problem.minimum, rel=1e-5, abs=1e-12)


@pytest.mark.parametrize("method", ["bfgs", "sr1", "lbfgs"])
@pytest.mark.parametrize("name", PUBLISHED)
def test_scipy_cannot_improve_converged_result(name, method):
    problem = PUBLISHED[name]
    with monitor.quietly():
        trace = run_method(method, problem, problem.x0)
    if trace.status == "converged":
        polished = optimize.least_squares(problem.compute_residuals, trace.x, jac="cs", gtol=1e-15)
        assert trace.loss == pytest.approx(2 * polished.cost, rel=1e-7, abs=1e-10)


def test_lbfgs_continues_past_small_gradient_on_meyer():
    trace = run(solvers.lbfgs, PUBLISHED["meyer"], max_iter=3000)
    assert (trace.status, trace.loss) == ("converged", pytest.approx(87.9458, rel=1e-5))


def test_huge_initial_loss_does_not_loosen_tolerance():
    problem = PUBLISHED["meyer"]
    trace = run(solvers.newton, problem, 10 * problem.x0, max_iter=1000)
    assert trace.loss == pytest.approx(problem.minimum, rel=1e-5)


@pytest.mark.parametrize("method", ["bfgs", "sr1", "lbfgs"])
def test_first_step_avoids_jennrich_sampson_plateau(method):
    trace = run(getattr(solvers, method), PUBLISHED["jennrich_sampson"])
    assert (trace.status, trace.loss) == ("converged", pytest.approx(124.362, rel=1e-5))


@pytest.mark.parametrize("method", ["newton", "bfgs", "sr1", "newton_cg"])
@pytest.mark.parametrize("is_custom", [False, True])
@pytest.mark.parametrize("degree", [6, 9, 10])
def test_converged_polynomial_fit_is_optimal(degree, is_custom, method):
    A, b = make_polynomial_data(degree, seed=degree)
    problem = keep_members(LeastSquares(A, b), "hess", "hvp") if is_custom else LeastSquares(A, b)
    with monitor.quietly():
        trace = run_method(method, problem, np.zeros(degree + 1))
    is_optimal = trace.loss == pytest.approx(compute_polynomial_minimum(A, b), rel=1e-6)
    assert is_optimal or trace.status != "converged"
    assert trace.status == "converged" or degree > 6


@pytest.mark.parametrize("method", ["minimize", "minimize without hess"])
@pytest.mark.parametrize("degree", [8, 9, 10])
def test_minimize_solves_polynomial_fit(degree, method):
    A, b = make_polynomial_data(degree, seed=degree)
    trace = run_method(method, LeastSquares(A, b), np.zeros(degree + 1))
    assert trace.status == "converged"
    assert trace.loss == pytest.approx(compute_polynomial_minimum(A, b), rel=1e-6)


def test_minimize_stalls_on_fit_beyond_double_precision():
    with pytest.warns(ConvergenceWarning, match="stalled"):
        solvers.minimize(LeastSquares(*make_polynomial_data(20, seed=1)))


@pytest.mark.parametrize("d", [2, 60])
def test_minimize_leaves_saddle(d):
    signs = np.append(np.ones(d - 1), -1)
    problem = SimpleNamespace(
        loss=lambda x: np.sum(x**4 / 4 + signs * x**2 / 2),
        grad=lambda x: x**3 + signs * x,
        hess=lambda x: np.diag(3 * x**2 + signs),
    )
    assert solvers.minimize(problem, 1.0 + signs).loss == pytest.approx(-0.25)
    with pytest.warns(ConvergenceWarning, match="saddle"):
        assert run(solvers.newton, problem, 1.0 + signs).status == "stalled"


@pytest.mark.parametrize("d", [2, 60])
def test_minimize_leaves_plateau_where_gradient_underflows(d):
    problem = SimpleNamespace(
        loss=lambda x: np.sum((np.exp(x) - 2) ** 2), grad=lambda x: 2 * (np.exp(x) - 2) * np.exp(x)
    )
    trace = solvers.minimize(problem, np.append(np.zeros(d - 1), -1000))
    assert trace.x == pytest.approx(np.full(d, math.log(2)))


@pytest.mark.parametrize("term", [None, L1(1e-12), Box(-1e6, 1e6)])
@pytest.mark.parametrize("d", [5, 60])
def test_gap_in_flat_direction_is_detected(d, term):
    rng = np.random.default_rng(0)
    U, V = (np.linalg.qr(rng.standard_normal((n, d))).Q for n in (80, d))
    singular_values = np.append(np.linspace(9, 10, d - 1), 1e-4)
    b = U @ np.append(np.ones(d - 1), 1e-3) + 1e-4 * rng.standard_normal(80)
    smooth = keep_members(LeastSquares(U * singular_values @ V.T, b), "d", "L")
    if term is None:
        trace = run(solvers.gd, smooth, tol=1e-7)
    else:
        trace = run(solvers.ista, Composite(smooth, term), tol=1e-7)
    assert trace.status == "max_iter"
    assert "not a minimiser: the loss can fall by at least" in trace.message


def test_local_minimum_is_converged():
    problem = SimpleNamespace(
        loss=lambda x: np.sum(x**4 / 4 - x**3 / 6 - 0.75 * x**2),
        grad=lambda x: x * (x + 1) * (x - 1.5),
    )
    trace = run(solvers.gd, problem, [-1.2], step=0.1)
    assert (trace.status, trace.x[0]) == ("converged", pytest.approx(-1))


def test_probe_tolerates_domain_error():
    problem = SimpleNamespace(
        loss=lambda x: (x[0] - 1) ** 2 + 0 * math.sqrt(x[1]), grad=lambda x: [2 * x[0] - 2, 0]
    )
    assert run(solvers.gd, problem, [0, 1], step=0.25).status == "converged"


def test_first_order_run_tolerates_unfinished_hess():
    def compute_hess(x):
        raise NotImplementedError

    problem = SimpleNamespace(loss=optimize.rosen, grad=optimize.rosen_der, hess=compute_hess)
    assert run(solvers.bfgs, problem, [-1.2, 1]).status == "converged"


@pytest.mark.parametrize("intercept", [False, True])
def test_strong_convexity_needs_no_probe_or_hessian(monkeypatch, intercept):
    monkeypatch.setattr(convergence.DescentProbe, "iter_directions", None)
    monkeypatch.setattr(Logistic, "hess", None)
    problem = Logistic(*datasets.lab_data(n=200, d=5), 0.01, intercept)
    assert run(solvers.lbfgs, problem).status == "converged"


def test_confirmation_leaves_trace_unchanged(monkeypatch):
    problem = keep_members(Logistic(*datasets.lab_data(n=200, d=5)), "d")
    confirmed = run(solvers.lbfgs, problem)
    monkeypatch.setattr(convergence.GradientCriterion, "find_lower_point", lambda *_: None)
    assert list(confirmed.passes) == list(run(solvers.lbfgs, problem).passes)


def run_admm(problem, z, rho):
    smooth, y = problem.smooth, np.zeros(problem.d)
    inverse, offset = np.linalg.inv(smooth.hess(z) + rho * np.eye(problem.d)), -smooth.grad(y)
    while True:
        x = inverse @ (offset + rho * (z - y))
        z = problem.prox(x + y, 1 / rho)
        y = y + x - z
        yield z


@pytest.mark.parametrize("tol", [1e-8, 0])
def test_admm_continues_after_pause_at_zero(tol):
    A, b = datasets.diabetes()
    problem = Composite(LeastSquares(A[:, 1:], b - b.mean()), L1(30.0))
    trace = run(run_admm, problem, max_iter=2000, tol=tol, rho=0.1)
    assert not trace.iterates[:12].any()
    assert trace.loss == pytest.approx(problem.optimum.loss, rel=1e-9)


def test_stalled_trace_ends_after_ten_repeats():
    with pytest.warns(ConvergenceWarning, match="other variables still change"):
        trace = run(repeat_x0, LeastSquares([[1]], [1]))
    assert (trace.status, trace.iterations, len(trace.passes)) == ("stalled", 10, 11)
