"""Type aliases, and the protocols that problems and terms implement."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, Protocol, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

Vector: TypeAlias = NDArray[np.float64]
Matrix: TypeAlias = NDArray[np.float64]
Indices: TypeAlias = NDArray[np.int64]
Mask: TypeAlias = NDArray[np.bool_]

Iterates: TypeAlias = Iterator[Vector]
Solver: TypeAlias = Callable[..., Iterates]
Loss: TypeAlias = Callable[[Vector], float]
# The last argument, the slope, is a float, but NumPy's stubs type a dot product as an array.
LineSearch: TypeAlias = Callable[[Loss, Vector, Vector, Any], float]
Update: TypeAlias = Callable[[Matrix, Vector, Vector], Matrix]
IndexArrays: TypeAlias = Iterable[Indices] | None
SamplePairs: TypeAlias = Iterable[tuple[Indices, Indices]] | None


class Problem(Protocol):
    """A smooth objective, with the methods `loss(x)` and `grad(x)`."""

    def loss(self, x: Vector, /) -> float: ...
    def grad(self, x: Vector, /) -> Vector: ...


class Lipschitz(Problem, Protocol):
    """A problem with a smoothness constant `L`, which sets the default step size."""

    @property
    def L(self) -> float: ...


class Curved(Problem, Protocol):
    """A problem with `hess(x)` and `hvp(x, v)`. A solver needs only the one that it calls."""

    def hess(self, x: Vector, /) -> Matrix: ...
    def hvp(self, x: Vector, v: Vector, /) -> Vector: ...


class FiniteSum(Problem, Protocol):
    """A mean over `n` samples, whose `subset(rows)` returns the mean over `rows`."""

    @property
    def n(self) -> int: ...
    def subset(self, rows: Indices, /) -> Self: ...


class CurvedSum(Curved, FiniteSum, Protocol):
    """A finite sum with second derivatives, and its dimension `d`."""

    @property
    def d(self) -> int: ...


class HasDimension(Protocol):
    """A problem with `d`, the length of x."""

    @property
    def d(self) -> int: ...


class SubdifferentiableProblem(Protocol):
    """A possibly nonsmooth problem with `subgradient(x)`, and an `L` for the default step size."""

    @property
    def L(self) -> float: ...
    def subgradient(self, x: Vector, /) -> Vector: ...


class Term(Protocol):
    """A convex g: `value(x)`, and `prox(v, step)`, which minimises step·g(x) + ½‖x − v‖²."""

    def value(self, x: Vector, /) -> float: ...
    def prox(self, v: Vector, step: float, /) -> Vector: ...


class SubdifferentiableTerm(Term, Protocol):
    """A term with `subgradient(x)`."""

    def subgradient(self, x: Vector, /) -> Vector: ...


class BoundedSet(Term, Protocol):
    """The indicator function of a set, whose `linear_minimiser(g)` minimises g·s over the set."""

    def linear_minimiser(self, g: Vector, /) -> Vector: ...
