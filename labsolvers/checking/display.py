"""Render a verdict as plain text, or as HTML with a table and a plot."""

import re
from base64 import b64encode
from html import escape
from typing import NamedTuple

import numpy as np

from .._types import Vector
from .arguments import decode_argument
from .faults import Fault
from .judging.verdict import Verdict
from .mismatch import Mismatch, OutputComparison
from .runs import Quantity
from .suite import Suite

BLUE, ORANGE, GREY = "#2b8cce", "#d55e00", "#888"  # legible on light and dark themes
MAX_TABLE_ROWS = 6


class ComparisonRow(NamedTuple):
    index_label: str
    expected: str
    actual: str


def render_text(comparison: OutputComparison, verdict: Verdict) -> str:
    """Return the text of `verdict`, followed by a table of the entries with the largest errors."""
    entries = _find_worst_entries(comparison)
    table = [ComparisonRow("", "expected", "yours"), *entries] if entries else []
    return "\n".join([verdict.text, *("{:>8} {:>16} {:>16}".format(*row) for row in table)])


def render_html(suite: Suite, comparison: OutputComparison, verdict: Verdict) -> str:
    """Return `verdict` as HTML, with a table, a plot and the arguments of the first failed case."""
    headline, *sentences = verdict.text.splitlines()
    body = f"<b>{escape(suite.name)}: {_render_inline_code(headline)}</b>"
    body += "".join(map(_render_paragraph, sentences))
    if entries := _find_worst_entries(comparison):
        table = "<tr><th></th><th>expected</th><th>yours</th></tr>" + "".join(
            f"<tr><td>{index_label}</td><td>{expected}</td>"
            f'<td style="color:{"inherit" if actual == expected else ORANGE}">{actual}</td></tr>'
            for index_label, expected, actual in entries
        )
        body += (
            '<div style="display:flex;flex-wrap:wrap;gap:0 2em;align-items:center">'
            f'<table style="margin:.5em 0">{table}</table>{_render_plot(suite, comparison)}</div>'
        )
    is_blank = verdict.mistake == Fault.BLANK.label
    if comparison.mismatches and not is_blank:
        body += _render_details(comparison.mismatches[0])
    color = GREY if is_blank else ORANGE
    return (
        f'<div style="border-left:4px solid {color};padding:.3em 1em;max-width:52em">{body}</div>'
    )


def _render_paragraph(sentence: str) -> str:
    if sentence.startswith("Line "):
        return (
            f'<div style="margin:.35em 0 .35em 1em;font-family:monospace">{escape(sentence)}</div>'
        )
    html = _render_inline_code(sentence)
    if sentence.startswith("Reread "):
        html = re.sub(r"https?://\S+", r'<a href="\g<0>" target="_blank">\g<0></a>', html)
    return f'<div style="margin:.35em 0">{html}</div>'


def _render_inline_code(sentence: str) -> str:
    return re.sub(r"`(.+?)`", r"<code>\1</code>", escape(sentence))


def _render_details(mismatch: Mismatch) -> str:
    """Return collapsed sections with the arguments and the printed output of the failed case."""
    arguments = "\n".join(
        f"{name} = {decode_argument(data)!r}" for name, data in mismatch.case.arguments.items()
    )
    sections = {
        "The arguments of this case": arguments,
        "What it printed": mismatch.run.printed_output,
    }
    return "".join(
        f"<details><summary>{title}</summary>"
        f'<pre style="font-family:monospace">{escape(text)}</pre></details>'
        for title, text in sections.items()
        if text
    )


def _find_worst_entries(comparison: OutputComparison) -> list[ComparisonRow]:
    """Return the entries of the first mismatch with the largest errors; [] if the shapes differ."""
    if not comparison.mismatches or (actual := comparison.mismatches[0].comparable_actual) is None:
        return []
    expected = comparison.mismatches[0].expected
    errors = np.abs(actual - expected)
    scale = np.abs(expected).max() or 1.0
    digits = int(np.clip(3 - np.log10(errors.max() / scale), 5, 11))  # enough to show the error
    indices = sorted(sorted(np.ndindex(expected.shape), key=lambda i: -errors[i])[:MAX_TABLE_ROWS])
    return [
        ComparisonRow(str(list(i) or ""), f"{expected[i]:.{digits}g}", f"{actual[i]:.{digits}g}")
        for i in indices
    ]


