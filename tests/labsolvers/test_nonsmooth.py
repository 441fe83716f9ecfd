"""Terms, the update rules of nonsmooth and adaptive solvers, and optima on difficult data."""

import tracemalloc
import warnings
from dataclasses import fields
from itertools import islice

import numba
import numpy as np
import pytest
from custom_problems import Norm
from scipy import optimize
from sklearn import linear_model, neural_network, svm

import labsolvers
from autograder.exercises.model_answers import get_model_answer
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
    datasets,
    run,
    solvers,
)

RNG = np.random.default_rng(0)
SETS = [Box(-0.2, 0.4), Box([-1, 0, 0.1, 0, -2, 0], [0, 0, 1, 2, 2, 0.3]), Simplex(), L1Ball(0.7)]
SQUARES = datasets.lab_problem("least_squares", n=60, d=6, lam=0)
LASSO = Composite(SQUARES, L1(0.1))


def make_difficult_datasets(model):
    A, b = datasets.lab_data(model, n=200, d=10)
    load_real = datasets.diabetes if model == "least_squares" else datasets.breast_cancer
    return {
        "real": (load_real()[0][:, 1:], load_real()[1]),
        "real, raw": (load_real(False)[0][:, 1:], load_real()[1]),
        "unscaled": (A * np.logspace(-3, 3, 10), b),
        "collinear": (np.column_stack([A, A[:, :2], A[:, 2] + A[:, 3], np.zeros(200)]), b),
        "wide": datasets.lab_data(model, n=30, d=150),
    }


DATA = {
    LeastSquares: make_difficult_datasets("least_squares"),
    Logistic: make_difficult_datasets("logistic"),
}
parametrize_dataset = pytest.mark.parametrize("case", DATA[Logistic])
parametrize_intercept = pytest.mark.parametrize("intercept", [False, True])


def solve_and_verify(problem):
    """Return `minimize`'s x, after asserting that it agrees with the independent `optimum`."""
    trace = solvers.minimize(problem)
    assert trace.status == "converged"
    assert trace.loss == pytest.approx(problem.optimum.loss, rel=1e-8, abs=1e-20)
    return trace.x


def fit_coefficients(model, A, b):
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        model.fit(A, b)
    return np.append(model.intercept_ if model.fit_intercept else [], model.coef_)


def assert_no_worse(problem, x, reference_x, rtol=1e-6):
    """Assert that `reference_x` has a loss within `rtol` of that of `x`, and no lower."""
    assert (
        problem.loss(reference_x) * (1 - rtol)
        <= problem.loss(x)
        <= problem.loss(reference_x) * (1 + 1e-8)
    )


@parametrize_dataset
@parametrize_intercept
@pytest.mark.parametrize("lam", [0, 0.1])
def test_lasso_matches_sklearn(case, intercept, lam):
    A, b = DATA[LeastSquares][case]
    problem = Composite(LeastSquares(A, b, lam, intercept), L1(0.05))
    options = {"fit_intercept": intercept, "tol": 1e-13, "max_iter": 10**6}
    reference_x = fit_coefficients(
        linear_model.ElasticNet(0.05 + lam, l1_ratio=0.05 / (0.05 + lam), **options), A, b
    )
    x = solve_and_verify(problem)
    assert_no_worse(problem, x, reference_x, 1e-9)
    assert case == "collinear" or np.array_equal(x == 0, reference_x == 0)


@parametrize_dataset
@parametrize_intercept
def test_l1_logistic_matches_sklearn(case, intercept):
    A, b = DATA[Logistic][case]
    problem = Composite(Logistic(A, b, intercept=intercept), L1(0.02))
    options = {"solver": "newton-cd-gram", "tol": 1e-9, "fit_intercept": intercept}
    reference_x = linear_model.LogisticRegression(alpha=len(b) / 50, l1_ratio=1, **options)
    assert_no_worse(problem, solve_and_verify(problem), fit_coefficients(reference_x, A, b), 1e-5)


@parametrize_dataset
@pytest.mark.parametrize("model", DATA)
@pytest.mark.parametrize("term", [Box(-0.1, 0.2), Simplex(), L1Ball(1.5)], ids=repr)
def test_constrained_optimum_has_small_frank_wolfe_gap(case, model, term):
    """By convexity, f(x) − f* is at most the maximum of ∇f(x)·(x − s) over the set."""
    problem = Composite(model(*DATA[model][case]), term)
    x = solve_and_verify(problem)
    g, ones = problem.smooth.grad(x), np.ones((1, problem.d))
    if isinstance(term, Box):
        minimum = optimize.linprog(g, bounds=(term.lower, term.upper)).fun
    elif isinstance(term, Simplex):
        minimum = optimize.linprog(g, A_eq=ones, b_eq=1).fun
    else:
        minimum = optimize.linprog(np.r_[g, -g], np.c_[ones, ones], term.radius).fun
    assert term.value(x) == 0
    assert g @ x - minimum < 1e-6 * problem.loss(problem.start())


