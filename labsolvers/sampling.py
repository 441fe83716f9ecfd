"""Seeded sequences of the row or coordinate indices that a stochastic solver visits."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import repeat
from typing import cast

import numpy as np

from . import validation
from ._types import CurvedSum, FiniteSum, IndexArrays, Indices, Problem, SamplePairs


@dataclass(frozen=True)
class Epochs:
    """An infinite iterable of uniformly random index arrays, the same on every run.

    Parameters
    ----------
    n : int
        Indices run from 0 to n − 1.
    length : int, optional
        Number of indices in each array. The default is `n`.
    seed : int
        Seed of the random generator.
    shuffle : bool
        Sample without replacement. SAG diverges with this setting.

    Examples
    --------
    >>> from labsolvers import Epochs
    >>> indices = next(iter(Epochs(4, shuffle=True)))
    >>> sorted(indices.tolist())
    [0, 1, 2, 3]
    """

    n: int
    length: int | None = None
    seed: int = 0
    shuffle: bool = False

    def __iter__(self) -> Iterator[Indices]:
        n = validation.validate_count("n", self.n)
        length = n if self.length is None else validation.validate_count("length", self.length)
        rng = np.random.default_rng(self.seed)
        while True:
            yield rng.choice(n, length, replace=not self.shuffle)


class DefaultEpochs(Epochs):
    """Epochs whose `n` is set by `index_arrays`, to the solver's number of rows or coordinates."""


@dataclass(frozen=True)
class Samples:
    """An infinite iterable of pairs (gradient rows, Hessian rows), the same on every run.

    Parameters
    ----------
    n : int
        Number of rows, from which each array is sampled without replacement.
    gradient_size, hessian_size : int
        Sizes of the arrays of the first pair.
    growth : float
        Factor, at least 1, by which both sizes grow at each step until they reach `n`.
    seed : int
        Seed of the random generator.

    Examples
    --------
    >>> from itertools import islice
    >>> from labsolvers import Samples
    >>> pairs = islice(Samples(100, 30, 10, growth=2), 3)
    >>> [tuple(map(len, pair)) for pair in pairs]
    [(30, 10), (60, 20), (100, 40)]
    """

    n: int
    gradient_size: int
    hessian_size: int
    growth: float = 1.0
    seed: int = 0

    def __post_init__(self) -> None:
        for name in ("n", "gradient_size", "hessian_size"):
            validation.validate_count(name, getattr(self, name))
        if validation.validate_number("growth", self.growth) < 1:
            raise ValueError(f"growth must be at least 1, got {self.growth!r}")

    def __iter__(self) -> Iterator[tuple[Indices, Indices]]:
        rng = np.random.default_rng(self.seed)

        def draw_rows(size: float) -> Indices:
            if size >= self.n:
                return np.arange(self.n)
            return np.sort(rng.choice(self.n, round(size), replace=False, shuffle=False))

        factor = 1.0
        while True:
            yield draw_rows(self.gradient_size * factor), draw_rows(self.hessian_size * factor)
            factor = min(factor * self.growth, self.n)


def growing_samples(problem: CurvedSum) -> Samples:
    """Return the default samples of the subsampled methods.

    Parameters
    ----------
    problem : CurvedSum
        A problem with `n` and `d`.

    Returns
    -------
    Samples
        50 rows per feature for the gradient and 20 for the Hessian, growing by 30% per step.

    Examples
    --------
    >>> from labsolvers import datasets, growing_samples
    >>> growing_samples(datasets.lab_problem(n=1000, d=2))
    Samples(n=1000, gradient_size=100, hessian_size=40, growth=1.3, seed=0)
    """
    return Samples(problem.n, 50 * problem.d, 20 * problem.d, growth=1.3)


def index_arrays(epochs: IndexArrays, n: int) -> Iterator[Indices]:
    """Iterate over `epochs`, validating each array so that compiled code can index with it.

    Parameters
    ----------
    epochs : iterable of integer arrays, or None
        None stands for `Epochs(n)`.
    n : int
        Every index must be between 0 and n − 1.

    Yields
    ------
    ndarray of int64
        The indices of one epoch.

    Examples
    --------
    >>> from labsolvers import index_arrays
    >>> list(index_arrays([[2, 0], [1]], n=3))
    [array([2, 0]), array([1])]
    """
    if validation.is_number(epochs):
        raise TypeError(
            f"epochs must be an iterable of index arrays, got {epochs}. "
            "To set the number of epochs, use max_iter."
        )
    if isinstance(epochs, DefaultEpochs):
        epochs = replace(epochs, n=n)
    for epoch in Epochs(n) if epochs is None else epochs:
        indices = np.asarray(epoch)
        if indices.ndim != 1 or indices.dtype.kind not in "iu" or indices.size == 0:
            raise ValueError(
                "epochs must yield non-empty 1-D integer arrays, as Epochs(n) does, "
                f"got shape {indices.shape} and dtype {indices.dtype}"
            )
        if indices.min() < 0 or indices.max() >= n:
            raise ValueError(
                f"epochs contains an index outside 0 to {n - 1}: "
                f"got indices from {indices.min()} to {indices.max()}"
            )
        yield np.ascontiguousarray(indices, dtype=np.int64)


def subproblems[P: Problem](problem: P, samples: SamplePairs) -> Iterator[tuple[P, P]]:
    """Restrict `problem` to each pair of gradient rows and Hessian rows.

    Parameters
    ----------
    problem : Problem
        Needs `subset(rows)` unless `samples` is None.
    samples : iterable of pairs of index arrays, or None
        None stands for all rows at every step.

    Returns
    -------
    iterator of pairs of problems
        The problem on the gradient rows, and the problem on the Hessian rows.

    Examples
    --------
    >>> from labsolvers import Samples, datasets, subproblems
    >>> problem = datasets.lab_problem(n=100, d=2)
    >>> next(subproblems(problem, Samples(100, 30, 10)))
    (Logistic(n=30, d=2, lam=0.1), Logistic(n=10, d=2, lam=0.1))
    """
    if samples is None:
        return repeat((problem, problem))

    def restrict_problem(rows: Indices) -> P:
        return cast(P, cast(FiniteSum, problem).subset(rows))

    return (
        (restrict_problem(gradient_rows), restrict_problem(hessian_rows))
        for gradient_rows, hessian_rows in samples
    )