def _render_plot(suite: Suite, comparison: OutputComparison) -> str:
    """Return an <img> of expected and actual values, by step, or else by entry, or else by case."""
    mismatch = comparison.mismatches[0]
    expected, actual = (
        mismatch.expected_series[mismatch.quantity],
        mismatch.run.series[mismatch.quantity],
    )
    first_tick = 0
    curves: list[list[float]]
    if len(expected) > 1:
        entry = int(np.abs(actual[mismatch.step] - mismatch.expected).argmax())
        name = "x" if mismatch.quantity is Quantity.RESULT else "it"
        title = f"entry {entry} of {name}" if mismatch.expected.ndim else "its value"
        title, first_tick = f"{title}, {suite.unit} by {suite.unit}", mismatch.case.skip + 1
        curves = [
            [row.flat[entry] for row in rows if row.size > entry] for rows in (expected, actual)
        ]
    elif mismatch.expected.ndim or mismatch.quantity is not Quantity.RESULT:
        title, curves = "entry by entry", [list(expected[0].flat), list(actual[0].flat)]
    else:
        title, curves = "case by case", _collect_scalar_results(comparison)
    svg = _render_svg(title, first_tick, *map(np.array, curves))
    # Jupyter strips inline SVG from an untrusted notebook, but keeps images.
    data_url = "data:image/svg+xml;base64," + b64encode(svg.encode()).decode()
    return f'<img alt="Expected and actual values, {title}" src="{data_url}">'


def _collect_scalar_results(comparison: OutputComparison) -> list[list[float]]:
    """Return [expected values, actual values] of the cases whose actual result is a scalar."""
    expected, actual = [], []
    cases = zip(comparison.expected_output.cases, comparison.case_mismatches, strict=True)
    for series, mismatch in cases:
        expected_value = series[Quantity.RESULT][0]
        actual_value = mismatch.comparable_actual if mismatch else expected_value
        if actual_value is not None and not actual_value.ndim:
            expected.append(float(expected_value))
            actual.append(float(actual_value))
    return [expected, actual]


def _render_svg(title: str, first_tick: int, expected: Vector, actual: Vector) -> str:
    """Return an SVG line plot. Importing Matplotlib would take longer than the whole check."""
    actual = np.clip(actual, -1e300, 1e300)
    low, high = min(expected.min(), actual.min()), max(expected.max(), actual.max())
    shapes = (
        f'<path d="M62 22V132H335" fill="none" stroke="{GREY}"/>'
        f'<text x="57" y="34" text-anchor="end">{high:.3g}</text>'
        f'<text x="57" y="128" text-anchor="end">{low:.3g}</text>'
        f'<text x="198" y="160" text-anchor="middle">{title}</text>'
        f'<text x="125" y="12" fill="{BLUE}">○ expected</text>'
        f'<text x="215" y="12" fill="{ORANGE}">● yours</text>'
    )
    xs = np.linspace(74, 326, len(expected))
    for k in range(0, len(xs), 1 + len(xs) // 13):
        shapes += f'<text x="{xs[k]:.0f}" y="145" text-anchor="middle">{k + first_tick}</text>'
    for values, color, radius, fill in (
        (expected, BLUE, 4.5, "none"),
        (actual, ORANGE, 2.5, ORANGE),
    ):
        ys = 124 - 94 * (values - low) / (high - low or 1.0)
        points = list(zip(xs.round(1), ys.round(1), strict=False))
        path = " ".join(f"{x},{y}" for x, y in points)
        dots = "".join(f'<circle cx="{x}" cy="{y}" r="{radius}" fill="{fill}"/>' for x, y in points)
        shapes += f'<g stroke="{color}"><polyline points="{path}" fill="none"/>{dots}</g>'
    attributes = f'width="340" height="166" font-family="sans-serif" font-size="12" fill="{GREY}"'
    return f'<svg xmlns="http://www.w3.org/2000/svg" {attributes}>{shapes}</svg>'
