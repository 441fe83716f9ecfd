"""The smooth solvers: accuracy, robustness and memory use."""

import os
import subprocess
import sys
import tracemalloc
from functools import partial

import numpy as np
import pytest
from scipy import optimize

from labsolvers import (
    LeastSquares,
    Logistic,
    Samples,
    SpherePenalty,
    datasets,
    run,
    solvers,
    tuning,
)

pytestmark = pytest.mark.filterwarnings("error")

FIRST_ORDER = ["gd", "agd", "coordinate_descent", "sag", "saga", "svrg"]
NOISY = ["sgd", "minibatch_sgd"]
SECOND_ORDER = ["newton", "bfgs", "sr1", "lbfgs", "newton_cg"]
SAMPLED = ["subsampled_newton", "stochastic_quasi_newton", "stochastic_sr1"]
SOLVERS = vars(solvers) | {
    "stochastic_sr1": partial(solvers.stochastic_quasi_newton, update=solvers.sr1_update)
}
A, LABELS = datasets.lab_data(n=900, d=5, corr=0.5)
LOGISTIC = Logistic(A, LABELS, 0.03)
STUDY = Logistic(*datasets.study_data())
PENALISED = SpherePenalty(STUDY, 100, 1 / STUDY.n)


@pytest.mark.parametrize("name", ["sag", "saga", "svrg"])
def test_default_steps_converge_with_equal_row_norms(name):
    A, b = datasets.lab_data("least_squares", n=2000, d=200, corr=0)
    trace = run(SOLVERS[name], LeastSquares(np.sign(A), b, 0.01), max_iter=60)
    assert trace.gaps[-1] < 1e-8 * trace.gaps[0]


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[pytest.mark.slow] * (name in ("gd", "coordinate_descent")))
        for name in FIRST_ORDER + SECOND_ORDER
    ],
)
def test_solver_reaches_study_optimum(name):
    trace = run(SOLVERS[name], STUDY, max_iter=40_000, tol=5e-8)
    assert STUDY.n * trace.loss == pytest.approx(1863.146785, abs=1e-6)


@pytest.mark.parametrize("name", SECOND_ORDER)
def test_solver_reaches_penalised_optimum(name):
    trace = run(SOLVERS[name], PENALISED)
    assert trace.status == "converged"
    assert STUDY.n * trace.loss == pytest.approx(2384.057813, abs=1e-6)


def test_tuned_sgd_accuracy_on_study():
    search = tuning.sweep(solvers.sgd, STUDY, "step", [1, 3, 10], progress=False, max_iter=50)
    assert STUDY.n * search.traces[0].loss < 1863.146785 + 40


@pytest.mark.parametrize("name", SAMPLED)
def test_growing_samples_accuracy_on_study(name):
    trace = run(SOLVERS[name], STUDY, max_iter=50, samples=Samples(STUDY.n, 1000, 500, 1.2))
    assert STUDY.n * trace.loss < 1863.146785 + 1


@pytest.mark.parametrize("name", SECOND_ORDER)
@pytest.mark.parametrize("lam", [0.0, 0.01])
@pytest.mark.parametrize("distance", [30, 1000])
def test_start_with_vanishing_curvature(name, lam, distance):
    problem = Logistic(A, LABELS, lam)
    trace = run(SOLVERS[name], problem, np.full(5, -distance), max_iter=1000)
    assert trace.status == "converged"


@pytest.mark.parametrize("name", SECOND_ORDER)
def test_convergence_below_loss_rounding_error(name):
    assert run(SOLVERS[name], LOGISTIC, tol=1e-14).status == "converged"


@pytest.mark.parametrize("name", [*SECOND_ORDER, *SAMPLED, "gd_line_search"])
def test_failing_line_search_stalls(name):
    with pytest.warns(UserWarning, match="stalled.*line search"):
        trace = run(SOLVERS[name], LOGISTIC, line_search=lambda *_: 0.0)
    assert trace.status == "stalled"


@pytest.mark.parametrize("name", ["bfgs", "sr1", "lbfgs", "newton_cg", "newton"])
def test_custom_rosenbrock_problem(name):
    class Rosenbrock:
        loss, grad = staticmethod(optimize.rosen), staticmethod(optimize.rosen_der)
        hess, hvp = staticmethod(optimize.rosen_hess), staticmethod(optimize.rosen_hess_prod)

    trace = run(SOLVERS[name], Rosenbrock(), [-1.2, 1], max_iter=500)
    assert trace.x == pytest.approx([1, 1])
    assert (np.diff(trace.losses) <= 0).all()


@pytest.mark.parametrize("name", ["bfgs", "sr1"])
def test_updates_match_scipy(name):
    reference = {"bfgs": optimize.BFGS, "sr1": optimize.SR1}[name](init_scale=1.0)
    reference.initialize(5, "hess")
    B, H = np.eye(5), A.T @ A
    for s in A[:3]:
        reference.update(s, H @ s)
        B = SOLVERS[f"{name}_update"](B, s, H @ s)
    assert pytest.approx(reference.get_matrix()) == B


def test_lbfgs_direction_matches_scipy():
    S, Y, g = A[:3], A[:3] @ A.T @ A, A[4]
    scale = S[-1] @ Y[-1] / (Y[-1] @ Y[-1])
    expected = -scale * optimize.LbfgsInvHessProduct(S, scale * Y).matvec(g)
    assert solvers.lbfgs_direction(g, list(zip(S, Y, strict=True))) == pytest.approx(expected)


def test_armijo_returns_first_accepted_step():
    # For ½x² from 1 along −1, the test holds exactly when α ≤ 2(1 − c).
    search = partial(solvers.armijo, lambda x: x * x / 2, 1.0, -1.0, -1.0)
    assert search(step=8, c=0.4) == 1
    assert search(step=8, c=0.6) == 0.5
    assert solvers.armijo(lambda x: abs(x), 0.0, 1.0, -1.0) == 0


@pytest.mark.parametrize(
    ("name", "n", "d"),
    [(name, 100_000, 40) for name in ["gd", "sgd", "saga", "svrg", *SECOND_ORDER]]
    + [("lbfgs", 1000, 3000), ("newton_cg", 1000, 3000)],
)
def test_peak_memory_is_fraction_of_data(name, n, d):
    problem = datasets.lab_problem(n=n, d=d)
    run(SOLVERS[name], LOGISTIC, max_iter=1)  # loading a kernel allocates too
    tracemalloc.start()
    run(SOLVERS[name], problem, max_iter=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < problem.A.nbytes / 5


def test_compiled_and_interpreted_solvers_agree():
    code = (
        "from labsolvers import datasets, run, solvers\n"
        "problem = datasets.lab_problem(n=30, d=4)\n"
        f"for name in {FIRST_ORDER + NOISY + SECOND_ORDER}:\n"
        "    print(run(getattr(solvers, name), problem, max_iter=2).loss)"
    )
    outputs = [
        subprocess.check_output([sys.executable, "-c", code], env=os.environ | environment)
        for environment in ({}, {"NUMBA_DISABLE_JIT": "1"})
    ]
    compiled, interpreted = (np.array(output.split(), dtype=float) for output in outputs)
    assert compiled == pytest.approx(interpreted, rel=1e-12)
