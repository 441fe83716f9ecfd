"""The proxy through which a solver accesses its problem during one run."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from .._types import Indices, Vector
from ..kernels import Data
from ..problems.capabilities import get_dimension, get_sample_count, has_gradient
from ..problems.convergence import Evaluation
from ..problems.objective import (
    ProblemLike,
    UnsupportedAttributeError,
    checked_cached_property,
    wrap_problem,
)
from ..problems.optimum import Optimum


def _make_counted_method(name: str) -> Any:
    """Return a property that gives the problem's method `name`, counting one pass per call."""

    def bind_method(proxy: "CountingProblem") -> Callable[..., Any]:
        method = getattr(proxy._objective, name)

        def call_method(*args: Any, **kwargs: Any) -> Any:
            proxy.add_passes(1)
            return method(*args, **kwargs)

        return call_method

    return property(bind_method)


class CountingProblem:
    """A proxy that counts the data that a solver reads, and caches the last loss and gradient.

    Evaluating f or ∇f again at the same point, as a line search does, costs nothing. A loss with
    its gradient, a Hessian, and a Hessian-vector product are one pass each.

    Optional methods are properties, so that the proxy has one exactly when the problem does. If a
    user-defined problem means something else by `data` or `smooth`, it is forwarded unchanged.

    `reads` is a counter of entries of A to share with another proxy, and `entries_per_pass` is
    n·d by default.
    """

    def __init__(
        self,
        problem: ProblemLike,
        reads: Indices | None = None,
        entries_per_pass: int | None = None,
    ) -> None:
        self._original = problem
        self._objective: Any = wrap_problem(problem)  # its optional members are forwarded
        self._reads = np.zeros(1, np.int64) if reads is None else reads
        self._entries_per_pass = entries_per_pass or (
            get_sample_count(problem, default=1) * get_dimension(problem, default=1)
        )
        self._cache_key = b""
        self._loss: float | None = None
        self._gradient: Vector | None = None

    def __getattr__(self, name: str) -> Any:
        try:
            value = getattr(self._original, name)
        except AttributeError as error:
            reason = f": {error}" if isinstance(error, UnsupportedAttributeError) else ""
            owner = type(error.obj).__name__
            raise UnsupportedAttributeError(
                f"problem.{name}, which {owner} does not have{reason}", name=name
            ) from error
        if isinstance(getattr(type(self._objective), name, None), checked_cached_property):
            setattr(self, name, value)  # otherwise each read would check all the data again
        return value

    @property
    def passes(self) -> float:
        return self._reads.item() / self._entries_per_pass

    def add_passes(self, passes: float) -> None:
        """Count `passes` that a solver made directly over the arrays."""
        self._reads[0] += int(passes * self._entries_per_pass)

    def get_cached_evaluation(self, x: Vector) -> Evaluation | None:
        """Return the loss and gradient at `x` if both are cached, otherwise None."""
        if self._loss is None or self._gradient is None or x.tobytes() != self._cache_key:
            return None
        return self._loss, self._gradient

    def _update_cache(self, x: Vector) -> None:
        if (key := np.asarray(x, dtype=np.float64).tobytes()) != self._cache_key:
            if self._objective.has_fused_gradient:
                self._loss, self._gradient = self._objective.loss_and_grad(x)
            else:
                self._loss = self._gradient = None
            self._cache_key = key
            self._reads[0] += self._entries_per_pass

    def loss(self, x: Vector) -> float:
        self._update_cache(x)
        if self._loss is None:
            self._loss = self._objective.loss(x)
        return self._loss

    def grad(self, x: Vector) -> Vector:
        self._update_cache(x)
        if self._gradient is None:
            self._gradient = np.array(self.__getattr__("grad")(x))
        return self._gradient.copy()

    def loss_and_grad(self, x: Vector) -> tuple[float, Vector]:
        loss = self.loss(x)
        return loss, self.grad(x) if loss < np.inf else np.full(len(x), np.nan)

    hess = _make_counted_method("hess")
    compute_approximate_hess = _make_counted_method("compute_approximate_hess")
    compute_hess_block = _make_counted_method("compute_hess_block")
    hvp = _make_counted_method("hvp")
    subgradient = _make_counted_method("subgradient")

    def slopes(self, z: Vector) -> Vector:
        self._reads[0] += len(z)  # counted as one column of A, as in `slope_dot`
        return self.__getattr__("slopes")(z)

    @property
    def subset(self) -> Callable[[Indices], "CountingProblem"]:
        take_rows = self._objective.subset

        def take_counted_rows(rows: Indices) -> CountingProblem:
            if (subproblem := take_rows(rows)) is self._objective:
                return self
            row_count = get_sample_count(subproblem, default=None)
            if row_count is None:
                row_count = len(rows)
            entry_count = row_count * get_dimension(self._objective, default=1)
            return CountingProblem(subproblem, self._reads, entry_count)

        return take_counted_rows

    @cached_property
    def smooth(self) -> Any:
        smooth = self._objective.smooth
        return self.wrap_with_shared_counter(smooth) if has_gradient(smooth) else smooth

    def wrap_with_shared_counter(self, problem: ProblemLike) -> "CountingProblem":
        """Return a proxy for another `problem`, whose reads add to this proxy's passes."""
        return CountingProblem(problem, self._reads)

    @cached_property
    def optimum(self) -> Optimum:
        optimum = self._objective.optimum
        self.add_passes(1)  # a direct solve reads the data once, like a Hessian
        return optimum

    @property
    def data(self) -> Any:
        data = self._objective.data
        return data._replace(reads=self._reads) if isinstance(data, Data) else data
