"""Recompute the numbers in the homework solutions. `test_4_2_*` checks problem 4.2."""

import re
from itertools import count, product
from pathlib import Path

import numpy as np
import pytest
from booktools import first_order_rates, second_order_rates
from numpy.testing import assert_allclose
from scipy import optimize, special
from sklearn.linear_model import Lasso

from labsolvers import LeastSquares, Logistic, run, solvers

PROJECT_ROOT = Path(__file__).parents[2]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def assert_in_solution(request):
    """Return a function that asserts that formatted values occur in this problem's solution."""
    chapter, number = request.node.name.split("_")[1:3]
    (file,) = PROJECT_ROOT.glob(f"homework/solutions/{int(chapter):02}-*.md")
    solution = file.read_text("utf-8").split("\n## ")[int(number)].replace("{,}", ",")
    solution = re.sub(r" \\times 10\^(?:\{(-?\d+)\}|(\d))", r"e\1\2", solution)

    def assert_values(format_spec, *values):
        for value in values:
            text = re.sub(r"e\+?(-?)0*", r"e\1", format(value, format_spec))
            assert re.search(rf"(?<![\d.]){re.escape(text)}(?!\d)", solution), text

    return assert_values


def find_first_integer(predicate):
    """Return the smallest k ≥ 1 that satisfies `predicate`."""
    return next(k for k in count(1) if predicate(k))


def find_minimiser(f, low=-10, high=10):
    return optimize.minimize_scalar(f, bounds=(low, high), options={"xatol": 1e-10}).x


def make_quadratic(H, minimiser):
    A = np.sqrt(len(H)) * np.linalg.cholesky(H).T
    return LeastSquares(A, A @ minimiser)


def make_two_group_problem(positive_count=15):
    A = np.column_stack([np.ones(60), np.arange(60) >= 40])
    return Logistic(A, np.repeat([1.0, -1, 1, -1], [10, 30, positive_count, 20 - positive_count]))


@pytest.mark.parametrize(
    "chapter", sorted(PROJECT_ROOT.glob("book/[0-9]*.md")), ids=lambda path: path.stem
)
def test_chapter_has_two_problems_with_matching_solutions(chapter):
    files = sorted(PROJECT_ROOT.glob(f"homework/*/{chapter.name[:2]}-*.md"))
    problems, solutions = (file.read_text("utf-8") for file in files)
    problem_labels = re.findall(r"^(?:- )?(## .*|\([a-z]\))", problems, re.M)
    assert problem_labels == re.findall(r"^(## .*|\([a-z]\))", solutions, re.M)
    assert problems.count("\n## ") == 2


def test_1_1_huber():
    for outlier in (3, 10, 1000):
        optimal_x = find_minimiser(
            lambda x, b=(0, 1, 2, 3, outlier): special.huber(1, x - np.array(b)).sum()
        )
        assert optimal_x == pytest.approx(2, abs=1e-4)


def test_1_2_two_groups(assert_in_solution):
    problem = make_two_group_problem()
    assert_allclose(problem.optimum.x, np.log([1 / 3, 9]))
    assert_allclose(16 * problem.hess(problem.optimum.x), [[3, 1], [1, 1]])
    assert_in_solution(".3f", make_two_group_problem(20).loss(np.array([-np.log(3), 50])))


def test_2_1_smooth_maximum(rng):
    for x in rng.normal(size=(20, 3)):
        assert 0 <= 0.3 * special.logsumexp(x / 0.3) - x.max() <= 0.3 * np.log(3)
        H = optimize.approx_fprime(x, lambda x: special.softmax(x / 0.3))
        smallest, *_, largest = np.linalg.eigvalsh(H)
        assert abs(smallest) < 1e-6 and largest <= 1 / 0.6


def test_2_2_centring(assert_in_solution):
    problem = LeastSquares(np.array([[1.0, 9], [1, 11]]), np.zeros(2))
    assert_in_solution(".2f", problem.L)
    assert_in_solution(",.0f", problem.L / problem.mu)
    assert_in_solution(".3f", 1e-3 / problem.mu)
    assert_in_solution(".1e", 1e-6 / (2 * problem.mu))


@pytest.mark.parametrize("k", [1, 5, 40])
def test_3_1_tightness(k):
    c, x = 1 / (2 * k + 1), 1.0
    for _ in range(k):
        x -= np.clip(x, -c, c)
    assert special.huber(c, x) == pytest.approx(1 / (4 * k + 2))
    assert find_minimiser(lambda h: -np.log(h * (1 - h) ** (2 * k)), 0, 0.9) == pytest.approx(
        c, rel=1e-5
    )


