"""`minimize` on smooth problems, including ill-conditioned and separable data."""

import warnings

import numpy as np
import pytest
from scipy import optimize
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import scale

from labsolvers import (
    ConvergenceWarning,
    LeastSquares,
    Logistic,
    SpherePenalty,
    datasets,
    run,
    solvers,
)

A, B = datasets.lab_data(n=12_000, d=12)
ORDER = np.argsort(B, kind="stable")
RARE = np.isin(np.arange(12_000), [5, 77, 4000])  # a feature or class that a sample may miss
RARE_LABELS = np.where(RARE, (-1) ** np.arange(12_000), B)
CASES = {
    "breast cancer": (*datasets.breast_cancer(), 1e-3),
    "breast cancer, raw": (*datasets.breast_cancer(False), 1e-6),
    "digits, raw": (*datasets.digits(False), 1e-4),
    "study": (*datasets.study_data(), 0),
    "sorted": (A[ORDER], B[ORDER], 0),
    "unscaled": (A * np.logspace(-5, 5, 12), B, 0),
    "unbalanced": (datasets.with_intercept(A), RARE, 1e-6),
    "collinear": (np.column_stack([A, A[:, :2] @ [1, 2]]), B, 0),
    "nearly collinear": (np.column_stack([A[:, 1:], A[:, 1] + 1e-5 * A[:, 0]]), B, 0),
    "rare feature": (np.column_stack([A, RARE]), RARE_LABELS, 0),
    "outliers": (A * np.where(RARE, 1e4, 1)[:, None], B, 1e-4),
    "nearly separable": (*datasets.lab_data(n=12_000, d=12, std=0.003), 0),
    "wide": (*datasets.lab_data(n=60, d=400), 1e-3),
    "wide, unscaled": (datasets.lab_data(n=60, d=400)[0] * np.logspace(-2, 4, 400), B[:60], 1e-3),
    "wide, centred": (scale(datasets.lab_data(n=60, d=400)[0]), B[:60], 1e-3),
    "many features": (*datasets.lab_data(n=1500, d=160), 0),
}


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("case", CASES)
def test_minimize_matches_sklearn_newton(case, intercept):
    problem = Logistic(*CASES[case], intercept)
    options = {"solver": "newton-cholesky", "tol": 1e-14, "fit_intercept": intercept}
    reference = LogisticRegression(alpha=problem.n * problem.lam, **options)
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        warnings.simplefilter("ignore", RuntimeWarning)
        reference.fit(problem.A, problem.b)
    trace = solvers.minimize(problem)
    assert trace.status == "converged"
    reference_x = np.append(reference.intercept_[: int(intercept)], reference.coef_)
    assert trace.loss <= problem.loss(reference_x) * (1 + 1e-7)
    assert trace.loss == pytest.approx(problem.optimum.loss, rel=1e-7)


@pytest.mark.parametrize("model", [Logistic, LeastSquares])
@pytest.mark.parametrize(
    "feature_scales", [1e-12, 1e9, np.logspace(-10, 6, 12)], ids=["tiny", "huge", "mixed"]
)
def test_minimize_is_scale_invariant(model, feature_scales):
    trace = solvers.minimize(model(A * feature_scales, B))
    assert trace.status == "converged"
    assert trace.loss == pytest.approx(model(A, B).optimum.loss, rel=1e-8)


@pytest.mark.filterwarnings("ignore::labsolvers.ConvergenceWarning")
@pytest.mark.parametrize("model", [Logistic, LeastSquares])
@pytest.mark.parametrize("offset", [1e3, 1e6, 1e8, 1e10])
def test_no_false_convergence_when_ill_conditioned(model, offset):
    # With an intercept, shifting a feature changes the conditioning and not the optimal value.
    centred = datasets.with_intercept(A)
    trace = solvers.minimize(model(centred + offset * np.eye(13)[1], B))
    is_optimal = trace.loss == pytest.approx(model(centred, B).optimum.loss, rel=1e-7)
    assert is_optimal or trace.status != "converged"
    assert is_optimal or offset > 1e6


def test_minimize_reports_max_iter():
    assert solvers.minimize(Logistic(A, B), max_iter=2).status == "max_iter"


def test_least_squares_with_zero_residual():
    for problem in LeastSquares(A, A @ np.arange(12)), LeastSquares(A[:5], B[:5]):
        trace = solvers.minimize(problem)
        assert trace.status == "converged"
        assert trace.loss < 1e-20


def test_penalised_study_optimum():
    problem = SpherePenalty(Logistic(*datasets.study_data()), 100, 1 / 30_000)
    assert 30_000 * solvers.minimize(problem).loss == pytest.approx(2384.057813, abs=1e-6)


def test_custom_problem_without_hessian():
    class Rosenbrock:
        loss, grad = staticmethod(optimize.rosen), staticmethod(optimize.rosen_der)

    assert solvers.minimize(Rosenbrock(), [-1.2, 1]).x == pytest.approx([1, 1])


@pytest.mark.parametrize(
    "data",
    [
        datasets.lab_data(n=12_000, d=12, std=0),
        datasets.lab_data(n=20, d=200),
        datasets.breast_cancer(),
        (np.column_stack([A[:2000], (B[:2000] > 0) & (A[:2000, 0] > 1)]), B[:2000]),
    ],
    ids=["wholly", "wide", "breast cancer", "on some rows"],
)
def test_separable_data_has_no_optimum(data):
    problem = Logistic(*data)
    for solve in solvers.minimize, lambda problem: run(solvers.newton, problem):
        with pytest.warns(ConvergenceWarning, match="separable.*lam > 0"):
            assert solve(problem).status == "diverged"
    with pytest.raises(ValueError, match="separable"):
        _ = problem.optimum
