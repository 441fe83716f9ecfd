"""Labs 1 to 4: answers in styles that differ from the model answers, with numba compilation on."""

import numpy as np
import pytest
import scipy.linalg
from checking_fixtures import judge_on_both_suites
from numba import njit

from labsolvers import grad_i, slope_i

ANSWERS = []


def register_answer(exercise, mistake=None, variant=""):
    """Return a decorator that registers an answer with its expected `mistake` and `variant`."""

    def register_function(function):
        ANSWERS.append(pytest.param(exercise, function, mistake, variant, id=function.__name__))
        return function

    return register_function


@register_answer("poisson_grad")
def compute_gradient_as_list(w, X, y, reg):
    return [np.mean(X[:, j] * (np.exp(X.dot(w)) - y)) + reg * w[j] for j in range(X.shape[1])]


@register_answer("poisson_hess")
@njit
def compute_hessian_in_loop(x, A, b, lam):
    H = lam * np.identity(A.shape[1])
    for a in A:
        H += np.exp(np.dot(a, x)) * np.outer(a, a) / A.shape[0]
    return H


@register_answer("gd")
def run_gd_with_limit_and_logging(problem, x0, step):
    x = np.array(x0)
    for k in range(10_000):
        g = problem.grad(x)
        print(k, problem.loss(x))
        if np.linalg.norm(g) < 1e-6:
            return
        x -= step * g
        yield list(x)


@register_answer("agd")
def run_agd_with_history(problem, x0, step):
    xs, ts = [x0, x0], [1, 1]
    while True:
        y = xs[-1] + (ts[-2] - 1) / ts[-1] * (xs[-1] - xs[-2])
        xs.append(y - step * problem.grad(y))
        ts.append(0.5 + (0.25 + ts[-1] ** 2) ** 0.5)
        yield xs[-1]


@register_answer("agd", "no_momentum")
def run_agd_with_aliased_iterate(problem, x0, step):
    x, y, t = x0.copy(), x0.copy(), 1
    while True:
        previous, t_next = x, (1 + np.sqrt(1 + 4 * t * t)) / 2
        x[:] = y - step * problem.grad(y)
        y, t = x + (t - 1) / t_next * (x - previous), t_next
        yield x


@register_answer("coordinate_descent", "recomputes_predictions")
def run_cd_with_full_gradient(problem, x0, epochs):
    x = x0 + 0
    for sweep in list(epochs):
        for j in sweep:
            x[j] -= problem.grad(x)[j] / problem.L_coordinates[j]
        yield x


@njit
def run_sgd_epoch(x, data, indices, eta, count):
    for k in range(indices.size):
        count += 1
        x = x - eta * count**-0.5 * grad_i(data, indices[k], x)
    return x, count


@register_answer("sgd")
def run_sgd_with_returned_state(problem, x0, step, epochs):
    state, arrays = (x0, 0), iter(epochs)
    while True:
        state = run_sgd_epoch(state[0], problem.data, next(arrays), step, state[1])
        yield state[0]


@register_answer("sgd", "t_restarts")
def run_sgd_with_enumerate(problem, x0, step, epochs):
    for indices in epochs:
        for t, i in enumerate(indices):
            x0 = x0 - step / np.sqrt(t + 1) * grad_i(problem.data, i, x0)
        yield x0


@njit
def run_minibatch_epoch(data, x, v, step, momentum, size, indices):
    for k in range(np.ceil(len(indices) / size)):  # a float, which only numba accepts
        batch, g = indices[k * size : (k + 1) * size], np.zeros_like(x)
        for i in batch:
            g += grad_i(data, i, x)
        v[:] = momentum * v + g / len(batch)
        x -= step * v


@register_answer("minibatch_sgd")
def run_minibatch_with_velocity(problem, x0, step, epochs, batch_size, momentum):
    x, v = x0.copy(), np.zeros_like(x0)
    for indices in epochs:
        run_minibatch_epoch(problem.data, x, v, step, momentum, batch_size, indices)
        yield x


