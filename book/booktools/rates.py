"""A measured run with its theoretical bound, which a chapter plots and a test checks."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Rate(NamedTuple):
    """The claim that `measured` ≤ `bound` at each of `steps`."""

    steps: np.ndarray
    measured: np.ndarray
    bound: np.ndarray

    def draw_curves(
        self, ax: Axes, label: str, color: str | None = None, bound_label: str | None = "bound"
    ) -> None:
        """Plot `measured` as a solid line and `bound` as a dashed line on a logarithmic y axis.

        `label` and `bound_label` are their legend entries. `None` omits the bound's entry.
        """
        (line,) = ax.semilogy(self.steps, self.measured, color=color, label=label)
        ax.semilogy(self.steps, self.bound, "--", color=line.get_color(), label=bound_label)
        ax.legend()
