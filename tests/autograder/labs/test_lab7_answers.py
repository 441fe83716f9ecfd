"""Lab 7: the model answers against independent references, and answers in other styles."""

from types import SimpleNamespace

import numpy as np
import pytest
from checking_fixtures import judge_edited_answer
from scipy.differentiate import jacobian
from sklearn.neural_network._stochastic_optimizers import AdamOptimizer

from labsolvers import LeastSquares, solvers


@pytest.mark.parametrize(("depth", "skip"), [(1, 0.0), (3, 1.0), (4, -0.6)])
def test_network_grad_matches_finite_differences(depth, skip):
    rng = np.random.default_rng(depth)
    A, b, x = rng.normal(size=(5, 2)), rng.normal(size=5), rng.normal(size=6 * depth + 2)

    def compute_loss(x):
        W, c, w = np.split(x, [4 * depth, 6 * depth])
        h = A.T
        for matrix, bias in zip(W.reshape(-1, 2, 2), c.reshape(-1, 2, 1), strict=True):
            h = skip * h + np.arctan(matrix @ h + bias)
        return np.mean(np.hypot(1, w @ h - b) - 1)

    expected = jacobian(
        lambda points: np.apply_along_axis(compute_loss, 0, points), x, initial_step=0.05
    ).df
    assert solvers.network_grad(x, A, b, depth, skip) == pytest.approx(expected, abs=1e-8)


def test_adagrad_constant_gradient():
    linear_problem = SimpleNamespace(
        n=5, subset=lambda _: linear_problem, grad=lambda _: np.array([30.0, -2.0])
    )
    *_, x = solvers.adagrad(linear_problem, np.zeros(2), 0.1, [np.arange(5)] * 2, 2)
    assert x == pytest.approx(0.1 * np.sum(np.arange(1, 7) ** -0.5) * np.array([-1, 1]))


def test_adam_matches_scikit_learn():
    rng = np.random.default_rng(0)
    problem = LeastSquares(10 * rng.normal(size=(20, 3)), rng.normal(size=20), 0.1)
    epochs, expected = rng.integers(20, size=(3, 10)), np.ones(3)
    optimizer = AdamOptimizer([expected], 0.05, epsilon=0)
    for rows, actual in zip(
        epochs, solvers.adam(problem, np.ones(3), 0.05, epochs, 4), strict=True
    ):
        for batch in np.split(rows, [4, 8]):
            optimizer.update_params([expected], [problem.subset(batch).grad(expected)])
        assert actual == pytest.approx(expected, abs=1e-8)


BY_SAMPLE = """
def network_grad(x, A, b, depth, skip):
    n, m = A.shape
    Ws = [x[k * m * m : (k + 1) * m * m].reshape(m, m) for k in range(depth)]
    cs, w = x[depth * m * m : -m].reshape(depth, m), x[-m:]
    total = np.zeros_like(x)
    for a, target in zip(A, b):
        hs, us = [a], []
        for W, c in zip(Ws, cs):
            us.append(W.dot(hs[-1]) + c)
            hs = hs + [skip * hs[-1] + np.arctan(us[-1])]
        r = w.dot(hs[-1]) - target
        dz = r / (1 + r * r) ** 0.5
        dh, dWs, dcs = dz * w, [], []
        for k in range(depth - 1, -1, -1):
            du = dh / (1 + us[k] ** 2)
            dWs = [np.outer(du, hs[k]).ravel()] + dWs
            dcs.insert(0, du)
            dh = skip * dh + Ws[k].T @ du
        total += np.hstack(dWs + dcs + [dz * hs[-1]])
    return total / n
"""
UNPACK_PARAMETERS = """
def network_grad(x, A, b, depth, skip):
    n, m = A.shape
    W = x[: depth * m * m].reshape(depth, m, m)
    c, w = x[depth * m * m : -m].reshape(depth, m, 1), x[-m:]
"""
BY_COLUMN = f"""{UNPACK_PARAMETERS}
    h, tape = A.T, []
    for k in range(depth):
        u = W[k] @ h + c[k]
        tape.append((h, 1 / (1 + u * u)))
        h = skip * h + np.arctan(u)
    dz = np.sin(np.arctan(w @ h - b))
    gW, gc, gw = np.empty_like(W), np.empty((depth, m)), (h * dz).mean(axis=1)
    dh = w[:, None] * dz
    for k in range(depth)[::-1]:
        h_in, slope = tape[k]
        du = slope * dh
        gW[k], gc[k] = du @ h_in.T / n, du.mean(axis=1)
        dh = W[k].T @ du + skip * dh
    return np.r_[gW.ravel(), gc.ravel(), gw]
"""
RECOMPUTING = f"""{UNPACK_PARAMETERS}
    def run_forward(layers):
        h = A.T
        for k in range(layers):
            h = skip * h + np.arctan(W[k] @ h + c[k])
        return h

    r = w @ run_forward(depth) - b
    dz = r / np.hypot(1, r) / n
    dh, gW, gc = np.outer(w, dz), 0 * W, np.zeros((depth, m))
    for k in reversed(range(depth)):
        h = run_forward(k)
        du = dh / (1 + (W[k] @ h + c[k]) ** 2)
        gW[k], gc[k] = du @ h.T, du.sum(1)
        dh = skip * dh + W[k].T @ du
    return np.concatenate([gW.ravel(), gc.ravel(), run_forward(depth) @ dz])
"""
ADAGRAD = """
def adagrad(problem, x0, step, epochs, batch_size):
    x, G = np.array(x0), 0
    for rows in epochs:
        rows = list(rows)
        while rows:
            batch, rows = rows[:batch_size], rows[batch_size:]
            g = np.mean([problem.subset([i]).grad(x) for i in batch], axis=0)
            G += g * g
            rates = step / (1e-8 + G**0.5)
            x -= rates * g
        yield x
"""
ADAM = """
def adam(problem, x0, step, epochs, batch_size):
    x, first, second, p1, p2 = x0, 0.0, 0.0, 1.0, 1.0
    for rows in epochs:
        for k in range(int(np.ceil(len(rows) / batch_size))):
            g = problem.subset(rows[k * batch_size : (k + 1) * batch_size]).grad(x)
            p1, p2 = 0.9 * p1, 0.999 * p2
            first = 0.9 * first + 0.1 * g
            second = 0.999 * second + 0.001 * np.square(g)
            x = x - step / (1 - p1) * first / (np.sqrt(second / (1 - p2)) + 1e-8)
        yield x
"""
DIVISOR = "np.sqrt(second / (1 - p2)) + 1e-8"


