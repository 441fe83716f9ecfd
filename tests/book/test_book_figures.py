import re

import pytest
from booktools import figures


@pytest.mark.parametrize(
    ("value", "digits", "expected"),
    [
        (0, 3, "0"),
        (0.012345, 3, "0.0123"),
        (99.96, 3, "100"),
        (1863.1, 3, "1,863"),
        (-4.56e-7, 2, "−4.6 × 10⁻⁷"),
        (9.99e8, 2, "1.0 × 10⁹"),
    ],
)
def test_format_number(value, digits, expected):
    assert figures.format_number(value, digits) == expected


def test_show_slider_tags_frames_in_every_panel(monkeypatch):
    displayed = []
    monkeypatch.setattr(figures, "display", displayed.append)
    figures.plt.close("all")
    left, right = figures.create_panels()
    left.plot([0, 1])  # drawn before the slider, so it belongs to no frame

    def draw_frame(height):
        left.plot([0, height])
        right.plot([height, 0])
        return f"height < {height + 1}"

    figures.show_slider(draw_frame, [1, 2, 3], "Height", 'Two "lines"', initial_index=1)
    html = displayed[0].data
    expected_frames = [("0", " hidden"), ("1", ""), ("2", " hidden")]
    assert re.findall(r'<g data-frame="(\d)"( hidden)?', html) == 2 * expected_frames
    assert 'aria-valuetext="height &lt; 3"' in html
    assert 'aria-label="Two &quot;lines&quot;"' in html
    assert not figures.plt.get_fignums()


def test_remove_unused_ids_keeps_marker_with_numeric_hash():
    marker = '<path id="C0_0_8776170240"/><use xlink:href="#C0_0_8776170240"/>'
    assert figures.remove_unused_ids(f'<g id="axes_1">{marker}</g>') == f"<g>{marker}</g>"