@register_answer("minibatch_sgd", "last_batch_dropped")
def run_minibatch_with_floor_division(problem, x0, step, epochs, size, momentum):
    x = previous = x0
    for indices in epochs:
        for k in range(len(indices) // size):
            g = problem.subset(indices[k * size : (k + 1) * size]).grad(x)
            x, previous = x - step * g + momentum * (x - previous), x
        yield x


@register_answer("sag", "sums_table")
def run_sag_with_dict(problem, x, step, epochs):
    table = {}
    for indices in epochs:
        for i in indices:
            table[i] = grad_i(problem.data, i, x)
            x = x - step * np.mean(list(table.values()), axis=0)
        yield x


@register_answer("sag", "sums_table")
def run_sag_with_filled_table(problem, x, step, epochs):
    table = np.array([grad_i(problem.data, i, x) for i in range(problem.n)])
    for indices in epochs:
        for i in indices:
            table[i] = grad_i(problem.data, i, x)
            x = x - step * table.mean(axis=0)
        yield x


@register_answer("sag", variant="n scalars")
def run_sag_with_scalars(problem, x, step, epochs):
    slopes, total = np.zeros(problem.n), 0
    for indices in epochs:
        for i in indices:
            old, slopes[i] = slopes[i], slope_i(problem.data, i, x)
            total = total + (slopes[i] - old) * problem.A[i]
            x = (1 - step * problem.lam) * x - step * total / problem.n
        yield x


@register_answer("sag", "row_after_step")
def run_sag_with_recomputed_row(problem, x, step, epochs):
    table, total = np.zeros(problem.A.shape), 0
    for indices in epochs:
        for i in indices:
            total = total + grad_i(problem.data, i, x) - table[i]
            x = x - step / problem.n * total
            table[i] = grad_i(problem.data, i, x)
        yield x


@register_answer("saga", "sums_table")
def run_saga_with_matrix_products(problem, x, step, epochs):
    A, old = problem.A, np.zeros(problem.n)
    for indices in epochs:
        for i in indices:
            new = problem.slopes(A @ x)[i]
            x = x - step * ((new - old[i]) * A[i] + A.T @ old / len(A) + problem.lam * x)
            old[i] = new
        yield x


@register_answer("svrg")
def run_svrg_without_copy(problem, x, step, epochs):
    for indices in epochs:
        snapshot, full_gradient = x, problem.grad(x)
        for i in indices:
            x = x - step * (
                full_gradient + grad_i(problem.data, i, x) - grad_i(problem.data, i, snapshot)
            )
        yield x


@register_answer("svrg", "snapshot_aliased")
def run_svrg_in_place_without_copy(problem, x0, step, epochs):
    x = x0.copy()
    for indices in epochs:
        snapshot, full_gradient = x, problem.grad(x)
        for i in indices:
            x -= step * (
                full_gradient + grad_i(problem.data, i, x) - grad_i(problem.data, i, snapshot)
            )
        yield x


@register_answer("armijo")
def run_armijo_with_while_loop(f, x, p, slope, step=1.0, shrink=0.5, c=1e-4):
    trials = 1
    while f(x + step * p) > f(x) + c * step * slope:
        if trials == 50:
            return 0
        step, trials = step * shrink, trials + 1
    return step


@register_answer("armijo")
def run_armijo_vectorized(f, x, p, slope, step, shrink, c):
    steps = step * shrink ** np.arange(50)
    is_accepted = np.array([f(x + a * p) for a in steps]) - f(x) <= c * slope * steps
    return steps[is_accepted].max(initial=0)


@register_answer("armijo", "no_bound")
def run_armijo_unbounded(f, x, p, slope, step, shrink, c):
    while f(x + step * p) > f(x) + c * step * slope:
        step *= shrink
    return step


@register_answer("armijo", "slope_sign+no_bound")
def run_armijo_unbounded_with_wrong_sign(f, x, p, slope, step, shrink, c):
    while f(x + step * p) > f(x) - c * step * slope:
        step *= shrink
    return step


@register_answer("newton")
def run_newton_with_keyword_arguments(problem, x0, line_search):
    x = x0.copy()
    while True:
        g = problem.grad(x)
        p = scipy.linalg.cho_solve(scipy.linalg.cho_factor(problem.hess(x)), -g)
        if line_search(lambda z: problem.loss(z), x, p, float(p.dot(g)), step=1.0) > 0:
            x += line_search(f=problem.loss, x=x, p=p, slope=g @ p) * p
        yield x


@register_answer("bfgs_update")
def update_bfgs_with_column_vectors(B, s, y):
    if np.dot(s, y) > 1e-8 * np.sqrt(np.dot(s, s) * np.dot(y, y)):
        s, y = s.reshape(-1, 1), y.reshape(-1, 1)
        B = B + y @ y.T / (y.T @ s) - B @ s @ s.T @ B / (s.T @ B @ s)
    return B.tolist()


@register_answer("bfgs_update", "inner_product+no_curvature_test")
def update_bfgs_with_inner_products_unguarded(B, s, y):
    u = B @ s
    return B + y @ y.T / (y.T @ s) - u @ u.T / (s.T @ u)


@register_answer("sr1_update")
def update_sr1_in_loop(B, s, y):
    new, v = B.copy(), y - B.dot(s)
    denominator = sum(v * s)
    if denominator**2 > 1e-16 * sum(v**2) * sum(s**2):
        for i, j in np.ndindex(B.shape):
            new[i, j] += v[i] * v[j] / denominator
    return new


@register_answer("lbfgs_direction", "d_by_d_matrix")
def compute_lbfgs_with_dense_matrix(g, pairs):
    H = eye = np.eye(len(g))
    if len(pairs) > 0:
        H = eye * np.dot(*pairs[-1]) / np.sum(pairs[-1][1] ** 2)
    for s, y in pairs:
        V = eye - np.outer(y, s) / (s @ y)
        H = V.T @ H @ V + np.outer(s, s) / (s @ y)
    return -H @ g


@register_answer("subsampled_newton")
def run_subsampled_newton_with_pinv(problem, x, samples, line_search):
    for rows in samples:
        gradient_batch, hessian_batch = (problem.subset(sorted(indices)) for indices in rows)
        p = -np.linalg.pinv(hessian_batch.hess(x)) @ gradient_batch.grad(x)
        x = x + line_search(gradient_batch.loss, x, p, p @ gradient_batch.grad(x)) * p
        yield x


def solve_with_cg(product, g, max_iterations):
    z, r, d = 0 * g, g.copy(), -g
    for j in range(max_iterations):
        if d @ product(d) <= 0:
            return z if j else -g
        squared_residual = r @ r
        a = squared_residual / (d @ product(d))
        z, r = z + a * d, r + a * product(d)
        if np.sqrt(r @ r) <= min(0.5, (g @ g) ** 0.25) * np.sqrt(g @ g):
            break
        d = -r + (r @ r) / squared_residual * d
    return z


def make_newton_cg(product):
    def run_newton_cg(problem, x, line_search, max_cg, samples):
        for S, T in samples or [(np.arange(problem.n),) * 2] * 100:
            g, hessian_batch = problem.subset(S).grad(x), problem.subset(T)
            p = solve_with_cg(
                lambda v, hessian_batch=hessian_batch, x=x: product(hessian_batch, x, v), g, max_cg
            )
            x = x + line_search(problem.subset(S).loss, x, p, g @ p) * p
            yield x

    return run_newton_cg


register_answer("newton_cg")(make_newton_cg(lambda hessian_batch, x, v: hessian_batch.hvp(x, v)))
register_answer("newton_cg", "forms_hessian")(
    make_newton_cg(lambda hessian_batch, x, v: hessian_batch.hess(x) @ v)
)


@register_answer("stochastic_quasi_newton")
def run_quasi_newton_with_update_after_yield(problem, x, samples, line_search, update):
    for k, (S, T) in enumerate(samples):
        if k == 0:
            B = problem.subset(T).hess(x)
        f, old = problem.subset(S), x
        p = np.linalg.solve(B, -f.grad(x))
        x = x + line_search(f.loss, x, p, f.grad(x) @ p) * p
        yield x
        B = update(B=B, s=x - old, y=f.grad(x) - f.grad(old))


@pytest.mark.parametrize(("exercise", "function", "mistake", "variant"), ANSWERS)
def test_answer_verdict(exercise, function, mistake, variant):
    verdict = judge_on_both_suites(exercise, function)
    assert (verdict.passed, verdict.mistake) == (mistake is None, mistake or ""), verdict.text
    assert variant in verdict.variant
    assert bool(variant) == bool(verdict.variant)
