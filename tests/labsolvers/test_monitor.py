"""`run`: recording, counting, timing, stopping and argument validation."""

import subprocess
import sys
import tracemalloc
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
from numba import njit

from labsolvers import (
    L1,
    Box,
    Composite,
    ConvergenceWarning,
    Epochs,
    LeastSquares,
    Samples,
    datasets,
    monitor,
    run,
    solvers,
)

PROBLEM = datasets.lab_problem("least_squares", n=200, d=5)


def test_iterates_are_copied_and_start_at_x0():
    def increment_in_place(problem, x0):
        while True:
            x0 += 1
            yield x0

    x0 = np.full(5, -3.0)
    trace = run(increment_in_place, PROBLEM, x0, max_iter=2)
    assert list(trace.iterates[:, 0]) == [-3, -2, -1]
    assert (x0 == -3).all()
    assert trace.gaps == pytest.approx(
        [PROBLEM.loss(x) - PROBLEM.optimum.loss for x in trace.iterates]
    )


@pytest.mark.parametrize(
    ("name", "settings", "passes"),
    [
        ("gd", {}, 4),
        ("agd", {}, 4),
        ("coordinate_descent", {}, 4),
        ("sgd", {"epochs": Epochs(200, 50)}, 1),
        ("minibatch_sgd", {}, 4),
        ("svrg", {}, 12),
        ("newton", {"line_search": lambda *_: 0.5}, 8),
        ("subsampled_newton", {"samples": Samples(200, 40, 10), "line_search": lambda *_: 0.5}, 1),
    ],
)
def test_passes_are_counted(name, settings, passes):
    trace = run(getattr(solvers, name), PROBLEM, max_iter=4, **settings)
    assert trace.passes[-1] == pytest.approx(passes)


def test_repeated_evaluation_is_cached_and_copied():
    def evaluate_twice(problem, x):
        problem.grad(x)[:] = np.nan
        problem.loss(x.copy())
        yield x - 0.01 * problem.grad(x)

    trace = run(evaluate_twice, PROBLEM)
    assert (trace.passes[-1], trace.status) == (1, "max_iter")
    assert trace.x == pytest.approx(-0.01 * PROBLEM.grad(np.zeros(5)))


def test_seconds_exclude_compilation_and_measurement(monkeypatch):
    """Uses a fake clock that only measurement, compilation and solver steps advance."""
    now = [0.0]

    def advance_clock(seconds):
        now[0] += seconds

    class SlowProblem:
        d, grad = 1, staticmethod(np.ones_like)

        def loss(self, x):
            advance_clock(100)
            return 0.0

    def run_compiled_solver(problem, x):
        kernel = njit(lambda x: x + 1)
        original_compile = kernel._compiler.compile
        kernel._compiler.compile = lambda *arguments: (
            advance_clock(1000) or original_compile(*arguments)
        )
        while True:
            advance_clock(1)
            yield (x := kernel(x))

    monkeypatch.setattr(monitor.running, "perf_counter", lambda: now[0])
    monkeypatch.setattr("numba.core.event.timer", lambda: now[0])
    assert list(run(run_compiled_solver, SlowProblem(), max_iter=3).seconds) == [0, 1, 2, 3]
    assert now[0] > 1000


@pytest.mark.parametrize("factor", [2.1, 10, 1e200])
def test_divergence_is_reported_with_advice(factor):
    with pytest.warns(ConvergenceWarning, match="smaller step"):
        trace = run(solvers.gd, PROBLEM, step=factor / PROBLEM.L)
    assert trace.status == "diverged"
    assert np.isfinite(trace.losses).all()


def test_convergence_uses_relative_gradient_norm():
    trace = run(solvers.gd, PROBLEM, max_iter=10_000, tol=1e-6)
    assert trace.status == "converged"
    assert np.linalg.norm(PROBLEM.grad(trace.x)) / trace.grad_norms[0] == pytest.approx(1e-6, 0.1)
    assert run(solvers.gd, PROBLEM, step=1e-14).status == "max_iter"


