"""Loads Jinja templates, with the shared filters and with autoescaping for HTML."""

import functools
import re
from pathlib import Path

import jinja2
from markupsafe import Markup

from autograder.common.dates import format_local_time
from autograder.common.formatting import format_count, format_number
from autograder.notebook.cells import get_exercise_name
from autograder.notebook.markup import render_diagnosis, render_markdown_cached


@functools.cache
def get_template(name: str, *extra_directories: Path) -> jinja2.Template:
    """Return the template `name`, from this directory or one of `extra_directories`."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([Path(__file__).parent, *extra_directories]),
        autoescape=".html" in name,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        number=format_number,
        count=format_count,
        exercise_name=get_exercise_name,
        local_time=format_local_time,
        markdown=lambda text: Markup(render_markdown_cached(text)),
        diagnosis=lambda text: Markup(render_diagnosis(text)),
        escape_markdown=lambda text: re.sub(r"([!-/:-@\[-`{-~])", r"\\\1", text),
    )
    return environment.get_template(name)
