"""The record of one run."""

from dataclasses import dataclass
from html import escape
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import numpy as np

from .._types import Matrix, Vector
from ..problems.optimum import Optimum, get_optimum

if TYPE_CHECKING:
    import pandas as pd

Status: TypeAlias = Literal["converged", "max_iter", "diverged", "stalled"]


@dataclass(frozen=True, repr=False, eq=False)
class Trace:
    """The result of `run`. Each array has one entry per iterate, and entry 0 belongs to x0.

    Examples
    --------
    >>> from labsolvers import LeastSquares, run
    >>> def halve(problem, x):
    ...     yield x / 2
    >>> trace = run(halve, LeastSquares([[1]], [0]), x0=[4])
    >>> trace.losses, trace.distances
    (array([8., 2.]), array([4., 2.]))
    """

    name: str  #: the label in tables and plots
    method: str  #: the solver's function name, which selects its colour
    problem: Any  # as passed to `run`; untyped so that callers can use its own attributes
    status: Status
    message: str  #: why the run ended, and what to try
    measure: str  #: the name of the optimality measure, which is ‖∇f‖ for a smooth problem
    iterates: Matrix
    losses: Vector
    grad_norms: Vector  #: the values of that measure
    passes: Vector  #: the data read so far, in passes over A
    seconds: Vector  #: the solver's time so far, without compilation or measurement

    @property
    def x(self) -> Vector:
        """The last iterate."""
        return self.iterates[-1]

    @property
    def loss(self) -> float:
        """The last loss."""
        return float(self.losses[-1])

    @property
    def iterations(self) -> int:
        """The number of steps taken, or of epochs."""
        return len(self.iterates) - 1

    @property
    def optimum(self) -> Optimum:
        """The problem's `optimum`, which it must have."""
        if (optimum := get_optimum(self.problem)) is None:
            raise ValueError(
                f"gaps and distances need an optimum, and this {type(self.problem).__name__} has "
                'none: use the losses or the gradients, as in y="loss" or y="grad"'
            )
        return optimum

    @property
    def gaps(self) -> Vector:
        """f − f* at each iterate. The problem must have an `optimum`."""
        return np.maximum(self.losses - self.optimum.loss, 0.0)

    @property
    def distances(self) -> Vector:
        """‖x − x*‖ at each iterate. The problem must have an `optimum`."""
        return np.linalg.norm(self.iterates - self.optimum.x, axis=1)

    def to_frame(self) -> "pd.DataFrame":
        """Return a table with one row per iterate."""
        import pandas as pd  # slow to import

        columns = {"loss": self.losses, "grad_norm": self.grad_norms}
        table = pd.DataFrame(columns | {"passes": self.passes, "seconds": self.seconds})
        return table.rename_axis("iteration")

    def outcome(self) -> dict[str, float | str]:
        """Return the final loss, iteration count, costs and status, as a row for a table."""
        cost = {"passes": float(self.passes[-1]), "seconds": float(self.seconds[-1])}
        return {"loss": self.loss, "iterations": self.iterations, **cost, "status": self.status}

    def _format_summary(self) -> dict[str, str]:
        return {
            "iterations": f"{self.iterations:,}",
            "loss": f"{self.loss:.10g}",
            self.measure: f"{self.grad_norms[-1]:.1e}",
            "passes": f"{self.passes[-1]:.4g}",
            "seconds": f"{self.seconds[-1]:.2g}",
        }

    def __repr__(self) -> str:
        summary = ", ".join(f"{name} {value}" for name, value in self._format_summary().items())
        return f"{self.name}: {self.status} ({summary})\n{self.message}"

    def _repr_html_(self) -> str:
        row = {"solver": self.name, "status": self.status} | self._format_summary()
        head = "".join(f"<th>{name}</th>" for name in row)
        body = "".join(f"<td>{escape(value)}</td>" for value in row.values())
        return (
            f'<table class="dataframe"><thead><tr>{head}</tr></thead>'
            f"<tbody><tr>{body}</tr></tbody></table><p>{escape(self.message)}</p>"
        )
