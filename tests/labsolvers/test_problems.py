"""The smooth problems: derivatives, constants, optima and input validation."""

import dataclasses
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse, special
from sklearn.linear_model import LogisticRegression, Ridge

from labsolvers import (
    L1,
    Composite,
    LeastSquares,
    Logistic,
    SpherePenalty,
    datasets,
    grad_i,
    run,
    slope_dot,
    slope_i,
    solve_positive,
    solvers,
)

SQUARES = datasets.lab_problem("least_squares", n=700, d=6)
LOGISTIC = datasets.lab_problem("logistic", n=700, d=6)
MODELS = [SQUARES, LOGISTIC]
INTERCEPT_MODELS = [
    model(LOGISTIC.A[:, 1:], LOGISTIC.b, 0.5, True) for model in (LeastSquares, Logistic)
]
PROBLEMS = [*MODELS, *INTERCEPT_MODELS, SpherePenalty(LOGISTIC, 9.0, 0.3)]
X, V = np.random.default_rng(1).normal(size=(2, 6))
A, B = np.arange(8.0).reshape(4, 2), [0, 1, 0, 1]


def compute_finite_differences(f, x, h=1e-5):
    return np.array([(f(x + h * e) - f(x - h * e)) / (2 * h) for e in np.eye(len(x))])


@pytest.mark.parametrize("problem", PROBLEMS, ids=repr)
def test_derivatives_match_finite_differences(problem):
    assert problem.grad(X) == pytest.approx(compute_finite_differences(problem.loss, X), abs=1e-7)
    assert problem.hess(X) == pytest.approx(compute_finite_differences(problem.grad, X), abs=1e-7)
    assert problem.hvp(X, V) == pytest.approx(problem.hess(X) @ V)


def test_poisson_derivatives_match_finite_differences():
    data, x = (SQUARES.A, np.arange(700.0) % 4, 0.2), X / 5

    def loss(x):
        return np.mean(np.exp(data[0] @ x) - data[1] * (data[0] @ x)) + 0.1 * x @ x

    assert solvers.poisson_grad(x, *data) == pytest.approx(
        compute_finite_differences(loss, x), abs=1e-7
    )
    expected_hess = compute_finite_differences(lambda x: solvers.poisson_grad(x, *data), x)
    assert solvers.poisson_hess(x, *data) == pytest.approx(expected_hess, abs=1e-7)


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.floats(-1000, 1000), min_size=2, max_size=20))
def test_logistic_accuracy_at_extreme_margins(margins):
    z, b = np.array(margins), (-1.0) ** np.arange(len(margins))
    problem = Logistic(z[:, None], b)
    tolerances = {"rel": 1e-13, "abs": 1e-290}
    assert problem.loss([1]) == pytest.approx(np.logaddexp(0, -b * z).mean(), **tolerances)
    assert problem.slopes(z) == pytest.approx(-b * special.expit(-b * z), **tolerances)
    curvature = np.mean(z**2 * special.expit(z) * special.expit(-z))
    assert problem.hess([1])[0, 0] == pytest.approx(curvature, **tolerances)
    assert problem.predict_proba([1]) == pytest.approx(special.expit(z), rel=1e-12, abs=1e-290)


def test_hess_block_and_approximation_match_hess():
    H, coordinates = LOGISTIC.hess(X), np.array([1, 4])
    assert LOGISTIC.compute_hess_block(X, coordinates) == pytest.approx(
        H[np.ix_(coordinates, coordinates)]
    )
    assert LOGISTIC.compute_approximate_hess(X) == pytest.approx(H, abs=0.05 * H.max())


def test_hess_over_multiple_row_blocks():
    problem = datasets.lab_problem(n=5003, d=20, lam=0)
    weights = special.expit(problem.A.sum(axis=1)) * special.expit(-problem.A.sum(axis=1))
    assert problem.hess(np.ones(20)) == pytest.approx((problem.A.T * weights) @ problem.A / 5003)


@pytest.mark.parametrize("problem", MODELS, ids=repr)
def test_sample_gradients_average_to_grad(problem):
    data, z = problem.data, problem.A @ X
    mean = np.mean([grad_i(data, i, X) for i in range(problem.n)], axis=0)
    assert mean == pytest.approx(problem.grad(X))
    assert slope_i(data, 3, X) == pytest.approx(problem.slopes(z)[3])
    partial = slope_dot(data, z, problem.A[:, 2].copy()) / problem.n + problem.lam * X[2]
    assert partial == pytest.approx(mean[2])
    with pytest.raises(IndexError):
        slope_i(data, problem.n, X)