def test_3_2_early_stopping(assert_in_solution):
    problem = make_quadratic(np.diag([1, 0.01, 0.0001]), np.ones(3))
    early = run(solvers.gd, problem, max_iter=100, step=1.0).x
    ridge = LeastSquares(problem.A, problem.b, lam=0.01).optimum.x
    assert_in_solution("#.3g", *early, *ridge)
    assert (ridge <= early).all() and (early <= 2 * ridge).all()


@pytest.mark.parametrize("k", [1, 4, 20])
def test_4_1_lower_bound(k):
    d = 2 * k + 1
    differences = np.eye(d + 1, d) - np.eye(d + 1, d, -1)
    problem = LeastSquares(np.sqrt(d + 1) * differences, np.sqrt(d + 1) * np.eye(d + 1)[0])
    optimal_x, trace = problem.optimum.x, run(solvers.agd, problem, max_iter=k)
    assert_allclose(optimal_x, (d - np.arange(d)) / (d + 1))
    assert problem.L <= 4 and not trace.x[k:].any()
    min_reachable_gap = (
        LeastSquares(problem.A[:, :k], problem.b).optimum.loss - problem.optimum.loss
    )
    assert min_reachable_gap == pytest.approx(1 / (4 * (k + 1)))
    assert trace.gaps[-1] >= min_reachable_gap >= 12 * (optimal_x @ optimal_x) / (32 * (k + 1) ** 2)


def test_4_2_critical_damping(assert_in_solution):
    problem, k = make_quadratic(np.diag([0.01, 1]), np.zeros(2)), np.arange(201)
    trace = run(first_order_rates.iterate_constant_momentum, problem, [1.0, 0], tol=0)
    assert_allclose(trace.iterates[:, 0], (1 + 0.1 * k) * 0.9**k)
    assert_in_solution(
        ",d", np.argmax(trace.distances <= 1e-6), find_first_integer(lambda k: 0.99**k <= 1e-6)
    )


def test_5_1_order(assert_in_solution):
    problem = make_quadratic(np.array([[1, 0.9], [0.9, 1]]), np.zeros(2))

    def measure_contraction(j):
        steps = np.array([[0], [j]])
        losses = run(solvers.coordinate_descent, problem, [1.0, 1], 2, 0, epochs=steps).losses
        return losses[2] / losses[1]

    for rate in (
        measure_contraction(1),
        (measure_contraction(0) + measure_contraction(1)) / 2,
        1 - problem.mu / 2,
    ):
        assert_in_solution(".3g", rate, np.ceil(np.log(1e-6) / np.log(rate)))


def test_5_2_greedy(assert_in_solution, rng):
    problem, x = LeastSquares(rng.normal(size=(9, 4)), np.zeros(9)), np.ones(4)
    for _ in range(20):
        previous_loss, j = problem.loss(x), np.abs(problem.grad(x)).argmax()
        x[j] -= problem.grad(x)[j] / problem.L_coordinates[j]
        assert (
            problem.loss(x) <= (1 - problem.mu / (4 * problem.L_coordinates.max())) * previous_loss
        )
    assert_in_solution(".0f", sum(50 / remaining_count for remaining_count in range(1, 51)))


def test_6_1_projections():
    angles = np.radians([0, 120, 240])
    problem = LeastSquares(np.column_stack([np.cos(angles), np.sin(angles)]), np.zeros(3))

    def compute_squared_error(rows):
        settings = {"step": 1.0, "batch_size": 1, "epochs": [np.array(rows)]}
        return run(solvers.minibatch_sgd, problem, [0.6, 0.8], 1, 0, **settings).distances[-1] ** 2

    assert np.mean(
        [compute_squared_error(r) for r in product(range(3), repeat=3)]
    ) == pytest.approx(1 / 8)
    assert compute_squared_error([0, 1, 2]) == pytest.approx(compute_squared_error([0]) / 16)


def test_6_2_wrong_mu(assert_in_solution):
    t = np.arange(2, 10_000)
    for c in (0.1, 0.5, 0.9):
        assert ((1 - c) * np.cumprod(1 - c / t) >= (1 - c) / t**c).all()
    assert_in_solution(".1e", optimize.brentq(lambda t: 0.81 / t**0.2 - 0.01, 1, 1e12))


