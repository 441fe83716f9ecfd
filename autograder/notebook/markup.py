"""Renders untrusted Markdown, code and outputs as HTML without scripts or remote resources."""

import base64
import functools
import html
import mimetypes
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import PurePosixPath
from urllib.parse import unquote

import nh3
from markdown_it import MarkdownIt
from nbformat import NotebookNode, from_dict
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import PythonLexer

from autograder.common.files import MAX_ATTACHED_BYTES
from autograder.notebook.maths import Macros, install_maths_plugin, parse_macros
from autograder.notebook.parsing import join_source_lines, to_dict_or_empty

MAX_OUTPUT_CHARACTERS = 5000  # of text output per cell
MIN_OUTPUT_COST = 50  # characters counted for a text output, which limits the number of outputs
MAX_DISPLAYS = 20  # figures and tables per cell
# Larger input can take minutes to parse.
MAX_MARKDOWN_CHARACTERS = 20_000
MAX_TAGS = 3000
DRIVE_LETTERS = "cdefgh"  # a URL parser reads the C of C:\plot.png as a scheme
NATIVE_IMAGE_MIME_TYPES = ("image/png", "image/jpeg")  # nbconvert renders these as <img>
IMAGE_MIME_TYPES = (*NATIVE_IMAGE_MIME_TYPES, "image/gif", "image/svg+xml", "image/webp")
ALLOWED_TAGS = """
    a b blockquote br code dd del div dl dt em h1 h2 h3 h4 h5 h6 hr i img li ol p pre s span strong
    sub sup table tbody td th thead tr u ul math mfrac mi mn mo mover mpadded mphantom mroot mrow
    mspace msqrt mstyle msub msubsup msup mtable mtd mtext mtr munder munderover
"""
ALLOWED_ATTRIBUTES = """
    alt colspan rowspan start accent columnalign display displaystyle fence form linethickness
    lspace mathvariant maxsize minsize movablelimits rspace scriptlevel stretchy
"""
# This class disables formgrader's MathJax, whose \href accepts a javascript: URL.
SANITIZED_PREFIX = '<div class="tex2jax_ignore">'

MARKDOWN_PARSER = (
    MarkdownIt("commonmark").enable(["table", "strikethrough"]).use(install_maths_plugin)
)
HINT_PARSER = MarkdownIt("commonmark", {"html": False}).disable("image").use(install_maths_plugin)
LEXER, FORMATTER = PythonLexer(), HtmlFormatter(nowrap=True)
# One line of Python, extended to the end of any triple-quoted string that starts on it.
PYTHON_LINE_PATTERN = re.compile(r"""(?s)(?:"{3}.*?"{3}|'{3}.*?'{3}|[^\n])*\n""")
# The start of a diagnosis line that quotes code or an error message.
VERBATIM_LINE_PATTERN = re.compile(r"Line \d+:|\s|\w*(Error|Exception)\b|numba cannot")
ANSI_ESCAPE_PATTERN = re.compile(r"\x1b\[[\d;]*[A-Za-z]")


class ImageResolver:
    """Resolves a notebook's image paths to data URLs, using the files in its directory."""

    def __init__(self, files: Mapping[str, bytes]) -> None:
        self.files = files
        # A path may be absolute, or come from a case-insensitive file system.
        self.paths_by_name = {PurePosixPath(path).name.casefold(): path for path in files}
        # Without a quota, many references to one image could fill the disk.
        self.remaining_bytes = MAX_ATTACHED_BYTES

    def resolve_url(self, url: str) -> str:
        """Return the data URL of the image at `url`, or of a placeholder if it is unavailable."""
        query = PurePosixPath(url.replace("\\", "/"))
        is_exact_match = str(query) in self.files
        path = str(query) if is_exact_match else self.paths_by_name.get(query.name.casefold())
        if path is None:
            return make_placeholder_image(f"{url} was not sent with the notebook")
        mime_type, data = mimetypes.guess_type(path)[0], self.files[path]
        if mime_type not in IMAGE_MIME_TYPES or len(data) > self.remaining_bytes:
            return make_placeholder_image(f"{path} was sent, but cannot be shown here")
        self.remaining_bytes -= len(data)
        return make_data_url(mime_type, data)


def make_data_url(mime_type: str, data: bytes) -> str:
    return f"data:{mime_type};base64,{base64.b64encode(data).decode()}"


def make_placeholder_image(text: str) -> str:
    """Return the data URL of an SVG image that shows the end of `text`."""
    label = html.escape(text[-90:])
    svg = (
        '<svg xmlns="http://www.w3.org/2000/svg" width="640" height="24">'
        f'<text y="17" font-family="sans-serif" font-size="14">[{label}]</text></svg>'
    )
    return make_data_url("image/svg+xml", svg.encode(errors="replace"))


def sanitize_html(
    markup: str, resolve_image_url: Callable[[str], str | None] = lambda url: None
) -> str:
    """Return `markup` as one line of safe HTML, which a Markdown renderer leaves unchanged.

    `resolve_image_url` replaces each image `src` that is not a data URL; `None` removes it.
    """

    def filter_attribute(tag: str, name: str, value: str) -> str | None:
        if name == "src" and not value.startswith("data:image/"):
            return resolve_image_url(unquote(value))
        return value if name != "href" or value.startswith(("https://", "http://")) else None

    sanitized = nh3.clean(
        markup,
        tags=set(ALLOWED_TAGS.split()),
        attributes={
            "*": set(ALLOWED_ATTRIBUTES.split()),
            "a": {"href"},
            "img": {"src", "width"},
            "mspace": {"width"},
        },
        attribute_filter=filter_attribute,
        url_schemes={"http", "https", "data", "attachment", "file", *DRIVE_LETTERS},
    )
    return SANITIZED_PREFIX + re.sub(r"\r\n?|\n", "&#10;", sanitized.strip()) + "</div>"