@pytest.mark.parametrize("problem", PROBLEMS, ids=repr)
def test_subset_keeps_ridge_and_penalty_weights(problem):
    parts = [problem.subset(rows) for rows in np.arange(700).reshape(100, 7)]
    assert np.mean([part.loss(X) for part in parts]) == pytest.approx(problem.loss(X))
    assert np.mean([part.hess(X) for part in parts], axis=0) == pytest.approx(problem.hess(X))


@pytest.mark.parametrize("problem", MODELS, ids=repr)
def test_smoothness_constants_match_hess_at_zero(problem):
    H = problem.hess(np.zeros(6))
    assert np.linalg.eigvalsh(H)[-1] == pytest.approx(problem.L)
    assert problem.L_coordinates == pytest.approx(H.diagonal())
    assert problem.L_samples[5] == pytest.approx(problem.subset([5]).L)
    assert problem.L_max == max(problem.L_samples)
    assert 0 < problem.mu <= np.linalg.eigvalsh(problem.hess(X))[0] + 1e-12


@pytest.mark.parametrize(("n", "d"), [(200, 10), (10, 200)])
def test_ridge_optimum_matches_scikit_learn(n, d):
    problem = datasets.lab_problem("least_squares", n=n, d=d)
    reference = Ridge(n * problem.lam, fit_intercept=False).fit(problem.A, problem.b)
    assert problem.optimum.x == pytest.approx(reference.coef_)
    assert problem.predict(reference.coef_) == pytest.approx(reference.predict(problem.A))


def test_logistic_optimum_and_predictions_match_scikit_learn():
    A, b = datasets.breast_cancer(standardise=False)
    labels = pd.Series(np.where(b, "benign", "malignant"))
    problem = Logistic(pd.DataFrame(A), labels, lam=1 / len(A))
    reference = LogisticRegression(solver="newton-cholesky", tol=1e-12, fit_intercept=False)
    reference.fit(A, labels)
    x = problem.optimum.x
    assert x == pytest.approx(reference.coef_[0], abs=1e-7)
    assert np.linalg.norm(problem.grad(x)) < 1e-11
    assert problem.predict_proba(x, A[:50]) == pytest.approx(reference.predict_proba(A[:50])[:, 1])
    assert list(problem.predict(x)) == list(reference.predict(A))


@pytest.mark.parametrize("rows", [442, 8], ids=["tall", "wide"])
def test_intercept_is_unpenalised(rows):
    A, b = (part[:rows] for part in datasets.diabetes())
    A, labels = A[:, 1:] + 1, b > 140
    logistic = LogisticRegression(alpha=rows, solver="newton-cholesky", tol=1e-12)
    for problem, reference in [
        (LeastSquares(A, b, 1, intercept=True), Ridge(rows).fit(A, b)),
        (Logistic(A, labels, 1, intercept=True), logistic.fit(A, labels)),
    ]:
        for x in problem.optimum.x, solvers.minimize(problem).x:
            assert x == pytest.approx(np.append(reference.intercept_, reference.coef_), abs=1e-6)
        assert problem.predict(x, A[:5]) == pytest.approx(reference.predict(A[:5]))
        assert problem.mu <= np.linalg.eigvalsh(problem.hess(x))[0] + 1e-12
        with pytest.raises(TypeError, match=r"saga needs.*intercept=True"):
            run(solvers.saga, problem)


@pytest.mark.parametrize(("n", "d"), [(100, 3000), (600, 3000)])
def test_wide_optimum_avoids_full_hessian(n, d):
    problem = datasets.lab_problem(n=n, d=d)
    tracemalloc.start()
    x = problem.optimum.x
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * d**2 / 4
    assert np.linalg.norm(problem.grad(x)) < 1e-11


def test_columns_are_matched_by_name():
    frame = pd.DataFrame(SQUARES.A, columns=[*"abcdef"])
    problem = LeastSquares(frame, SQUARES.b)
    assert problem.predict(X, frame[[*"fedcba"]].assign(more=1)) == pytest.approx(SQUARES.A @ X)
    with pytest.raises(ValueError, match=r"lacks columns.*'a'"):
        problem.predict(X, frame.rename(columns={"a": "z"}))


