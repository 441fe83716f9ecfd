"""HTML tables for the chapters."""

from functools import partial

import pandas as pd
from IPython.display import HTML

from .figures import format_number


def render_table(frame: pd.DataFrame, digits: int = 3) -> HTML:
    """Return `frame` as HTML, with `digits` significant digits, a dash for NaN and no index."""
    float_format = partial(format_number, digits=digits)
    return HTML(frame.to_html(index=False, border=0, na_rep="–", float_format=float_format))