def strip_inline_images(text: str) -> str:
    """Return `text` without base64 data, which is how Colab stores images pasted into Markdown."""
    return re.sub(r";base64,[\w+/=]+", "", text)


def render_preformatted(text: str) -> str:
    return sanitize_html(f"<pre>{html.escape(text)}</pre>")


def render_markdown(
    text: str,
    attachments: Mapping[str, object] | None = None,
    image_resolver: ImageResolver | None = None,
    macros: Macros | None = None,
) -> str:
    """Return the Markdown `text` as sanitised HTML, with TeX `macros` from other cells applied.

    Images are embedded from the cell's `attachments`, or else by `image_resolver`.
    """
    if text.startswith(SANITIZED_PREFIX) and text.count("<") < 10 * MAX_TAGS:
        return sanitize_html(text)
    if len(strip_inline_images(text)) > MAX_MARKDOWN_CHARACTERS:
        return render_preformatted(text)
    attachments_by_url = {f"attachment:{name}": data for name, data in (attachments or {}).items()}

    def resolve_image_url(url: str) -> str:
        if url in attachments_by_url:
            return get_image_url(attachments_by_url.pop(url))  # once, to bound the output's size
        return (image_resolver or ImageResolver({})).resolve_url(url)

    markup = MARKDOWN_PARSER.render(text, {"macros": (macros or {}) | parse_macros(text)})
    return sanitize_html(markup, resolve_image_url)


render_markdown_cached = functools.lru_cache(maxsize=256)(render_markdown)


def render_markdown_cell(cell: NotebookNode, files: Mapping[str, bytes]) -> str:
    """Return `cell` as sanitised HTML, with images from `files`. Short text alone is cached."""
    if "![" in cell.source or "<img" in cell.source or len(cell.source) > MAX_MARKDOWN_CHARACTERS:
        return render_markdown(cell.source, cell.get("attachments"), ImageResolver(files))
    return render_markdown_cached(cell.source)


@functools.lru_cache(maxsize=256)
def render_diagnosis(text: str) -> str:
    """Return a test result's `text` as HTML: hints as Markdown, code and errors verbatim."""
    lines = [
        f"<code>{html.escape(line)}</code>"
        if VERBATIM_LINE_PATTERN.match(line)
        else HINT_PARSER.renderInline(line, {"macros": {}})
        for line in text.splitlines()
    ]
    return sanitize_html("".join(f"<p>{line}</p>" for line in lines))


def highlight_python(source: str) -> str:
    """Return `source` as syntax-highlighted HTML, or only escaped if it is very long."""
    if len(source) > MAX_MARKDOWN_CHARACTERS:
        return html.escape(source)
    lines = PYTHON_LINE_PATTERN.findall(f"{source.rstrip()}\n")
    return "".join(map(_highlight_line, lines)).rstrip()


@functools.lru_cache(maxsize=4096)  # Pygments is slow, and most lines are starter code
def _highlight_line(line: str) -> str:
    return highlight(line, LEXER, FORMATTER)


def get_image_url(mime_bundle: object) -> str:
    """Return the data URL of the first decodable image in `mime_bundle`, or "" if it has none."""
    for mime_type in IMAGE_MIME_TYPES:
        if content := join_source_lines(to_dict_or_empty(mime_bundle).get(mime_type)):
            is_xml = content.lstrip().startswith("<")
            with suppress(ValueError):
                data = content.encode() if is_xml else base64.b64decode(content)
                return make_data_url(mime_type, data)
    return ""


def sanitize_outputs(outputs: object) -> Iterator[NotebookNode]:
    """Yield the figures, tables and text in a cell's `outputs`, sanitised and limited in size."""
    if not isinstance(outputs, list):
        return
    remaining_characters, display_count = MAX_OUTPUT_CHARACTERS, 0
    for output in outputs:
        if not isinstance(output, dict) or display_count == MAX_DISPLAYS:
            continue
        mime_bundle = to_dict_or_empty(output.get("data"))
        if sanitized := _sanitize_display_data(mime_bundle):
            display_count += 1
            yield from_dict({"output_type": "display_data", "data": sanitized, "metadata": {}})
        elif remaining_characters > 0:
            error = f"{output['ename']}: {output.get('evalue')}" if "ename" in output else ""
            raw_text = join_source_lines(
                error or output.get("text") or mime_bundle.get("text/plain")
            )
            text = ANSI_ESCAPE_PATTERN.sub("", raw_text[:remaining_characters])
            remaining_characters -= max(len(raw_text), MIN_OUTPUT_COST)
            if remaining_characters < 0:
                text += "\n[cut short]"
            yield from_dict({"output_type": "stream", "name": "stdout", "text": text})


def _sanitize_display_data(mime_bundle: Mapping[str, object]) -> dict[str, str]:
    """Return a MIME bundle with only the image or table of `mime_bundle`, or {} if it has none."""
    if url := get_image_url(mime_bundle):
        mime_type, _, content = url.removeprefix("data:").partition(";base64,")
        if mime_type in NATIVE_IMAGE_MIME_TYPES:
            return {mime_type: content}
        # nbconvert would inline an SVG, and its scripts would run. In an <img> they do not.
        return {"text/html": sanitize_html(f'<img src="{url}">')}
    markup = join_source_lines(mime_bundle.get("text/html"))
    is_table_or_image = "<table" in markup or markup.startswith(f"{SANITIZED_PREFIX}<img")
    if is_table_or_image and markup.count("<") < MAX_TAGS:
        return {"text/html": sanitize_html(markup)}
    return {}
