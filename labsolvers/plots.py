"""Plots of traces, with a fixed colour and line style for each method."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import matplotlib.pyplot as plt
import numpy as np
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.ticker import MaxNLocator

from ._types import Vector
from .monitor import Trace
from .problems.convergence import GradientCriterion
from .problems.optimum import get_optimum, has_optimum

Traces: TypeAlias = Trace | Iterable[Trace] | Mapping[Any, Trace]

# Each has a contrast ratio of at least 3:1 against both a white and a dark background.
BLUE, ORANGE, GREEN, OCHRE = "#0072B2", "#D55E00", "#009E73", "#B8860B"
SKY, PINK, VIOLET, OLIVE = "#3A97D4", "#C9669E", "#7B52E0", "#6B8E13"
RED, MAGENTA, BROWN, GREY = "#D6204B", "#C628C6", "#8F5E36", "#767676"
_PALETTE = (BLUE, ORANGE, GREEN, OCHRE, SKY, PINK, VIOLET, OLIVE, RED, MAGENTA, BROWN, GREY)

# There are more methods than distinguishable colours, so line styles differ too.
_LINE_STYLES = {
    "gd": (BLUE, "-"),
    "agd": (ORANGE, "-"),
    "coordinate_descent": (GREEN, "-"),
    "sgd": (OCHRE, "-"),
    "minibatch_sgd": (SKY, "-"),
    "sag": (PINK, "-"),
    "saga": (VIOLET, "-"),
    "svrg": (OLIVE, "-"),
    "gd_line_search": (SKY, "--"),
    "newton": (RED, "-"),
    "bfgs": (OLIVE, "--"),
    "sr1": (OCHRE, "--"),
    "lbfgs": (GREEN, "-."),
    "newton_cg": (MAGENTA, "--"),
    "subsampled_newton": (BLUE, "-."),
    "stochastic_quasi_newton": (ORANGE, "-."),
    "subgradient": (BROWN, "-"),
    "ista": (BLUE, "--"),
    "fista": (ORANGE, "--"),
    "lasso_coordinate_descent": (GREEN, "--"),
    "frank_wolfe": (MAGENTA, "-"),
    "mirror_descent": (OLIVE, "-."),
    "dual_coordinate_ascent": (VIOLET, "--"),
    "adagrad": (VIOLET, "-."),
    "adam": (RED, "--"),
    "minimize": (GREY, "-"),
}
_UNKNOWN_METHOD_MARKERS = "osD^vPX*"
_X_LABELS = {"iterations": "iterations", "passes": "passes over the data", "seconds": "seconds"}
_Y_AXES = {
    "gap": ("gaps", r"$f(x) - f^*$"),
    "distance": ("distances", r"$\Vert x - x^*\Vert$"),
    "grad": ("grad_norms", r"$\Vert\nabla f(x)\Vert$"),
    "loss": ("losses", r"$f(x)$"),
}


def use_style() -> None:
    """Apply the course's style to every later Matplotlib figure.

    Examples
    --------
    >>> from labsolvers import plots
    >>> plots.use_style()
    """
    rc = {"figure.figsize": (6.4, 3.8), "figure.constrained_layout.use": True}
    rc |= {"axes.spines.top": False, "axes.spines.right": False, "grid.color": "#e8e8e8"}
    rc |= {"font.sans-serif": ["DejaVu Sans"]}  # ships with matplotlib, and has ∇, ‖ and λ
    sns.set_theme(style="whitegrid", palette=_PALETTE[:8], font_scale=0.9, rc=rc)


def color(method: str) -> str:
    """Return the colour in which a method is plotted.

    Parameters
    ----------
    method : str
        The name of a solver. An unknown name gives grey.

    Returns
    -------
    str
        A hexadecimal RGB code.

    Examples
    --------
    >>> from labsolvers import plots
    >>> plots.color("agd")
    '#D55E00'
    """
    return _LINE_STYLES.get(method, (GREY,))[0]


def convergence(
    traces: Traces,
    x: str = "iterations",
    y: str | Sequence[str] | None = None,
    ax: Any = None,
    title: str | None = None,
) -> Any:
    """Plot convergence curves, with one panel for each `y`.

    Parameters
    ----------
    traces : Trace, iterable or mapping
        A trace, a list of traces, or `{label: trace}`.
    x : {"iterations", "passes", "seconds"}
        The horizontal axis.
    y : str or sequence of str, optional
        Any of "gap" (f − f*), "distance" (‖x − x*‖), "grad" (‖∇f‖) and "loss". The default is
        the first two, or the last two if the problem has no `optimum`.
    ax : matplotlib.axes.Axes or array of them, optional
        One axes for each `y`. The default is a new figure.
    title : str, optional
        The title of the plot.

    Returns
    -------
    matplotlib.axes.Axes or array of them
        `ax`, or the axes of the new figure.

    Examples
    --------
    >>> from labsolvers import datasets, plots, run, solvers
    >>> trace = run(solvers.gd, datasets.lab_problem(n=100, d=2))
    >>> gap_axes, distance_axes = plots.convergence(trace, x="passes")
    """
    lines = _assign_styles(traces)
    first_trace, _ = lines[0]
    if y is None:
        has_optima = all(has_optimum(trace.problem) for trace, _ in lines)
        y = ("gap", "distance") if has_optima else ("loss", "grad")
    measures = [y] if isinstance(y, str) else list(y)
    if x not in _X_LABELS:
        raise ValueError(f"x must be one of {', '.join(_X_LABELS)}, got {x!r}")
    if not set(measures) <= set(_Y_AXES):
        raise ValueError(f"y must be among {', '.join(_Y_AXES)}, got {y!r}")
    # Computed before creating a figure, because a problem with no optimum raises here.
    curves_by_measure = [
        [_get_y_values(trace, measure) for trace, _ in lines] for measure in measures
    ]
    is_new_figure = ax is None
    if is_new_figure:
        use_style()
        ax = plt.subplots(1, len(measures), figsize=(4.6 + 2.6 * len(measures), 3.6))[1]
    panels = np.atleast_1d(ax)
    if len(panels) != len(measures):
        raise ValueError(
            f"ax must hold one axes for each of {measures}, got {len(panels)}. "
            "To plot one measure, pass y="
        )
    for panel, measure, curves in zip(panels, measures, curves_by_measure, strict=True):
        for (trace, style), curve in zip(lines, curves, strict=True):
            x_values = np.arange(len(curve)) if x == "iterations" else getattr(trace, x)
            panel.plot(x_values, curve, **style)
        is_positive = all((curve > 0).all() for curve in curves)
        panel.set(xlabel=_X_LABELS[x], ylabel=_get_y_label(first_trace, measure))
        panel.set_yscale("log" if is_positive else "linear")
        panel.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10], integer=x != "seconds"))
        initial_value = max(curve[0] for curve in curves)
        if is_positive and initial_value > 1e-12 and panel.get_ylim()[1] > 1e10 * initial_value:
            lowest = min(curve.min() for curve in curves)
            panel.set_ylim(lowest / 3, 1e10 * initial_value)  # keep the other curves readable
    if is_new_figure:
        panels[-1].legend(loc="center left", bbox_to_anchor=(1.02, 0.5), frameon=False)
    else:
        panels[-1].legend()
    if title:
        (panels[0].set_title if len(panels) == 1 else panels[0].figure.suptitle)(title)
    return ax


def paths(traces: Traces, ax: Axes | None = None, title: str | None = None) -> Axes:
    """Plot the iterates on the contours of their two-dimensional problem.

    Parameters
    ----------
    traces : Trace, iterable or mapping
        A trace, a list of traces, or `{label: trace}`, all of one problem.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. The default is a new figure.
    title : str, optional
        The title of the plot.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from labsolvers import datasets, plots, run, solvers
    >>> problem = datasets.lab_problem(n=100, d=2)
    >>> ax = plots.paths([run(solvers.gd, problem), run(solvers.agd, problem)])
    """
    lines = _assign_styles(traces)
    first_trace, _ = lines[0]
    problem = first_trace.problem
    if (d := first_trace.x.size) != 2:
        raise ValueError(f"paths need a problem with 2 features, got {d}")
    if ax is None:
        use_style()
        ax = plt.subplots()[1]
    optimum = get_optimum(problem)
    visible_iterates = [t.iterates[: 3 if t.status == "diverged" else None] for t, _ in lines]
    points = np.vstack(visible_iterates + ([optimum.x] if optimum else []))
    margin = 0.15 * (np.ptp(points, axis=0).max() or 1.0)
    x_grid, y_grid = np.linspace(points.min(axis=0) - margin, points.max(axis=0) + margin, 50).T
    grid = np.stack(np.meshgrid(x_grid, y_grid), axis=-1)
    losses = np.apply_along_axis(problem.loss, -1, grid)
    if np.isinf(losses).any():  # shade the infeasible region, and draw the smooth part's contours
        ax.contourf(x_grid, y_grid, np.isinf(losses), [0.5, 1.5], colors="#bbbbbb", alpha=0.3)
        losses = np.apply_along_axis(getattr(problem, "smooth", problem).loss, -1, grid)
    levels = np.unique(np.quantile(losses[np.isfinite(losses)], np.linspace(0.08, 0.99, 11) ** 2))
    ax.contour(x_grid, y_grid, losses, levels, colors="#bbbbbb", linewidths=0.8, linestyles="-")
    for trace, style in lines:
        style.update(marker="o", markersize=3, markevery=None, linewidth=1.2)
        ax.plot(*trace.iterates[: 8 if trace.status == "diverged" else None].T, **style)
    if optimum:
        ax.plot(*optimum.x, "*", color="black", markersize=11, label="optimum")
    ax.set(xlim=x_grid[[0, -1]], ylim=y_grid[[0, -1]], xlabel="$x_0$", ylabel="$x_1$", title=title)
    ax.grid(False)
    ax.legend()
    return ax


def _get_y_label(trace: Trace, measure: str) -> str:
    if measure == "grad" and trace.measure != GradientCriterion.measure_name:
        return trace.measure
    return _Y_AXES[measure][1]


def _get_y_values(trace: Trace, measure: str) -> Vector:
    """Return the values of `measure`, clipped at the rounding error: a log axis has no 0."""
    values = getattr(trace, _Y_AXES[measure][0])
    if measure == "loss":
        return values
    loss_scale = abs(trace.optimum.loss) if measure == "gap" else 0.0
    return np.maximum(values, 2e-16 * loss_scale or 1e-16 * (values[0] or 1.0))


def _assign_styles(traces: Traces) -> list[tuple[Trace, dict[str, Any]]]:
    """Return each trace with its line style. Runs of one method differ in colour and dashes."""
    if isinstance(traces, Mapping):
        labelled = [(str(label), trace) for label, trace in traces.items()]
    else:
        labelled = [(t.name, t) for t in ([traces] if isinstance(traces, Trace) else traces)]
    if not labelled:
        raise ValueError("there are no traces to plot")
    run_counts = Counter(trace.method for _, trace in labelled)
    unknown_methods = [method for method in run_counts if method not in _LINE_STYLES]
    used_colors = [_LINE_STYLES[method][0] for method in run_counts if method in _LINE_STYLES]
    drawn_counts: Counter[str] = Counter()
    lines = []
    for label, trace in labelled:
        line_color, dashes = _LINE_STYLES.get(trace.method, (None, ":"))
        if line_color is None or drawn_counts[trace.method]:
            line_color = _choose_distinct_color(used_colors)
            used_colors.append(line_color)
        if run_counts[trace.method] > 1:
            dashes = ["-", "--", "-.", ":"][drawn_counts[trace.method] % 4]
        drawn_counts[trace.method] += 1
        style: dict[str, Any] = {"color": line_color, "linestyle": dashes}
        if trace.method in unknown_methods:
            marker = _UNKNOWN_METHOD_MARKERS[
                unknown_methods.index(trace.method) % len(_UNKNOWN_METHOD_MARKERS)
            ]
            marker_interval = max(trace.iterations // 12, 1)
            style |= {"marker": marker, "markersize": 4, "markevery": marker_interval}
        style["label"] = label + (" (diverged)" if trace.status == "diverged" else "")
        lines.append((trace, style))
    return lines


def _choose_distinct_color(used_colors: list[str]) -> str:
    """Return the least used colour of the palette that is farthest from `used_colors`."""

    def get_rank_key(candidate: str) -> tuple[int, float]:
        distances = (
            math.dist(to_rgb(candidate), to_rgb(other)) for other in set(used_colors) - {candidate}
        )
        return -used_colors.count(candidate), min(distances, default=0.0)

    return max(_PALETTE, key=get_rank_key)