@pytest.mark.parametrize("x", [-1, 0.49, 0.51, 2])
def test_7_1_control_variate(x):
    h = np.array([1.0, 2, 7])
    assert find_minimiser(lambda theta: np.var(h * x - theta * h)) == pytest.approx(x)
    assert (np.var(h * x - h) > np.var(h * x)) == (x < 0.5)


@pytest.mark.parametrize("p", [0.01, 0.2, 1])
def test_7_2_loopless_svrg(p, rng):
    problem = Logistic(rng.normal(size=(6, 2)), np.array([1.0, -1] * 3), lam=0.1)
    optimal_x, step = problem.optimum.x, 1 / (6 * problem.L_max)

    def compute_gradients(x):
        return problem.slopes(problem.A @ x)[:, None] * problem.A + problem.lam * x

    def evaluate_lyapunov(points, snapshot):
        error = (
            np.sum((compute_gradients(snapshot) - compute_gradients(optimal_x)) ** 2) / problem.n
        )
        return np.mean(np.sum((points - optimal_x) ** 2, axis=-1)) + 4 * step**2 / p * error

    for x, snapshot in rng.normal(size=(50, 2, 2)):
        next_iterates = x - step * (
            compute_gradients(x) - compute_gradients(snapshot) + problem.grad(snapshot)
        )
        expected_next_value = p * evaluate_lyapunov(next_iterates, x) + (1 - p) * evaluate_lyapunov(
            next_iterates, snapshot
        )
        assert expected_next_value <= (1 - min(step * problem.mu, p / 2)) * evaluate_lyapunov(
            x, snapshot
        )


def test_8_1_exact_search(assert_in_solution):
    h, x = np.array([1, 100]), np.array([100.0, 1])
    for k in count(1):
        g = h * x
        x = x - (g @ g) / (g @ (h * g)) * g
        assert_allclose(x, (99 / 101) ** k * np.array([100, (-1) ** k]))
        if h @ x**2 <= 1e-6 * 10_100:
            assert_in_solution("d", k)
            return


def test_8_2_interpolation(assert_in_solution):
    step = solvers.armijo(lambda x: 500 * x**2, 1.0, -1000.0, -1e6)
    assert step == 2**-9
    assert_in_solution(".3f", 1 - 1000 * step)
    assert_in_solution(".1e", 1 / (2 * (np.exp(20) - 21)))
    assert_in_solution(".4f", find_minimiser(lambda step: np.exp(20 * step) - 21 * step, 0, 1))


def test_9_1_reciprocal(assert_in_solution):
    assert_in_solution(".1e", 0.25**2**4, 0.25**2**5)
    for x in (0.01, 0.25, 0.6, 50):
        e, direction = 1 - 3 * x, -(3 - 1 / x) * x**2
        assert 1 - 3 * (x + direction) == pytest.approx(e**2)
        damped = 1 - 3 * (x + direction / (1 + abs(e)))
        assert damped == pytest.approx(2 * e**2 / (1 + e) if e > 0 else 0)


def test_9_2_reweighting(assert_in_solution):
    unit_step_search = second_order_rates.make_fixed_step_search(1.0)
    iterates = run(
        solvers.newton, make_two_group_problem(), max_iter=2, line_search=unit_step_search
    ).iterates
    assert_allclose(iterates[1], [-1, 2])
    assert_in_solution(".4f", *iterates[2], *make_two_group_problem().optimum.x)


def test_10_1_least_change(rng):
    def compute_divergence(X, B):
        ratio = np.linalg.solve(B, X)
        return np.trace(ratio) - np.log(np.linalg.det(ratio)) - len(B)

    B, X = (root @ root.T for root in rng.normal(size=(2, 4, 6)))
    s = rng.normal(size=4)
    updated = solvers.bfgs_update(B, s, X @ s)
    assert compute_divergence(X, B) == pytest.approx(
        compute_divergence(X, updated) + compute_divergence(updated, B)
    )


def test_10_2_two_steps():
    Q, x, B = np.diag([1.0, 2]), np.array([2.0, 1]), np.eye(2)
    for step, expected in [(2 / 3, np.array([[5, 1], [1, 11]]) / 6), (3 / 4, Q)]:
        s = -step * np.linalg.solve(B, Q @ x)
        x, B = x + s, solvers.bfgs_update(B, s, Q @ s)
        assert s @ Q @ x == pytest.approx(0)
        assert_allclose(B, expected, atol=1e-12)
    assert_allclose(x, 0, atol=1e-12)


