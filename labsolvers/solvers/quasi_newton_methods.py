"""Quasi-Newton methods, which estimate the Hessian from steps s and gradient changes y."""

from collections import deque
from collections.abc import Sequence

import numpy as np

from .._types import Iterates, LineSearch, Matrix, Problem, Update, Vector
from ..linalg import solve_positive
from ..needs import Count
from .line_search import backtracking


def bfgs_update(B: Matrix, s: Vector, y: Vector) -> Matrix:
    """The BFGS update of B, an approximation to the Hessian."""
    # BEGIN SOLUTION: return the new matrix, and leave B as it is
    if y @ s <= 1e-8 * np.linalg.norm(y) * np.linalg.norm(s):
        return B
    Bs = B @ s
    return B - np.outer(Bs, Bs) / (s @ Bs) + np.outer(y, y) / (y @ s)
    # END SOLUTION


def sr1_update(B: Matrix, s: Vector, y: Vector) -> Matrix:
    """The symmetric rank-one update of B, an approximation to the Hessian."""
    # BEGIN SOLUTION: return the new matrix, and leave B as it is
    v = y - B @ s
    if abs(v @ s) <= 1e-8 * np.linalg.norm(v) * np.linalg.norm(s):
        return B
    return B + np.outer(v, v) / (v @ s)
    # END SOLUTION


def quasi_newton(
    problem: Problem, x0: Vector, line_search: LineSearch, update: Update, B0: Matrix | None = None
) -> Iterates:
    """The loop of BFGS and SR1, from B0 or the identity. It takes a descent step for any B."""
    x, g = x0, problem.grad(x0)
    B = np.eye(len(x)) if B0 is None else B0
    while True:
        p = -solve_positive(B, g)
        s = line_search(problem.loss, x, p, g @ p) * p
        x = x + s
        yield x
        g, g_old = problem.grad(x), g
        B = update(B, s, g - g_old) if s.any() else np.eye(len(x))  # reset after a failed search


def bfgs(
    problem: Problem, x0: Vector, line_search: LineSearch = backtracking, B0: Matrix | None = None
) -> Iterates:
    """The BFGS method.

    Parameters
    ----------
    problem : Problem
        The objective to minimise.
    x0 : ndarray of shape (d,)
        The initial point.
    line_search : callable
        `line_search(f, x, p, slope)` returns the step size along p.
    B0 : ndarray of shape (d, d), optional
        The initial Hessian approximation. The default is the identity.

    Yields
    ------
    ndarray of shape (d,)
        The next iterate.

    Examples
    --------
    >>> from labsolvers import datasets, run, solvers
    >>> problem = datasets.lab_problem(n=100, d=3)
    >>> run(solvers.bfgs, problem).status
    'converged'
    """
    return quasi_newton(problem, x0, line_search, bfgs_update, B0)


def sr1(
    problem: Problem, x0: Vector, line_search: LineSearch = backtracking, B0: Matrix | None = None
) -> Iterates:
    """The symmetric rank-one (SR1) method.

    Parameters
    ----------
    problem : Problem
        The objective to minimise.
    x0 : ndarray of shape (d,)
        The initial point.
    line_search : callable
        `line_search(f, x, p, slope)` returns the step size along p.
    B0 : ndarray of shape (d, d), optional
        The initial Hessian approximation. The default is the identity.

    Yields
    ------
    ndarray of shape (d,)
        The next iterate.

    Examples
    --------
    >>> from labsolvers import datasets, run, solvers
    >>> problem = datasets.lab_problem(n=100, d=3)
    >>> run(solvers.sr1, problem).status
    'converged'
    """
    return quasi_newton(problem, x0, line_search, sr1_update, B0)


def lbfgs_direction(g: Vector, pairs: Sequence[tuple[Vector, Vector]]) -> Vector:
    """−Hg by the two-loop recursion on the (s, y) pairs, oldest first; −g if there are none."""
    # BEGIN SOLUTION: return the direction, and leave g as it is
    q, alphas = g, []
    for s, y in reversed(pairs):
        alpha = (s @ q) / (s @ y)
        q = q - alpha * y
        alphas.append(alpha)
    if pairs:
        s, y = pairs[-1]
        q = (s @ y) / (y @ y) * q
    for s, y in pairs:
        beta = (y @ q) / (s @ y)
        q = q + (alphas.pop() - beta) * s
    return -q
    # END SOLUTION


def lbfgs(
    problem: Problem, x0: Vector, line_search: LineSearch = backtracking, memory: Count = 10
) -> Iterates:
    """Limited-memory BFGS, on the last `memory` pairs."""
    x, g = x0, problem.grad(x0)
    pairs: deque[tuple[Vector, Vector]] = deque(maxlen=int(memory))
    while True:
        p = lbfgs_direction(g, list(pairs))
        s = line_search(problem.loss, x, p, g @ p) * p
        x = x + s
        yield x
        g, g_old = problem.grad(x), g
        y = g - g_old
        if s @ y > 1e-12 * np.sqrt((s @ s) * (y @ y)):
            pairs.append((s, y))
        else:  # after a failed search or negative curvature, the old pairs are invalid
            pairs.clear()
