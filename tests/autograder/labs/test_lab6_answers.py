"""Lab 6: answers in other styles than the model answers."""

import numpy as np
import pytest
from checking_fixtures import judge_on_both_suites
from numba import njit
from scipy import optimize, special

ANSWERS = []


def register_answer(exercise, mistake="", share=1.0):
    """Return a decorator that registers an answer with its expected `mistake` and `share`."""

    def register_function(function):
        ANSWERS.append(pytest.param(exercise, function, mistake, share, id=function.__name__))
        return function

    return register_function


@register_answer("project_budget")
def project_with_scan(v, w):
    numerator, denominator = -1.0, 0.0
    for value, weight in sorted(zip(v, w, strict=True), key=lambda p: p[0] / p[1], reverse=True):
        if denominator and value / weight <= numerator / denominator:
            break
        numerator, denominator = numerator + weight * value, denominator + weight * weight
    return [
        max(value - numerator / denominator * weight, 0) for value, weight in zip(v, w, strict=True)
    ]


@register_answer("project_budget")
def project_with_bisection(v, w):
    low, high = min(v / w) - 1 / (w @ w), max(v / w)
    for _ in range(100):
        tau = (low + high) / 2
        x = np.clip(v - tau * w, 0, None)
        low, high = (tau, high) if w @ x > 1 else (low, tau)
    return x


@register_answer("project_budget")
def project_with_root_finder(v, w):
    def compute_constraint_residual(tau):
        return w @ np.maximum(v - tau * w, 0) - 1

    tau = optimize.brentq(compute_constraint_residual, min(v / w) - 2 / (w @ w), max(v / w))
    return np.maximum(v - tau * w, 0)


@register_answer("project_budget")
def project_with_active_set(v, w):
    active = np.ones(len(v), bool)
    while True:
        x = active * (v - w * (w[active] @ v[active] - 1) / (w[active] @ w[active]))
        if x.min() >= 0:
            return x
        active &= x > 0


@register_answer("project_budget", "sums_afresh", 2 / 3)
def project_with_quadratic_cost(v, w):
    taus = []
    for ratio in v / w:
        active = v / w >= ratio
        taus.append((np.sum(w[active] * v[active]) - 1) / np.sum(w[active] ** 2))
    return np.maximum(v - max(taus) * w, 0)


@register_answer("project_budget", "wrong_order", 1 / 3)
def project_with_unweighted_sort(v, w):
    idx = np.argsort(v)[::-1]
    u, p = v[idx], w[idx]
    t = (np.cumsum(u * p) - 1) / np.cumsum(p * p)
    rho = np.where(u - t * p > 0)[0][-1]
    return (v - t[rho] * w).clip(0)


@register_answer("project_budget", "extra_term", 1 / 3)
def project_with_off_by_one(v, w):
    idx = np.argsort(-v / w)
    t = (np.cumsum((v * w)[idx]) - 1) / np.cumsum((w * w)[idx])
    rho = np.where((v / w)[idx] > t)[0][-1]
    return np.maximum(v - t[rho - 1] * w, 0)


@register_answer("project_budget", "a_point_far_from_the_set", 2 / 3)
def project_with_fixed_bracket(v, w):
    low, high = -100, 100
    for _ in range(80):
        tau = (low + high) / 2
        x = np.maximum(v - tau * w, 0)
        low, high = (tau, high) if w @ x > 1 else (low, tau)
    return x


@register_answer("frank_wolfe")
def run_frank_wolfe_as_weighted_mean(problem, x0):
    x, total = x0, 0
    for t in range(1, 100_000):
        g = problem.smooth.grad(x)
        s = problem.term.linear_minimiser(g)
        if g @ (x - s) < 1e-8:
            return
        total = total + t * s
        x = total / (t * (t + 1) / 2)
        yield x


@register_answer("frank_wolfe", "counts_from_one", 1 / 3)
def run_frank_wolfe_with_one_based_counter(problem, x0):
    x, i = x0.copy(), 0
    while True:
        i += 1
        gamma = 2 / (i + 2)
        x = (1 - gamma) * x + gamma * problem.term.linear_minimiser(problem.smooth.grad(x))
        yield x


@register_answer("frank_wolfe", "whole_gradient", share=0)
def run_frank_wolfe_with_composite_gradient(problem, x0):
    x, k = x0.copy(), 0
    while True:
        x += 2 / (k + 2) * (problem.term.linear_minimiser(problem.grad(x)) - x)
        k += 1
        yield x


@register_answer("mirror_descent")
def run_mirror_with_softmax(problem, x0, step):
    x, total = x0, 0
    while True:
        total += problem.smooth.grad(x)
        x = special.softmax(np.log(x0) - step * total)
        yield x


@register_answer("mirror_descent")
def run_mirror_with_log_offset(problem, x, step):
    while True:
        z = np.log(x + 1e-12) - step * problem.smooth.grad(x)
        x = np.exp(z - special.logsumexp(z))
        yield x


@register_answer("mirror_descent", "not_finite", 2 / 3)
def run_mirror_without_shift(problem, x0, step):
    x = x0.copy()
    while True:
        x = x * np.exp(-step * problem.smooth.grad(x))
        x /= x.sum()
        yield x


@register_answer("mirror_descent", "not_finite", 2 / 3)
def run_mirror_with_wrong_shift(problem, x0, step):
    x = x0.copy()
    while True:
        g = problem.smooth.grad(x)
        y = x * np.exp(-step * (g - g.max()))
        x = y / y.sum()
        yield x


