"""Cost requirements, which the check measures at two problem sizes."""

import re

import pytest
from checking_fixtures import judge_edited_answer

SAG_LOOP = """for j in range(d):
            g = slope * data.A[i, j] + data.lam * x[j]
            mean[j] += (g - table[i, j]) / n
            table[i, j] = g
            x[j] -= step * mean[j]"""
NEW_ROW = "table[i] = grad_i(data, i, x)\n"
SVRG_TEMPLATE = """
def svrg(problem, x, step, epochs):
    for indices in epochs:
        snapshot = x
        {}
        for i in indices:
            x = x - step * (grad_i(problem.data, i, x) - {} + mu)
        yield x
"""
ALL_GRADIENTS = "[grad_i(problem.data, k, x) for k in range(problem.n)]"
SNAPSHOT_GRADIENT = "grad_i(problem.data, i, snapshot)"


@pytest.mark.parametrize(
    ("name", "edit", "mistake", "expensive_code"),
    [
        ("sag", {SAG_LOOP: NEW_ROW + "x -= step * table.sum(axis=0) / n"}, "sums_table", ".sum("),
        ("sag", {SAG_LOOP: NEW_ROW + "x -= step * sum(table) / n"}, "sums_table", "sum(table)"),
        (
            "sag",
            {SAG_LOOP: NEW_ROW + "for row in table:\n    x -= step * row / n"},
            "sums_table",
            "row",
        ),
        ("sag", {"step * mean[j]": "step * table[:, j].mean()"}, "sums_table", ".mean()"),
        ("saga", {"+ mean[j] +": "+ slopes @ data.A[:, j] / n +"}, "sums_table", "slopes @"),
        (
            "coordinate_descent",
            {"(data, z, c": "(data, data.A @ x, c"},
            "recomputes_predictions",
            "@ x",
        ),
        (
            "lbfgs_direction",
            {"(y @ y) * q": "(y @ y) * np.eye(len(q)) @ q"},
            "d_by_d_matrix",
            "eye",
        ),
        ("poisson_hess", {"(A.T * weights)": "A.T @ np.diag(weights)"}, "n_by_n_matrix", "diag"),
        (
            "newton_cg",
            {"= problem.hvp(x, v)": "= np.array([problem.hvp(x, e) for e in np.eye(len(x))]) @ v"},
            "builds_hessian",
            "np.eye",
        ),
        (
            "svrg",
            SVRG_TEMPLATE.format("mu = 0", f"{SNAPSHOT_GRADIENT} + problem.grad(snapshot)"),
            "full_pass_each_step",
            ".grad(",
        ),
        (
            "svrg",
            SVRG_TEMPLATE.format(f"kept, mu = {ALL_GRADIENTS}, problem.grad(x)", "kept[i]"),
            "keeps_table",
            "",
        ),
    ],
)
def test_cost_overrun_earns_two_thirds(name, edit, mistake, expensive_code):
    verdict = judge_edited_answer(name, edit)
    assert (verdict.passed, verdict.mistake, verdict.share) == (False, mistake, 2 / 3)
    assert 16 < int(re.search(r"8 times as large, .* grows (\d+) times", verdict.text)[1]) <= 64
    assert expensive_code in "".join(line for line in verdict.sentences if line.startswith("Line "))


@pytest.mark.parametrize(
    ("name", "edit"),
    [
        (
            "sag",
            {SAG_LOOP: f"mean -= table[i] / n\n{NEW_ROW}mean += table[i] / n\nx -= step * mean"},
        ),
        ("sag", {"yield x": "mean = table.mean(axis=0)\nyield x"}),
        ("sag", {"table[i, j]) / n": "np.asarray(table).T[j, i]) / np.shape(table)[0]"}),
        ("sag", {"slope = slope_i": "assert table is not None\nprint(table)\nslope = slope_i"}),
        ("saga", {"change = slope": "seen = np.count_nonzero(slopes)\nchange = slope"}),
        ("saga", {"slope_i(data, i, x)": "slope_i(data, i, x) + 0 * np.take(data.A, i, 0).sum()"}),
        ("coordinate_descent", {"yield x": "z = problem.A @ x\nyield x"}),
        (
            "poisson_hess",
            {"(A.T * weights) @ A": "sum(w * np.outer(a, a) for w, a in zip(weights, A))"},
        ),
        ("svrg", SVRG_TEMPLATE.format(f"mu = np.mean({ALL_GRADIENTS}, axis=0)", SNAPSHOT_GRADIENT)),
        (
            "svrg",
            SVRG_TEMPLATE.format(
                "mu, A = problem.grad(x), problem.A", "problem.subset([i]).grad(snapshot)"
            ),
        ),
    ],
)
def test_linear_cost_passes(name, edit):
    verdict = judge_edited_answer(name, edit)
    assert verdict.passed, verdict.text