@parametrize_dataset
def test_nonnegative_least_squares_matches_scipy(case):
    A, b = DATA[LeastSquares][case]
    problem = Composite(LeastSquares(A, b), Box(lower=0))
    minimum = optimize.nnls(A, b)[1] ** 2 / (2 * len(b))
    assert problem.loss(solve_and_verify(problem)) == pytest.approx(minimum, rel=1e-9, abs=1e-20)


@parametrize_dataset
@parametrize_intercept
def test_svm_matches_sklearn_or_scipy(case, intercept):
    A, b = DATA[Logistic][case]
    A, b = A[:100], b[:100]
    problem = Hinge(A, b, 0.05, intercept)
    if "raw" in case or case == "unscaled":  # where libsvm and liblinear take minutes
        n, d, scale = problem.n, problem.d, problem.feature_scales
        costs, ridge = (
            np.r_[np.zeros(d), np.full(n, 1 / n)],
            np.r_[problem.ridge / scale**2, [0] * n],
        )
        margins = np.c_[problem.design * problem.b[:, None] / scale, np.eye(n)]
        result = optimize.minimize(
            lambda z: (costs @ z + ridge @ z**2 / 2, costs + ridge * z),
            np.ones(d + n),
            method="SLSQP",
            jac=True,
            bounds=[(None, None)] * d + [(0, None)] * n,
            constraints=optimize.LinearConstraint(margins, 1),
            options={"ftol": 1e-14, "maxiter": 2000},
        )
        reference_x = result.x[:d] / scale
    elif intercept:
        estimator = svm.SVC(C=20 / len(b), kernel="linear", tol=1e-9).fit(A, b)
        reference_x = np.append(estimator.intercept_, estimator.coef_)
    else:
        options = {"fit_intercept": False, "tol": 1e-10, "max_iter": 10**6, "random_state": 0}
        reference_x = fit_coefficients(svm.LinearSVC(C=20 / len(b), loss="hinge", **options), A, b)
    assert_no_worse(problem, solve_and_verify(problem), reference_x, 1e-4)


@pytest.mark.parametrize("model", DATA)
@pytest.mark.parametrize("term", [Simplex(), Box(-0.01, 0.01), L1(0.01)], ids=repr)
def test_wide_composite_avoids_full_hessian(model, term):
    A, b = datasets.lab_data(n=40, d=3000)
    problem = Composite(model(A / 30, b), term)
    solve_and_verify(Composite(model(A[:, :200], b), term))  # loading a kernel allocates too
    tracemalloc.start()
    x = solvers.minimize(problem).x
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 3000**2 / 2
    assert problem.prox(x - problem.smooth.grad(x), 1) == pytest.approx(x, abs=1e-9)


def test_working_set_is_rechecked_after_step():
    A, b = datasets.lab_data(n=40, d=300)
    problem = Composite(Logistic(A * np.logspace(-2, 3, 300), b), Simplex())
    g = problem.smooth.grad(x := solve_and_verify(problem))
    assert g @ x - g.min() < 1e-8


@pytest.mark.parametrize("scale", [1e-8, 1e8])
def test_nonsmooth_optimum_is_scale_invariant(scale):
    A, b = SQUARES.A, SQUARES.b
    assert solve_and_verify(
        Composite(LeastSquares(A * scale, b), L1(0.1 * scale))
    ) == pytest.approx(LASSO.optimum.x / scale)
    assert solve_and_verify(Hinge(A * scale, b > 0, 0.1 * scale**2)) * scale == pytest.approx(
        Hinge(A, b > 0, 0.1).optimum.x, abs=1e-4
    )


def test_zero_penalty_on_separable_data_diverges():
    problem = Composite(Logistic(*datasets.lab_data(n=20, d=40)), L1(0))
    with pytest.warns(UserWarning, match="separable"):
        assert solvers.minimize(problem).status == "diverged"


