"""Random inputs for cases. They are small, well conditioned, and rounded to keep the JSON short."""

from collections.abc import Iterator

import numpy as np
from numpy.random import Generator

from labsolvers import Indices, LeastSquares, LinearModel, Logistic, Matrix, Vector
from labsolvers.checking.stubs import ScriptedSearch


def problems(rng: Generator) -> Iterator[tuple[str, LinearModel, Vector]]:
    """Yield a least-squares problem and a logistic regression problem, which differ in n and d.

    Parameters
    ----------
    rng : numpy.random.Generator
        The generator that the exercise's `cases` function receives.

    Yields
    ------
    title : str
        The name of the model, for the title of a case.
    problem : LinearModel
        A problem with 19 to 29 samples, 4 to 6 features and a ridge term.
    x0 : ndarray of shape (d,)
        A starting point with no entry near 0.

    Examples
    --------
    >>> [title for title, problem, x0 in problems(np.random.default_rng(0))]
    ['least squares', 'logistic regression']
    """
    sizes = zip(rng.permutation([19, 23, 29]), rng.permutation([4, 5, 6]), strict=True)
    for title, (n, d) in zip(("least squares", "logistic regression"), sizes, strict=False):
        A, lam = sample_design_matrix(rng, n, d), sample_uniform(rng, 0.06, 0.12)
        b = (A @ sample_vector(rng, d) + rng.normal(size=n)).round(2)
        if title == "least squares":
            yield title, LeastSquares(A, b, lam), sample_vector(rng, d, 2)
        else:
            yield title, Logistic(A, b > np.median(b), lam), sample_vector(rng, d, 0.5)


def line_search(rng: Generator) -> ScriptedSearch:
    """Return a line search stub, for a solver that takes a line search as an argument.

    Parameters
    ----------
    rng : numpy.random.Generator
        The generator that the exercise's `cases` function receives.

    Returns
    -------
    ScriptedSearch
        A stub with six fixed step sizes in [0.2, 0.6]. A step size of 1 is excluded, because
        Newton's method would then solve least squares in one iteration.

    Examples
    --------
    >>> def make_cases(rng):
    ...     for title, problem, x0 in problems(rng):
    ...         yield Case(title, problem, x0, line_search(rng))
    """
    return ScriptedSearch([sample_uniform(rng, 0.2, 0.6) for _ in range(6)])


def sample_uniform(rng: Generator, low: float, high: float) -> float:
    """Return a uniform number from `low` to `high`, rounded to three significant digits."""
    return float(f"{rng.uniform(low, high):.3g}")


def sample_vector(rng: Generator, d: int, scale: float = 1.0) -> Vector:
    """Return `d` entries with random signs and magnitudes from 0.3 to 1, times `scale`."""
    return (rng.choice([-1, 1], d) * rng.uniform(0.3, 1, d)).round(2) * scale


def sample_design_matrix(rng: Generator, n: int, d: int) -> Matrix:
    """Return an `n` × `d` matrix whose columns are correlated and have different norms."""
    A = rng.normal(size=(n, d)) + 0.6 * rng.normal(size=(n, 1))
    return (A * rng.permutation(np.linspace(0.5, 1.2, d))).round(2)


def compute_exact_product(A: Matrix, B: Matrix) -> Matrix:
    """Return `A @ B` for entries with two decimals, without machine-dependent rounding error."""
    return (A @ B).round(4)


def sample_spd_matrix(rng: Generator, d: int) -> Matrix:
    """Return a symmetric positive definite `d` × `d` matrix."""
    A = sample_design_matrix(rng, 2 * d, d)
    return (compute_exact_product(A.T, A) / d + np.eye(d)).round(2)


def sample_integer_problem(rng: Generator, n: int, d: int) -> tuple[LeastSquares, Vector]:
    """Return an `n` × `d` problem with integer entries and a starting point, for a cost case."""
    A, b = rng.choice([1, 2, 3], (n, d)), rng.choice([1, 2], n)
    return LeastSquares(A.astype(float), b.astype(float), 0.5), np.ones(d)


def make_uneven_epochs(first_length: int) -> list[Indices]:
    """Return the epochs of a cost case, the first of which has `first_length` indices.

    The third has four more indices than the second, so their costs differ by that of four steps.
    The fourth is for an answer that reads ahead.
    """
    return [np.arange(first_length), np.array([1]), np.array([2, 0, 1, 2, 0]), np.array([0])]


def sample_epochs(rng: Generator, n: int, length: int) -> list[Indices]:
    """Return five epochs of `length` indices below `n`, enough for an answer that reads ahead."""
    return list(rng.integers(n, size=(5, length)))


def sample_row_subsets(rng: Generator, n: int) -> list[tuple[Indices, Indices]]:
    """Return seven growing pairs (gradient rows, Hessian rows) of indices below `n`.

    They are taken from opposite ends of a permutation, so that neither contains the other.
    """
    permutations = [rng.permutation(n) for _ in range(7)]
    return [(rows[: 12 + k], rows[-10 - k :]) for k, rows in enumerate(permutations)]