def test_11_1_outlier(assert_in_solution):
    assert_in_solution(",d", find_first_integer(lambda j: 4 * (999 / 1001) ** (2 * j) <= 1e-10))
    h = np.linspace(1, 4, 1000)
    chebyshev = np.polynomial.Chebyshev.basis(12, domain=[1, 4])
    assert_in_solution(".1e", np.max(((1 - h / 1e6) * chebyshev(h) / chebyshev(0)) ** 2))


def test_11_2_biased_step():
    ratios = 5 / np.array([1, 9])
    assert ratios.mean() == pytest.approx(25 / 9)
    assert np.log(np.abs(1 - ratios)).mean() == pytest.approx(np.log(4 / 3))
    step = find_minimiser(lambda step: np.mean((1 - step * ratios) ** 2))
    assert_allclose([step, np.mean((1 - step * ratios) ** 2)], [9 / 41, 16 / 41], rtol=1e-6)


@pytest.mark.parametrize("w", [0.3, 1, 4.5])
def test_12_1_exact_penalty(w):
    assert find_minimiser(lambda t: t**2 / 2 + w * (t - 1) ** 2) == pytest.approx(
        1 - 1 / (1 + 2 * w)
    )
    assert find_minimiser(lambda t: t**2 / 2 + w * abs(t - 1)) == pytest.approx(min(w, 1))


def test_12_2_multipliers():
    nu = 0.0
    for k in range(1, 7):
        h = find_minimiser(lambda h, nu=nu: (1 + h) ** 2 / 2 + nu * h + 4.5 * h**2)
        nu += 9 * h
        assert h == pytest.approx(-(10.0**-k), rel=0.01)


def test_13_1_halving(assert_in_solution):
    assert_in_solution("d", np.array([81, 27, 9, 3, 1]) @ np.diff([0, 1, 3, 9, 27, 81]))
    steps, errors = np.array([0.5, 0.05]), [np.ones(2)]
    for _ in range(81):
        errors.append((1 - steps) ** 2 * errors[-1] + steps**2)
    assert_in_solution(
        ".3g", *errors[1], *errors[81], find_first_integer(lambda t: errors[t][1] < errors[t][0])
    )


def test_13_2_winners_curse(assert_in_solution, rng):
    assert_in_solution(".4f", -0.02 * 58 / 60)
    assert_in_solution(".3f", 3 / 4 - 1 / 60)
    noise = rng.uniform(-0.02, 0.02, size=(60, 40_000))
    min_noise = noise[1:].min(axis=0)
    assert_allclose(
        [min_noise.mean(), np.mean(min_noise < noise[0] - 0.01)], [-0.0193, 0.733], rtol=0.01
    )


def test_14_1_ratios(assert_in_solution):
    ratios = np.array([2, 8, 25]) / [1, 4, 100]
    assert_in_solution(".2f", ratios.mean(), (1 / ratios).mean())
    assert ratios.prod() == 1


def test_14_2_enough_digits(assert_in_solution):
    q = 0.9 ** np.arange(300)
    risks, gaps = (q**2 + (1 - q) ** 2 / 1e4) / 2, q**2 * (1 + 1e-4) / 2
    sufficient_step_count = np.argmax(risks <= 1.1 * risks[-1])
    assert_in_solution("d", sufficient_step_count, np.argmax(gaps <= 1e-16), risks.argmin())
    assert_in_solution(".1e", gaps[sufficient_step_count])


def test_15_1_envelope():
    for v in (-3, -0.4, 0.2, 2.5):
        z = find_minimiser(lambda z, v=v: abs(z) + (z - v) ** 2 / 1.4)
        assert abs(z) + (z - v) ** 2 / 1.4 == pytest.approx(special.huber(0.7, v) / 0.7)
        slope = optimize.approx_fprime(v, lambda v: special.huber(0.7, v) / 0.7)
        assert slope == pytest.approx((v - z) / 0.7, abs=1e-6)


def test_15_2_lasso_path(assert_in_solution):
    problem = make_quadratic(np.array([[1, 0.5], [0.5, 1]]), [4, -2])
    assert_allclose(problem.grad(np.zeros(2)), [-3, 0], atol=1e-12)
    for w, x in [(3.1, [0, 0]), (2, [1, 0]), (1, [2, 0]), (0.5, [3, -1]), (0.1, [3.8, -1.8])]:
        fit = Lasso(w, fit_intercept=False, tol=1e-12).fit(problem.A, problem.b)
        assert_allclose(fit.coef_, x, atol=1e-8)
    points = np.array([[3, -1], [2.5, 0]])
    values = [problem.loss(x) - problem.loss(0 * x) + np.abs(x).sum() / 2 for x in points]
    assert_in_solution(".4g", *values, values[1] - values[0])


