"""Lab 5: answers in other styles than the model answers."""

from itertools import count

import numpy as np
import pytest
from checking_fixtures import judge_on_both_suites
from numba import njit
from scipy import optimize

from labsolvers import solvers

ANSWERS = []


def register_answer(exercise, mistake="", credit_thirds=3):
    """Return a decorator that registers an answer with its expected `mistake` and credit."""

    def register_function(function):
        ANSWERS.append(
            pytest.param(exercise, function, mistake, credit_thirds, id=function.__name__)
        )
        return function

    return register_function


@register_answer("group_threshold")
def threshold_with_labels(v, groups, tau):
    labels = np.empty(v.size, int)
    for k, G in enumerate(groups):
        labels[G] = k
    norms = np.sqrt(np.bincount(labels, v * v))[labels]
    return v - tau * v / np.maximum(norms, tau)


@register_answer("group_threshold")
def threshold_in_pure_python(v, groups, tau):
    out = list(v)
    for G in groups:
        norm = sum(v[i] ** 2 for i in G) ** 0.5
        for i in G:
            out[i] = 0 if norm <= tau else v[i] - tau * v[i] / norm
    return out


@register_answer("group_threshold")
def threshold_with_infinite_ratio(v, groups, tau):
    z = v.copy()
    for G in groups:
        z[G] *= np.clip(1 - tau / np.linalg.norm(z[G]), 0, None)
    return z


@register_answer("group_threshold", "not_finite", 2)
def threshold_with_zero_division(v, groups, tau):
    z = np.empty_like(v)
    for G in groups:
        norm = np.linalg.norm(v[G])
        z[G] = v[G] / norm * max(norm - tau, 0)
    return z


@register_answer("group_threshold", "changes_argument", 1)
def threshold_in_place(v, groups, tau):
    for G in groups:
        v[G] *= max(0, 1 - tau / np.linalg.norm(v[G]))
    return v


@register_answer("group_threshold", "groups_in_a_row", 1)
def threshold_and_concatenate(v, groups, tau):
    return np.hstack([v[G] * (1 - tau / max(tau, np.linalg.norm(v[G]))) for G in groups])


@register_answer("group_threshold", "squared_norm", 1)
def threshold_with_squared_norm(v, groups, tau):
    z = v.copy()
    for G in groups:
        z[G] *= max(0, 1 - tau / np.sum(v[G] ** 2))
    return z


@register_answer("group_threshold", "misplaced_line", 1)  # noqa: RET503
def threshold_with_early_return(v, groups, tau):
    z = v.copy()
    for G in groups:
        z[G] *= max(0, 1 - tau / np.linalg.norm(v[G]))
        return z


@register_answer("ista")
def run_ista_in_place(problem, x0, step):
    x = np.array(x0)
    for _ in range(10_000):
        x -= problem.smooth.grad(x) * step
        x[:] = problem.prox(v=x, step=step)
        yield x


@register_answer("ista")
def run_ista_with_gradient_mapping(problem, x, step):
    while True:
        G = (x - problem.term.prox(x - step * problem.smooth.grad(x), step)) / step
        x = x - step * G
        yield x


@register_answer("ista", "no_attribute", 0)
def run_ista_with_inline_threshold(problem, x, step):
    while True:
        v = x - step * problem.smooth.grad(x)
        x = np.sign(v) * np.maximum(abs(v) - step * problem.term.weight, 0)
        yield x


@register_answer("ista", "whole_gradient", 0)
def run_ista_with_composite_gradient(problem, x, step):
    while True:
        x = problem.prox(x - step * problem.grad(x), step)
        yield x


@register_answer("ista", "weight_twice", 1)
def run_ista_with_weighted_prox_step(problem, x, step):
    tau = problem.term.weight * step
    while True:
        x = problem.prox(x - step * problem.smooth.grad(x), tau)
        yield x


@register_answer("ista", "prox_size", 1)
def run_ista_with_half_prox_step(problem, x, step):
    while True:
        x = problem.prox(x - step * problem.smooth.grad(x), step / 2)
        yield x


@register_answer("fista")
def run_fista_with_extrapolation_first(problem, x, step):
    previous, t = x, [1.0, 1.0]
    for _ in count():
        y = x + (t[-2] - 1) / t[-1] * (x - previous)
        previous, x = x, problem.prox(y - step * problem.smooth.grad(y), step)
        t.append(0.5 + (0.25 + t[-1] ** 2) ** 0.5)
        yield x


@register_answer("fista")
def run_fista_with_three_sequences(problem, x, step):
    u, t = x, 1
    while True:
        y = x + (u - x) / t
        new = problem.prox(y - step * problem.smooth.grad(y), step)
        u, x, t = x + t * (new - x), new, max(np.roots([1, -1, -t * t]))
        yield x


@register_answer("fista", "t_recurrence", 1)
def run_fista_with_wrong_t_recurrence(problem, x, step):
    y, q = x, 1.0
    while True:
        new = problem.prox(y - step * problem.smooth.grad(y), step)
        q_new = 1 + 0.5 * np.sqrt(1 + 4 * q**2)
        y = new + (q - 1) / q_new * (new - x)
        x, q = new, q_new
        yield x