@pytest.mark.parametrize("scale", [2.0**-17, 2.0**17])
@pytest.mark.parametrize("name", ["gd", "coordinate_descent", "saga", "newton", "fista"])
def test_convergence_is_scale_invariant(name, scale):
    def run_scaled(scale):
        problem = LeastSquares(scale * PROBLEM.A, scale * PROBLEM.b)
        problem = Composite(problem, L1(0.1 * scale**2)) if name == "fista" else problem
        return run(getattr(solvers, name), problem, max_iter=5000)

    assert run_scaled(scale).status == "converged"
    assert run_scaled(scale).iterates == pytest.approx(run_scaled(1).iterates)


@pytest.mark.parametrize("term", [None, L1(0.01), Box(-9, 9)])
def test_no_false_convergence_with_huge_feature(term):
    problem = LeastSquares(PROBLEM.A * [1e10, 1, 1, 1, 1], PROBLEM.b)
    with monitor.quietly():
        trace = run(solvers.ista, Composite(problem, term)) if term else run(solvers.gd, problem)
    assert trace.status != "converged"


def test_start_at_optimum_takes_no_steps():
    for solver, problem in (solvers.gd, PROBLEM), (solvers.ista, Composite(PROBLEM, L1(0.1))):
        assert run(solver, problem, problem.optimum.x).iterations == 0


def test_no_false_convergence_with_huge_initial_gradient():
    problem = SimpleNamespace(
        loss=lambda x: np.sum(np.exp(x) - 2 * x),
        grad=lambda x: np.exp(x) - 2,
        hess=lambda x: np.diag(np.exp(x)),
    )
    assert run(solvers.newton, problem, [40.0]).x == pytest.approx([np.log(2)])


def test_convergence_to_zero_optimum():
    trace = run(solvers.gd, LeastSquares(np.diag([1, 2.0]), [0, 0]), [1, 1])
    assert trace.status == "converged"


def test_trace_memory_overhead():
    problem = LeastSquares(np.eye(2, 5000), [1, 1])
    run(solvers.gd, problem, max_iter=1)
    tracemalloc.start()
    trace = run(solvers.gd, problem, max_iter=300, step=1e-3)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.2 * trace.iterates.nbytes


def test_check_is_imported_lazily():
    code = (
        "import sys, labsolvers; assert 'labsolvers.checking' not in sys.modules;"
        "assert labsolvers.check is sys.modules['labsolvers.checking'].check"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    ("solver", "settings", "message_pattern"),
    [
        (solvers.gd, {"step": 0}, "step must be a positive"),
        (solvers.sag, {"step": -1}, "step must be a positive"),
        (partial(solvers.gd, step=-1), {}, "step must be a positive"),
        (solvers.gd, {"stpe": 1}, "gd cannot be called.*stpe"),
        (solvers.newton_cg, {"samples": 5}, "max_iter"),
        (solvers.gd, {"x0": [1, 2]}, r"x0 needs shape \(5,\)"),
        (solvers.gd, {"x0": [np.nan] * 5}, "x0 contains NaN"),
        (solvers.gd, {"max_iter": -1}, "max_iter"),
        (solvers.minibatch_sgd, {"batch_size": 0}, "batch_size"),
        (solvers.minibatch_sgd, {"momentum": 1}, "momentum must be below 1"),
        (solvers.sgd, {"epochs": [[0, 200]]}, "outside 0 to 199"),
        (solvers.sgd, {"epochs": 50}, "max_iter"),
        (solvers.coordinate_descent, {"epochs": Epochs(200)}, "outside 0 to 4"),
        (lambda problem, x0: x0, {}, "must yield its iterates"),
        (lambda problem, x0: iter([1.0]), {}, r"arrays of shape \(5,\)"),
    ],
)
def test_invalid_settings_error_messages(solver, settings, message_pattern):
    with pytest.raises((TypeError, ValueError), match=message_pattern):
        run(solver, PROBLEM, **settings)


def test_trace_repr_html_and_frame():
    trace = run(solvers.gd, PROBLEM, max_iter=3, name="<label>")
    assert repr(trace).startswith("<label>: max_iter (iterations 3,")
    assert "&lt;label&gt;" in trace._repr_html_()
    assert list(trace.to_frame().loss) == list(trace.losses)
