"""Figures, sliders and number formatting for the chapters. Importing this sets the plot style."""

import io
import itertools
import math
import re
from collections.abc import Callable, Iterable, Sequence
from html import escape

import matplotlib.pyplot as plt
import numpy as np
from IPython.display import HTML, display
from matplotlib.axes import Axes

from labsolvers import plots

plots.use_style()

SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


def create_panel() -> Axes:
    """Return the axes of a new single-panel figure."""
    return plt.figure(figsize=(5.2, 3.4), layout="constrained").add_subplot()


def create_panels(count: int = 2) -> list[Axes]:
    """Return `count` axes. Each is in a separate figure, so that narrow screens can stack them."""
    return [
        plt.figure(figsize=(3.9, 3.2), layout="constrained").add_subplot() for _ in range(count)
    ]


def show_figures(alt_text: str, caption: str = "") -> None:
    """Display the open figures as one HTML figure with `alt_text` and `caption`, and close them."""
    _display_figures(alt_text, caption)


def show_slider[Value](
    draw_frame: Callable[[Value], str],
    values: Iterable[Value],
    label: str,
    alt_text: str,
    caption: str = "",
    initial_index: int = 0,
) -> None:
    """Display the open figures with a slider that selects one frame for each of `values`.

    `draw_frame(value)` adds the frame's artists to the open axes and returns its readout text.
    Artists that already exist appear in every frame, and all frames share the axis limits.
    The page opens at the value with index `initial_index`.
    """
    show_sliders(draw_frame, {label: list(values)}, alt_text, caption, [initial_index])


def show_sliders(
    draw_frame: Callable[..., str],
    values_by_label: dict[str, Sequence],
    alt_text: str,
    caption: str,
    initial_indices: Sequence[int],
) -> None:
    """Like `show_slider`, with several sliders and one frame for each combination of values.

    `draw_frame` takes one value from each entry of `values_by_label`, and `initial_indices`
    holds one index for each entry.
    """
    axes = [ax for number in plt.get_fignums() for ax in plt.figure(number).axes]
    known_artists = {artist for ax in axes for artist in ax.get_children()}
    readouts = []
    for frame, values in enumerate(itertools.product(*values_by_label.values())):
        readouts.append(draw_frame(*values))
        for artist in {artist for ax in axes for artist in ax.get_children()} - known_artists:
            artist.set_gid(f"frame-{frame}")
            known_artists.add(artist)
    value_counts = [len(values) for values in values_by_label.values()]
    initial_frame = int(np.ravel_multi_index(initial_indices, value_counts))
    readouts_html = "".join(
        f"<span {_format_frame_attributes(frame, initial_frame)}>{escape(readout)}</span>"
        for frame, readout in enumerate(readouts)
    )
    inputs_html = "".join(
        f'<label>{escape(label)} <input type="range" autocomplete="off" '
        f'min="0" max="{len(values) - 1}" value="{index}" '
        f'aria-valuetext="{escape(readouts[initial_frame])}"></label>'
        for (label, values), index in zip(values_by_label.items(), initial_indices, strict=True)
    )
    controls_html = f'<div class="slider">{inputs_html}<output>{readouts_html}</output></div>'
    _display_figures(alt_text, caption, controls_html, initial_frame)


def format_number(value: float, digits: int = 3) -> str:
    """Return `value` with `digits` significant digits, as in 0.0123, 1,863 or 4.56 × 10⁻⁷."""
    if value == 0 or not math.isfinite(value) or 1e-3 <= abs(value) < 1e6:
        text = f"{value:,.0f}" if abs(value) >= 10 ** (digits - 1) else f"{value:,.{digits}g}"
    else:
        mantissa, exponent = f"{value:.{digits - 1}e}".split("e")
        text = f"{mantissa} × 10{str(int(exponent)).translate(SUPERSCRIPTS)}"
    return text.replace("-", "−")


def remove_unused_ids(svg: str) -> str:
    """Return `svg` without generated ids such as axes_1, which would be duplicates in a page.

    An id that an `href` references is kept, because a marker's hash can match the same pattern.
    """
    used_ids = set(re.findall(r'href="#([^"]+)"', svg))
    return re.sub(
        r' id="([\w.]+_\d+)"', lambda match: match[0] if match[1] in used_ids else "", svg
    )


def _format_frame_attributes(frame: int, initial_frame: int) -> str:
    return f'data-frame="{frame}"' + ("" if frame == initial_frame else " hidden")


def _display_figures(
    alt_text: str, caption: str, controls_html: str = "", initial_frame: int = 0
) -> None:
    svg = ""
    empty_metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"])
    for number in plt.get_fignums():
        buffer = io.StringIO()
        plt.figure(number).savefig(buffer, format="svg", transparent=True, metadata=empty_metadata)
        svg += buffer.getvalue()[buffer.getvalue().index("<svg") :]
    plt.close("all")
    svg = re.sub(
        r'id="frame-(\d+)"',
        lambda match: _format_frame_attributes(int(match[1]), initial_frame),
        svg,
    )
    svg = remove_unused_ids(svg)
    caption_html = caption and f"<figcaption>{escape(caption)}</figcaption>"
    panels_html = f'<div class="panels" role="img" aria-label="{escape(alt_text)}">{svg}</div>'
    display(HTML(f'<figure class="plot">{panels_html}{controls_html}{caption_html}</figure>'))