@register_answer("fista", "no_momentum", 1)
def run_fista_with_overwritten_x(problem, x, step):
    y, t = x, 1.0
    while True:
        new = problem.prox(y - step * problem.smooth.grad(y), step)
        s = (1 + np.sqrt(1 + 4 * t * t)) / 2
        x = new
        y = new + (t - 1) / s * (new - x)
        t = s
        yield x


@register_answer("fista", "momentum_weight", 1)
def run_fista_with_stale_t(problem, x, step):
    y, t = x, 1
    while True:
        old, x = x, problem.prox(y - step * problem.smooth.grad(y), step)
        y = x + (x - old) * (t - 1) / t
        t = 0.5 + 0.5 * np.sqrt(1 + 4 * t**2)
        yield x


@njit
def apply_soft_threshold(u, tau):
    if u > tau:
        return u - tau
    return u + tau if u < -tau else 0.0


@njit
def run_partial_residual_epoch(data, columns, L, weight, x, r, coordinates):
    for j in coordinates:
        r += x[j] * columns[j]
        x[j] = apply_soft_threshold(np.mean(columns[j] * r), weight) / L[j]
        r -= x[j] * columns[j]


@register_answer("lasso_coordinate_descent")
def run_cd_with_partial_residuals(problem, x0, epochs):
    f, x = problem.smooth, x0.copy()
    r, weight = f.b - f.A @ x, problem.term.weight
    for coordinates in epochs:
        run_partial_residual_epoch(f.data, f.A.T.copy(), f.L_coordinates, weight, x, r, coordinates)
        yield x


@register_answer("lasso_coordinate_descent")
def run_cd_with_library_prox(problem, x0, epochs):
    f, x = problem.smooth, x0.copy()
    for coordinates in epochs:
        z = f.A @ x
        for j in coordinates:
            c, old = f.A[:, j], x[j]
            L = c @ c / f.n + f.lam
            x[j] = problem.term.prox(old - (c @ (z - f.b) / f.n + f.lam * old) / L, 1 / L)
            z = z + (x[j] - old) * c
        yield x


@register_answer("lasso_coordinate_descent", "recomputes_residual", 2)
def run_cd_with_recomputed_residual(problem, x0, epochs):
    f, x = problem.smooth, x0.copy()
    r = f.b - f.A @ x
    for coordinates in epochs:
        for j in coordinates:
            L = f.L_coordinates[j]
            new = (
                apply_soft_threshold((L - f.lam) * x[j] + f.A[:, j] @ r / f.n, problem.term.weight)
                / L
            )
            if new != x[j]:
                x[j] = new
                r = f.b - f.A @ x
        yield x


@register_answer("lasso_coordinate_descent", "threshold_scale", 1)
def run_cd_with_unscaled_threshold(problem, x0, epochs):
    f, x = problem.smooth, x0.copy()
    r = f.b - f.A @ x
    for coordinates in epochs:
        for j in coordinates:
            r += x[j] * f.A[:, j]
            x[j] = apply_soft_threshold(
                f.A[:, j] @ r / f.n / f.L_coordinates[j], problem.term.weight
            )
            r -= x[j] * f.A[:, j]
        yield x


@register_answer("lasso_coordinate_descent", "stale_residual", 1)
def run_cd_with_stale_residual(problem, x0, epochs):
    f, x = problem.smooth, x0.copy()
    r = f.b - f.A @ x
    for coordinates in epochs:
        for j in coordinates:
            L = f.L_coordinates[j]
            new = (
                apply_soft_threshold((L - f.lam) * x[j] + f.A[:, j] @ r / f.n, problem.term.weight)
                / L
            )
            x[j] = new
            r -= (new - x[j]) * f.A[:, j]
        yield x


@register_answer("lasso_coordinate_descent", "lost_sign", 1)
def run_cd_with_wrong_negative_branch(problem, x0, epochs):
    f, x, w = problem.smooth, x0.copy(), problem.term.weight
    r = f.b - f.A @ x
    for coordinates in epochs:
        for j in coordinates:
            r += x[j] * f.A[:, j]
            c = f.A[:, j] @ r / f.n
            if c > w:
                x[j] = (c - w) / f.L_coordinates[j]
            elif c < -w:
                x[j] = -(c + w) / f.L_coordinates[j]
            else:
                x[j] = 0
            r -= x[j] * f.A[:, j]
        yield x


@pytest.mark.parametrize(("exercise", "function", "mistake", "credit_thirds"), ANSWERS)
def test_answer_verdict(exercise, function, mistake, credit_thirds):
    verdict = judge_on_both_suites(exercise, function)
    assert (verdict.mistake, round(3 * verdict.share)) == (mistake, credit_thirds), verdict.text


@pytest.mark.parametrize("tau", [0.1, 1.0, 1.6, 9.0])
def test_group_threshold_matches_scipy(tau):
    v = np.array([1.2, -0.3, 0.0, 2.0, 0.0, -0.9, 0.4])
    groups = [np.array(group) for group in ([3, 0], [2, 4], [5], [1, 6])]

    def compute_smoothed_objective(z):
        norms = [np.sqrt(z[group] @ z[group] + 1e-10) for group in groups]
        return np.sum((z - v) ** 2) / 2 + tau * sum(norms)

    expected = optimize.minimize(compute_smoothed_objective, v, jac="cs", tol=1e-10).x
    assert solvers.group_threshold(v, groups, tau) == pytest.approx(expected, abs=1e-4)