def test_16_1_projected_newton(assert_in_solution):
    problem = make_quadratic(np.array([[1, 0.5], [0.5, 1]]), [2, -1])
    x = optimal_x = optimize.nnls(problem.A, problem.b)[0]
    for _ in range(200):
        x = np.maximum(x - 0.2 * np.linalg.solve(problem.hess(x), problem.grad(x)), 0)
    assert_allclose([optimal_x, x], [[1.5, 0], [2, 0]])
    assert_in_solution(".3g", problem.loss(optimal_x), problem.loss(x), problem.grad(optimal_x)[1])


def test_16_2_entropy(assert_in_solution):
    c, x = np.array([0, 1, 1]), np.full(3, 1 / 3)
    assert_in_solution("d", find_first_integer(lambda k: c @ special.softmax(-k * c) <= 1e-6))
    for k in range(1, 6):
        x = special.softmax(np.log(x) - 3 * (c + 0.5 * np.log(x) + 0.5))
        assert_allclose(x, special.softmax(-c * (1 - (1 - 3 * 0.5) ** k) / 0.5))


def test_17_1_water_filling(assert_in_solution):
    def solve_allocation(budget):
        budget_constraint = optimize.LinearConstraint(np.ones(3), ub=budget)
        options = {"bounds": optimize.Bounds(0), "constraints": budget_constraint, "tol": 1e-14}
        return optimize.minimize(
            lambda x: -np.log(x + np.array([1, 2, 4])).sum(), [0] * 3, **options
        )

    assert_allclose(
        [solve_allocation(3).x, solve_allocation(5).x], [[2, 1, 0], [3, 2, 0]], atol=1e-5
    )
    assert_in_solution(".4f", solve_allocation(3).fun - solve_allocation(3.3).fun)


def test_17_2_svm(assert_in_solution):
    rows = np.array([2, 1])

    def compute_primal_dual(alpha, lam):
        x = alpha @ rows / (2 * lam)
        ridge = lam / 2 * x**2
        return x, np.maximum(1 - rows * x, 0).mean() + ridge, np.mean(alpha) - ridge

    table = [(4, 3 / 8, [1, 1]), (2, 0.5, [0.5, 1]), (0.8, 0.625, [0, 1]), (0.2, 1, [0, 0.4])]
    for lam, optimal_x, alpha in table:
        x, primal, dual = compute_primal_dual(alpha, lam)
        assert_allclose([x, primal], [optimal_x, dual])
    alpha = np.zeros(2)
    for i in (0, 1, 0):
        other_alphas, axis = alpha * (np.arange(2) != i), np.eye(2)[i]
        alpha[i] = find_minimiser(
            lambda a, other_alphas=other_alphas, axis=axis: (
                -compute_primal_dual(other_alphas + a * axis, 2)[2]
            ),
            0,
            1,
        )
        assert_in_solution(".4g", *compute_primal_dual(alpha, 2))


def test_18_1_rank_one(assert_in_solution):
    M, path = np.diag([3, 1]), [np.array([1e-6, 1])]

    def compute_gradient(x):
        return (x @ x) * x - M @ x

    error = optimize.check_grad(
        lambda x: np.sum((np.outer(x, x) - M) ** 2) / 4, compute_gradient, [1, 2]
    )
    assert error < 1e-5
    for _ in range(300):
        path.append(path[-1] - 0.1 * compute_gradient(path[-1]))
    assert_in_solution("d", find_first_integer(lambda k: path[k][0] >= 0.1))
    assert_allclose(path[-1], [np.sqrt(3), 0], atol=1e-9)


def test_18_2_decay(assert_in_solution):
    divisors, (ridge, decay) = np.array([0.1, 10]), np.zeros((2, 2))
    for _ in range(3000):
        ridge -= 0.05 * (ridge - 1 + 0.1 * ridge) / divisors
        decay -= 0.05 * (decay - 1) / divisors + 0.05 * 0.1 * decay
    assert_in_solution(".3f", *ridge, *decay, 0.01 * 5e-5 / (5e-5 + 1e-8))
