"""A Matplotlib backend that closes figures when Jupyter's inline backend does, but renders none."""

import matplotlib
import matplotlib.pyplot as plt
from matplotlib.backends.backend_agg import FigureCanvasAgg

FigureCanvas = FigureCanvasAgg  # Matplotlib looks up this name and `show` in a backend


def show(*, block: bool | None = None) -> None:
    plt.close("all")


def close_figures() -> None:
    """Close all figures, as Jupyter does after a cell, unless another backend is in use."""
    if plt.get_fignums() and matplotlib.get_backend() == f"module://{__name__}":
        show()