@pytest.mark.parametrize(
    "operation",
    [
        lambda problem: problem.L,
        lambda problem: problem.optimum,
        lambda problem: problem.hess(X),
        lambda problem: run(solvers.sgd, problem, max_iter=1),
        solvers.minimize,
    ],
)
def test_modified_data_raises(operation):
    A = SQUARES.A.copy()
    problem = LeastSquares(A, SQUARES.b)
    operation(problem)
    A[333, 2] += 1e-3
    with pytest.raises(ValueError, match="A has changed"):
        operation(problem)


def test_shuffled_data_raises_with_empty_cache():
    A = LOGISTIC.A.copy()
    problem = Composite(Logistic(A, LOGISTIC.b), L1(0.1))
    np.random.default_rng(0).shuffle(A)
    with pytest.raises(ValueError, match="A has changed"):
        solvers.minimize(problem)


def test_study_optima_match_published_values():
    A, y = datasets.study_data()
    problem = Logistic(A, y)
    penalised = SpherePenalty(problem, 100, 1 / len(y)).optimum
    assert y.sum() == 18_012
    assert len(y) * problem.optimum.loss == pytest.approx(1863.146784791, abs=1e-8)
    assert len(y) * penalised.loss == pytest.approx(2384.057812854, abs=1e-8)
    assert penalised.x @ penalised.x == pytest.approx(103.459007, abs=1e-6)


def test_lab_data_covariance():
    A, _ = datasets.lab_data(n=40_000, d=4, corr=0.7)
    expected = 0.7 ** np.abs(np.subtract.outer(range(4), range(4)))
    assert np.cov(A.T) == pytest.approx(expected, abs=0.03)


@pytest.mark.parametrize(
    ("model", "arguments", "message_pattern"),
    [
        (Logistic, (A * [1, np.nan], B), r"A contains NaN.*\[0, 1\]"),
        (LeastSquares, (A, [0, 1, np.inf, 0]), "b contains NaN or infinity"),
        (Logistic, (A, [0, 1, np.nan, 0]), "b contains NaN"),
        (Logistic, (A, ["a", None, "a", None]), "missing labels"),
        (Logistic, (A, pd.Series(["a", "b", None, "a"])), "missing labels"),
        (Logistic, (A, np.array([1, np.nan, 1, 1], dtype=object)), "missing labels"),
        (Logistic, (A[:, 0], B), "one row per sample"),
        (Logistic, (A, B[:3]), "each of A's 4 rows"),
        (Logistic, (A, [1, 1, 1, 1]), "two classes, but b has 1"),
        (Logistic, (A, [0, 1, 2, 1]), "two classes, but b has 3"),
        (Logistic, (A, B, -1), "lam must be"),
        (Logistic, (A, B, np.nan), "lam must be"),
        (Logistic, (A * 1j, B), "real numbers"),
        (Logistic, ([[1, 2], [3]], [0, 1]), "rectangular"),
        (Logistic, (pd.DataFrame({"town": list("abcd")}), B), "real numbers"),
        (Logistic, (sparse.csr_array(A), B), "sparse"),
        (SpherePenalty, (LOGISTIC, 1, -1), "weight must be"),
    ],
)
def test_invalid_input_error_messages(model, arguments, message_pattern):
    with pytest.raises((TypeError, ValueError), match=message_pattern):
        model(*arguments)


@pytest.mark.parametrize("convert", [np.ndarray.tolist, np.int32, np.asfortranarray, pd.DataFrame])
def test_array_like_inputs(convert):
    problem = Logistic(convert(A), convert(np.array(B)[:, None]))
    assert problem.grad([1, -1]) == pytest.approx(Logistic(A, B).grad([1, -1]))


def test_problem_is_frozen_and_input_stays_writable():
    problem = LeastSquares(A, B)
    assert A.flags.writeable
    with pytest.raises(ValueError, match="read-only"):
        problem.A[0, 0] = 1
    with pytest.raises(dataclasses.FrozenInstanceError):
        problem.lam = 1


@pytest.mark.parametrize("values", [[3, 2, 1], [3, -2, 1], [3, 1, 0], [0, 0, 0], [-1, -1, -1]])
def test_solve_positive_gives_descent_direction(values):
    Q = np.linalg.qr(SQUARES.A[:3, :3])[0]
    H, g = Q * values @ Q.T, X[:3]
    assert g @ solve_positive(H, g) > 0
    if min(values) > 0:
        assert H @ solve_positive(H, g) == pytest.approx(g)


def test_solve_positive_rejects_shape_mismatch():
    with pytest.raises(ValueError, match=r"got shapes \(2, 2\) and \(3,\)"):
        solve_positive(np.eye(2), np.ones(3))