@pytest.mark.parametrize("term", [L1(0.3), *SETS], ids=repr)
@pytest.mark.parametrize("size", [0.1, 3, 1e4])
def test_prox_variational_inequality(term, size):
    v = size * RNG.normal(size=6)
    x = term.prox(v, 0.5)
    assert term.value(x) < np.inf
    for other in (term.prox(u, 0.5) for u in RNG.normal(size=(50, 6))):
        slack = 0.5 * (term.value(other) - term.value(x)) - (v - x) @ (other - x)
        assert slack >= -1e-12 * max(size, 1) ** 2


@pytest.mark.parametrize("term", SETS, ids=repr)
def test_linear_minimiser_is_limit_of_projection(term):
    g = RNG.normal(size=6)
    assert term.linear_minimiser(g) == pytest.approx(term.prox(-1e17 * g, 1))
    assert term.value(np.full(6, 5.0)) == np.inf


@pytest.mark.parametrize(
    "original",
    [
        L1(0.3),
        *SETS,
        LASSO,
        Hinge(SQUARES.A, SQUARES.b > 0, 1, True),
        Network(SQUARES.A[:, :1], SQUARES.b > 0, 0.1, 1),
    ],
    ids=repr,
)
def test_dataclass_fields_round_trip(original):
    rebuilt = type(original)(*(getattr(original, field.name) for field in fields(original)))
    x = np.full(getattr(original, "d", 6), 1 / 6)
    method = "loss" if hasattr(original, "loss") else "value"
    assert getattr(rebuilt, method)(x) == getattr(original, method)(x)


@pytest.mark.parametrize(
    ("call", "message_pattern"),
    [
        (lambda: L1(-1), "weight must be"),
        (lambda: L1Ball(0), "radius must be"),
        (lambda: Box(1, 0), "empty"),
        (lambda: Box(np.nan, 0), "empty"),
        (lambda: Box([0, 0], [1, 1, 1]), "same length"),
        (lambda: run(solvers.ista, Composite(SQUARES, Box([0, 0], 1))), "2 bounds, for 6"),
        (lambda: run(solvers.frank_wolfe, Composite(SQUARES, Box(0))), "infinite bound"),
        (lambda: run(solvers.ista, Composite(SQUARES, Simplex()), np.ones(6)), "x0 is outside"),
        (lambda: Composite(SQUARES, Simplex), "term must be an object"),
        (lambda: Composite(SQUARES, 0.1), "term must be an object"),
        (lambda: Composite(LASSO, Box(0)), "must be smooth"),
        (lambda: Hinge(SQUARES.A, SQUARES.b > 0), "lam must be a positive"),
        (lambda: Network(SQUARES.A, np.ones(60)), "at least two classes"),
        (lambda: solvers.lasso_gap(Composite(SQUARES, Norm(1)), np.ones(6)), "LeastSquares and L1"),
    ],
)
def test_invalid_input_error_messages(call, message_pattern):
    with pytest.raises((TypeError, ValueError), match=message_pattern):
        call()


def test_ista_and_fista_convergence_rates():
    k, constant = np.arange(1, 61), LASSO.L * LASSO.optimum.x @ LASSO.optimum.x
    slow, fast = (
        run(solver, LASSO, max_iter=60, tol=0).gaps[1:] for solver in (solvers.ista, solvers.fista)
    )
    assert (slow <= constant / (2 * k)).all()
    assert (fast <= 2 * constant / (k + 1) ** 2).all()
    assert fast[20] < slow[20] / 10


def test_fista_without_penalty_matches_agd():
    trace = run(solvers.fista, Composite(SQUARES, L1(0)), max_iter=9)
    assert trace.iterates == pytest.approx(run(solvers.agd, SQUARES, max_iter=9).iterates)


def test_cyclic_lasso_epochs_match_sklearn():
    options = {"fit_intercept": False, "tol": 0, "max_iter": 3, "precompute": False}
    reference_x = fit_coefficients(linear_model.Lasso(0.1, **options), SQUARES.A, SQUARES.b)
    trace = run(solvers.lasso_coordinate_descent, LASSO, epochs=[np.arange(6)] * 3)
    assert trace.x == pytest.approx(reference_x)
    assert trace.passes[-1] == 3


def test_lasso_gap_is_primal_minus_dual():
    A, b, n = SQUARES.A, SQUARES.b, SQUARES.n
    for x in RNG.normal(size=6), 0.9 * LASSO.optimum.x, LASSO.optimum.x:
        r = b - A @ x
        theta = r * min(1, 0.1 * n / np.abs(r @ A).max())
        dual = (b @ b - (b - theta) @ (b - theta)) / (2 * n)
        assert solvers.lasso_gap(LASSO, x) == pytest.approx(LASSO.loss(x) - dual, abs=1e-13)
    assert abs(solvers.lasso_gap(LASSO, LASSO.optimum.x)) < 1e-11


