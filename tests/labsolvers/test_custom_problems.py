"""User-defined problems and solvers, both subclassed and duck-typed."""

import math
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from custom_problems import Huber, Softmax
from scipy.optimize import rosen, rosen_der, rosen_hess

from labsolvers import (
    L1,
    Composite,
    LeastSquares,
    Logistic,
    Network,
    SpherePenalty,
    datasets,
    run,
    slope_dot,
    slope_i,
    solvers,
)

A, B = datasets.lab_data("least_squares", n=100, d=3)
SQUARES, X = LeastSquares(A, B), np.array([1.0, -2.0, 0.5])


class ShiftMixin:
    def loss(self, x):
        return super().loss(x - 1)

    def grad(self, x):
        return super().grad(x - 1)


class ShiftedByMixin(ShiftMixin, LeastSquares):
    pass


class ShiftedByLossAndGrad(LeastSquares):
    def loss_and_grad(self, x):
        return super().loss_and_grad(x - 1)


class ShiftedByInheritance(ShiftedByMixin):
    pass


@pytest.mark.parametrize("model", [ShiftedByMixin, ShiftedByLossAndGrad, ShiftedByInheritance])
def test_subclass_uses_overridden_loss(model):
    problem = model(A, B)
    assert problem.loss_and_grad(X)[0] == problem.loss(X) == SQUARES.loss(X - 1)
    assert problem.subset([1, 2]).grad(X) == pytest.approx(SQUARES.subset([1, 2]).grad(X - 1))
    for trace in run(solvers.bfgs, problem), solvers.minimize(problem):
        assert trace.x == pytest.approx(SQUARES.optimum.x + 1, abs=1e-6)
    with pytest.raises(TypeError, match=r"saga needs problem\.data.*overrides the loss"):
        run(solvers.saga, problem)


@pytest.mark.parametrize("model", [Logistic, Network])
def test_overriding_loss_disables_inherited_grad(model):
    class Doubled(model):
        def loss(self, x):
            return 2 * super().loss(x)

    with pytest.raises((AttributeError, TypeError), match="overrides the loss"):
        run(solvers.bfgs, Doubled(A, B > 0))


def test_subclass_with_inherited_loss_keeps_members():
    class Named(LeastSquares):
        def __repr__(self):
            return "custom"

    assert run(solvers.saga, Named(A, B)).x == pytest.approx(Named(A, B).optimum.x, abs=1e-6)


def test_subclass_is_not_dispatched_as_lasso():
    problem = Composite(Huber(A, B), L1(0.05))
    assert solvers.minimize(problem).x == pytest.approx(
        run(solvers.ista, problem, max_iter=9999).x, abs=1e-5
    )


def test_unknown_model_code_is_rejected():
    data = SQUARES.data._replace(model=7)
    for call in lambda: slope_i(data, 0, X), lambda: slope_dot(data, B.copy(), B.copy()):
        with pytest.raises(ValueError, match=r"data\.model must be"):
            call()
    with pytest.raises(TypeError, match="unknown model code"):
        type("Poisson", (LeastSquares,), {"_model": 7})


def test_nan_propagates():
    problem, x = Logistic(A, B > 0), np.array([np.nan, 0, 0])
    assert np.isnan([problem.loss(x), slope_i(problem.data, 0, x)]).all()
    assert np.isnan([problem.grad(x), problem.hvp(x, X), *problem.hess(x)]).all()


@pytest.mark.parametrize("wrap", [lambda p: p, lambda p: SpherePenalty(p, 1, 0)])
@pytest.mark.parametrize("name", ["gd_line_search", "bfgs", "lbfgs"])
def test_grad_not_evaluated_outside_domain(name, wrap):
    problem = SimpleNamespace(
        loss=lambda x: 10 * x[0] - 2 * math.sqrt(x[0]) if x[0] >= 0 else math.inf,
        grad=lambda x: np.array([10 - 1 / math.sqrt(x[0])]),
    )
    assert run(getattr(solvers, name), wrap(problem), [1.0]).x == pytest.approx([0.01])
    with pytest.warns(UserWarning, match="where the loss is infinite"):
        run(solvers.gd, wrap(problem), [1.0], step=1)


@pytest.mark.parametrize("extra_members", [{}, {"hess": rosen_hess}])
def test_sphere_penalty_on_custom_problem(extra_members):
    problem = SpherePenalty(SimpleNamespace(loss=rosen, grad=rosen_der, **extra_members), 2, 1)
    assert solvers.minimize(problem, [0.5, 0.5]).x == pytest.approx([1, 1])


def test_minibatch_sgd_fallback_matches_compiled():
    def make_duck_typed(problem):
        return SimpleNamespace(
            n=problem.n,
            loss=problem.loss,
            grad=problem.grad,
            subset=lambda rows: SimpleNamespace(
                loss=problem.subset(rows).loss, grad=problem.subset(rows).grad
            ),
        )

    settings = {"max_iter": 3, "step": 0.05, "momentum": 0.5, "batch_size": 7}
    fallback, compiled = (
        run(solvers.minibatch_sgd, p, X, **settings) for p in (make_duck_typed(SQUARES), SQUARES)
    )
    assert fallback.iterates == pytest.approx(compiled.iterates)
    assert list(fallback.passes) == list(compiled.passes) == [0, 1, 2, 3]


def test_custom_attributes_are_not_shadowed():
    def run_custom_solver(problem, x):
        yield problem.start * problem.feature_scales

    problem = SimpleNamespace(loss=rosen, grad=rosen_der, start=np.full(2, 0.5), feature_scales=2)
    assert list(run(run_custom_solver, problem, [0, 0]).x) == [1, 1]


def test_custom_start_is_default_x0():
    problem = SimpleNamespace(loss=rosen, grad=rosen_der, d=2, start=lambda: [-1.2, 1])
    assert list(run(solvers.bfgs, problem).iterates[0]) == [-1.2, 1]


def test_custom_attribute_error_propagates():
    class Buggy(Softmax):
        def subset(self, rows):
            return self.typo

    with pytest.raises(AttributeError, match="typo"):
        run(solvers.adam, Buggy(A, (B > 0) * 1))


def test_custom_ista_with_step_schedule():
    def run_custom_solver(problem, x, step):
        for k in range(9999):
            x = L1(0.1).prox(x - step(k) * SQUARES.grad(x), step(k))
            yield x

    options = {"max_iter": 9999, "step": lambda k: 0.3}
    assert run(run_custom_solver, Composite(SQUARES, L1(0.1)), **options).status == "converged"
    with pytest.warns(UserWarning, match=r"use Composite\(problem, term\)"):
        run(run_custom_solver, SQUARES, **options)


def test_replace_does_not_duplicate_intercept():
    problem = replace(LeastSquares(A, B, intercept=True), lam=1)
    assert (problem.d, problem.A.shape) == (4, (100, 3))