@register_answer("mirror_descent", "restarts", 1 / 3)
def run_mirror_with_stale_logs(problem, x0, step):
    x, logs = x0.copy(), np.log(x0)
    while True:
        z = logs - step * problem.smooth.grad(x)
        x = np.exp(z - z.max())
        x = x / x.sum()
        yield x


@register_answer("lasso_gap")
def compute_gap_from_gradient(problem, x):
    f, g = problem.smooth.loss(x), problem.smooth.grad(x)
    c = min(1, problem.term.weight / (np.linalg.norm(g, np.inf) + 1e-12))
    return problem.loss(x) - c * (2 * f - g @ x) + c * c * f


@register_answer("lasso_gap")
def compute_gap_by_column(problem, x):
    A, b = problem.smooth.A, problem.smooth.b
    theta, limit = b - A.dot(x), len(b) * problem.term.weight
    for column in A.T:
        if abs(column @ theta) > limit:
            theta *= limit / abs(column @ theta)
    return problem.loss(x) - np.mean(b**2 - (b - theta) ** 2) / 2


@register_answer("lasso_gap", "wrong_penalty", 1 / 3)
def compute_gap_without_abs(problem, x):
    A, b, w = problem.smooth.A, problem.smooth.b, problem.term.weight
    e = A @ x - b
    mu = e * np.minimum(1, len(b) * w / np.max(np.abs(A.T @ e)))
    return (e @ e / 2 + mu @ mu / 2 + b @ mu) / len(b) + w * np.sum(x)


@register_answer("lasso_gap", "wrong_scale", 1 / 3)
def compute_gap_with_unsquared_norm(problem, x):
    A, b, w = problem.smooth.A, problem.smooth.b, problem.term.weight
    r = b - A @ x
    theta = r / max(1, np.max(np.abs(r @ A)) / (len(b) * w))
    return problem.loss(x) - (np.linalg.norm(b) ** 2 - np.linalg.norm(b - theta)) / (2 * len(b))


@njit
def run_vectorized_epoch(A, b, scale, alpha, x, indices):
    for i in indices:
        z = b[i] * A[i]
        if not z.any():
            continue
        old = alpha[i]
        alpha[i] = max(0, min(1, old + scale * (1 - z @ x) / (z @ z)))
        x += (alpha[i] - old) / scale * z


@register_answer("dual_coordinate_ascent")
def run_ascent_vectorized(problem, x0, epochs):
    alpha, x = np.zeros(problem.n), np.zeros(problem.d)
    for indices in epochs:
        run_vectorized_epoch(problem.A, problem.b, problem.lam * problem.n, alpha, x, indices)
        yield x.copy()


@register_answer("dual_coordinate_ascent")
def run_ascent_with_c_parameterization(problem, x0, epochs):
    C, beta, x = 1 / (problem.lam * problem.n), {}, 0 * x0
    for indices in epochs:
        for i in indices:
            a, y, old = problem.A[i], problem.b[i], beta.get(i, 0)
            beta[i] = np.clip(old - (y * a @ x - 1) / (a @ a + 1e-12), 0, C)
            x = x + (beta[i] - old) * y * a
        yield x


@register_answer("dual_coordinate_ascent", "recomputes_x", 2 / 3)
def run_ascent_with_recomputed_x(problem, x0, epochs):
    A, b, scale = problem.A, problem.b, problem.lam * problem.n
    alpha, x = np.zeros(problem.n), np.zeros(problem.d)
    for indices in epochs:
        for i in indices:
            alpha[i] = np.clip(alpha[i] + scale * (1 - b[i] * A[i] @ x) / (A[i] @ A[i]), 0, 1)
            x = A.T @ (alpha * b) / scale
        yield x


@register_answer("dual_coordinate_ascent", "summed_loss", 1 / 3)
def run_ascent_for_summed_loss(problem, x0, epochs):
    alpha, x = np.zeros(problem.n), np.zeros(problem.d)
    for indices in epochs:
        for i in indices:
            a, y, old = problem.A[i], problem.b[i], alpha[i]
            alpha[i] = min(max(old - problem.lam * (y * a.dot(x) - 1) / a.dot(a), 0), 1)
            x += 1 / problem.lam * (alpha[i] - old) * y * a
        yield x


@njit
def run_unguarded_epoch(A, b, scale, alpha, x, indices):
    for i in indices:
        new = max(0, min(1, alpha[i] + scale * (1 - b[i] * (A[i] @ x)) / (A[i] @ A[i])))
        x += (new - alpha[i]) * b[i] / scale * A[i]
        alpha[i] = new


@register_answer("dual_coordinate_ascent", "division_by_zero", 2 / 3)
def run_ascent_with_zero_division(problem, x0, epochs):
    alpha, x = np.zeros(problem.n), np.zeros(problem.d)
    for indices in epochs:
        run_unguarded_epoch(problem.A, problem.b, problem.lam * problem.n, alpha, x, indices)
        yield x


@register_answer("dual_coordinate_ascent", "x_stays_at_zero", 1 / 3)
def run_ascent_with_overwritten_alpha(problem, x0, epochs):
    A, b, scale = problem.A, problem.b, problem.lam * problem.n
    alpha, x = np.zeros(problem.n), np.zeros(problem.d)
    for indices in epochs:
        for i in indices:
            new = min(1, max(0, alpha[i] + scale * (1 - b[i] * A[i] @ x) / (A[i] @ A[i])))
            alpha[i] = new
            x += (new - alpha[i]) * b[i] * A[i] / scale
        yield x


@pytest.mark.parametrize(("exercise", "function", "mistake", "share"), ANSWERS)
def test_answer_verdict(exercise, function, mistake, share):
    verdict = judge_on_both_suites(exercise, function)
    assert (verdict.mistake, verdict.share) == (mistake, share), verdict.text