@pytest.mark.parametrize(
    ("name", "source"),
    [
        ("network_grad", BY_SAMPLE),
        ("network_grad", BY_COLUMN),
        ("adagrad", ADAGRAD),
        ("adam", ADAM),
    ],
    ids=["by_sample", "by_column", "adagrad", "adam"],
)
def test_correct_answer_passes(name, source):
    assert judge_edited_answer(name, source).passed


WRONG_ANSWERS = [  # exercise, source, old text, new text, expected mistake, credit in thirds
    ("network_grad", RECOMPUTING, "", "", "repeated_passes", 2),
    ("network_grad", BY_SAMPLE, "Ws[k].T @", "Ws[k] @", "transposed_backwards", 1),
    ("network_grad", BY_SAMPLE, "skip * dh + ", "", "no_skip_backwards", 1),
    ("network_grad", BY_SAMPLE, "1 + us[k]", "1 - us[k]", "wrong_sign", 1),
    ("network_grad", BY_COLUMN, "(h * dz).mean", "(h * dz).sum", "part_not_averaged", 1),
    ("network_grad", BY_COLUMN, "dh = W[k].T", "dh += W[k].T", "accumulates", 1),
    ("adagrad", ADAGRAD, "G += g * g", "G = g * g", "no_memory", 1),
    ("adagrad", ADAGRAD, "np.array(x0)", "x0", "changes_argument", 1),
    ("adagrad", ADAGRAD, "1e-8 + G**0.5", "(1e-8 + G) ** 0.5", "epsilon_in_root", 2),
    ("adagrad", ADAGRAD, "1e-8 + G**0.5", "G**0.5", "no_epsilon", 2),
    ("adagrad", ADAGRAD, "1e-8 + G**0.5", "(1e-6 + G) ** 0.5", "epsilon_in_root", 2),
    ("adam", ADAM, "int(np.ceil(len(rows) / batch_size))", "len(rows) // batch_size",
     "last_batch_dropped", 1),
    ("adam", ADAM, "        yield x", "        yield x\n        p1 = p2 = 1", "t_restarts", 1),
    ("adam", ADAM, "0.001 *", "0.01 *", "average_weights", 1),
    ("adam", ADAM, DIVISOR, "np.sqrt(second / (1 - p2)) + 10e-8", "epsilon_size", 2),
]  # fmt: skip


@pytest.mark.parametrize(
    ("name", "source", "old", "new", "mistake", "credit_thirds"),
    WRONG_ANSWERS,
    ids=[row[4] for row in WRONG_ANSWERS],
)
def test_wrong_answer_verdict(name, source, old, new, mistake, credit_thirds):
    verdict = judge_edited_answer(name, source.replace(old, new))
    assert (verdict.mistake, round(3 * verdict.share)) == (mistake, credit_thirds), verdict.text