def test_frank_wolfe_averages_vertices():
    problem = Composite(SQUARES, L1Ball(2))
    x = run(solvers.frank_wolfe, problem, max_iter=3).iterates
    vertices = [problem.term.linear_minimiser(SQUARES.grad(point)) for point in x[:3]]
    assert x[3] == pytest.approx(np.average(vertices, axis=0, weights=[1, 2, 3]))


@pytest.mark.filterwarnings("error")
def test_mirror_descent_update_and_overflow():
    problem, x = Composite(SQUARES, Simplex()), np.array([0, 0.1, 0.2, 0.3, 0.2, 0.2])
    weights = x * np.exp(-0.2 * SQUARES.grad(x))
    assert next(solvers.mirror_descent(problem, x, 0.2)) == pytest.approx(weights / weights.sum())
    for point in islice(solvers.mirror_descent(problem, x, 1e6), 5):
        assert point.sum() == pytest.approx(1)


def test_dual_step_is_exact_and_handles_zero_row():
    problem = Hinge([[3.0, 4.0], [0, 0], [0.1, 0]], [1, 0, 0], 1 / 3)
    x = run(solvers.dual_coordinate_ascent, problem, epochs=[[0], [1], [2]], tol=0).iterates
    assert x[1] @ [3, 4] == pytest.approx(1)  # on the margin
    assert x[2] == pytest.approx(x[1])
    assert x[3] - x[2] == pytest.approx([-0.1, 0])  # clipped at α = 1


def test_adam_matches_sklearn():
    batches, x = np.array_split(np.arange(60), [25, 50]), np.ones(6)
    optimizer = neural_network._stochastic_optimizers.AdamOptimizer([x], 0.05, epsilon=1e-14)
    for rows in batches * 2:
        optimizer.update_params([x], [SQUARES.subset(rows).grad(x)])
    settings = {"step": 0.05, "epochs": [np.arange(60)] * 2, "batch_size": 25}
    assert run(solvers.adam, SQUARES, np.ones(6), **settings).x == pytest.approx(x, rel=1e-7)


def test_adagrad_steps_on_constant_gradient():
    problem = LeastSquares(np.ones((4, 1)), np.full(4, 1e9))
    trace = run(solvers.adagrad, problem, step=1, max_iter=2, batch_size=3)
    assert trace.x == pytest.approx([sum(k**-0.5 for k in (1, 2, 3, 4))])


def test_subgradient_accepts_step_schedule():
    scheduled = run(solvers.subgradient, LASSO, max_iter=5, step=lambda k: 0.1 / np.sqrt(k + 1))
    assert scheduled.x == pytest.approx(run(solvers.subgradient, LASSO, max_iter=5, step=0.1).x)


def test_network_gradient_and_digit_accuracy():
    small = Network(SQUARES.A, np.digitize(SQUARES.b, [-1, 1]), 0.1, hidden=3)
    assert optimize.check_grad(small.loss, small.grad, small.start()) < 1e-6
    A, digit = datasets.ten_digits()
    names = np.array(list("abcdefghij"))[digit.astype(int)]
    network = Network(A[::2], names[::2], 1e-4)
    x = run(solvers.adam, network, max_iter=20).x
    assert (network.predict(x, A[1::2]) == names[1::2]).mean() > 0.93
    assert network.predict_proba(x).sum(axis=1) == pytest.approx(1)


@pytest.mark.parametrize(
    ("name", "problem"),
    [(name, LASSO) for name in ("ista", "fista", "lasso_coordinate_descent")]
    + [(name, Composite(SQUARES, Simplex())) for name in ("frank_wolfe", "mirror_descent")]
    + [("dual_coordinate_ascent", Hinge(SQUARES.A, SQUARES.b > 0, 0.1))]
    + [(name, SQUARES) for name in ("adagrad", "adam")],
)
def test_extracted_solver_runs_with_public_names(name, problem):
    namespace = {"np": np, "njit": numba.njit, **vars(labsolvers)}
    exec(get_model_answer(name), namespace)
    extracted, reference = (
        run(s, problem, max_iter=3) for s in (namespace[name], getattr(solvers, name))
    )
    assert extracted.iterates == pytest.approx(reference.iterates)
