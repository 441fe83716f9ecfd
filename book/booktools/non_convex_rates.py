"""Convergence bounds of chapter 18. Every run starts from 0, and every loss is non-negative."""

import numpy as np

from labsolvers import LinearModel, run, solvers

from .rates import Rate
from .residual_losses import Regression

SEEDS = range(5)


def measure_gd(problem: Regression, steps: int) -> Rate:
    """Return the mean of ‖∇f‖² over the first k iterates and its bound, with step size 1/L."""
    trace = run(solvers.gd, problem, max_iter=steps - 1, tol=0)
    k = np.arange(1, len(trace.losses) + 1)
    return Rate(k, np.cumsum(trace.grad_norms**2) / k, 2 * problem.L * trace.losses[0] / k)


def measure_sgd(problem: Regression, steps: int, step: float, variance: float) -> Rate:
    """Return the mean of E‖∇f‖² over the first k iterates and its bound, with batch size 1.

    `variance` is an upper bound on the variance of a sample's gradient.
    """
    x0, squared_norms = np.zeros(problem.d), []
    for seed in SEEDS:
        batches = np.random.default_rng(seed).integers(problem.n, size=(steps - 1, 1))
        iterates = [x0, *solvers.minibatch_sgd(problem, x0, step, batches)]
        squared_norms.append([np.sum(problem.grad(x) ** 2) for x in iterates])
    k = np.arange(1, steps + 1)
    bound = 2 * problem.loss(x0) / (step * k) + problem.L * step * variance
    return Rate(k, np.cumsum(np.mean(squared_norms, axis=0)) / k, bound)


def measure_polyak_lojasiewicz(problem: Regression, steps: int, loss_constant: float) -> Rate:
    """Return f(xₖ) and its linear bound, with step size 1/L.

    The rows of A must be linearly independent, and the loss must satisfy ℓ′² ≥ 2·`loss_constant`·ℓ.
    """
    mu = loss_constant * np.linalg.eigvalsh(problem.A @ problem.A.T)[0] / problem.n
    losses = run(solvers.gd, problem, max_iter=steps, tol=0).losses
    k = np.arange(len(losses))
    return Rate(k, losses, (1 - mu / problem.L) ** k * losses[0])


def measure_adagrad(problem: LinearModel, steps: int, step: float, batch_size: int) -> Rate:
    """Return E f − f* at the mean of the first k ≤ `steps` iterates, and its bound."""
    x0, optimum = np.zeros(problem.d), problem.optimum
    k = np.unique(np.geomspace(1, steps, 30).astype(int))
    losses, bounds = [], []
    for seed in SEEDS:
        batches = np.random.default_rng(seed).integers(problem.n, size=(steps, batch_size))
        iterates = np.array([x0, *solvers.adagrad(problem, x0, step, batches[:-1], batch_size)])
        gradients = [problem.subset(B).grad(x) for B, x in zip(batches, iterates, strict=True)]
        divisors = np.sqrt(np.cumsum(np.square(gradients), axis=0)) + 1e-8
        D = np.maximum.accumulate(np.abs(iterates - optimum.x).max(axis=1))
        bounds.append(((D**2 / (2 * step) + step) * divisors.sum(axis=1))[k - 1] / k)
        losses.append([problem.loss(iterates[:count].mean(axis=0)) for count in k])
    return Rate(k, np.mean(losses, axis=0) - optimum.loss, np.mean(bounds, axis=0))
