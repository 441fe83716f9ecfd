"""Detects model answers in the files and attachments that would go into a hand-out."""

import bz2
import gzip
import html
import io
import lzma
import re
import zipfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import PurePosixPath
from urllib.parse import unquote

from nbformat import NotebookNode
lazy from pypdf import PdfReader

from autograder.common.files import MB

NORMALIZED_MARKERS = {"beginsolution", "beginhiddentests", "beginmarkscheme"}
# Lengths after `normalize_text`. A shorter line, such as `for i in indices:`, could be in any file.
MIN_DISTINCTIVE_LINE_LENGTH, MIN_DISTINCTIVE_ANSWER_LENGTH = 24, 14
DECOMPRESSORS: dict[bytes, Callable[[io.BytesIO], io.BufferedIOBase]] = {  # by file signature
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
}
MAX_DECOMPRESSED_BYTES = 200 * MB
MAX_ARCHIVE_DEPTH = 4
SOLUTION_PATTERN = re.compile(r"BEGIN SOLUTION.*?\n(.*?)END SOLUTION", re.DOTALL)
IMAGE_SUFFIX_PATTERN = re.compile(r"(?i)\.(png|jpe?g|gif|svg|webp|bmp|tiff?|heic|pdf)")
SOLUTION_NAME_PATTERN = re.compile(r"(?i)(?<![a-z])(solutions?|answers?|marking)(?![a-z])")


def normalize_text(text: str) -> str:
    """Return the lower-case letters and digits of `text`, which every export format preserves."""
    return re.sub(r"[^a-z0-9]", "", text.lower())


class SolutionLeakScanner:
    """Searches files for text that is in the source notebooks, but not in the releases or kit."""

    def __init__(
        self,
        sources: Iterable[NotebookNode],
        releases: Iterable[NotebookNode],
        kit: Iterable[bytes],
    ) -> None:
        source_cells = [cell for notebook in sources for cell in notebook.cells]
        # Code is excluded, since a data file that only a hidden test reads must be released.
        prose_cells = [cell for cell in source_cells if cell.cell_type != "code"]
        released_cells = [cell for notebook in releases for cell in notebook.cells]
        self.source_prose = unquote(_join_sources(prose_cells))
        self.released_text = unquote(_join_sources(released_cells))

        source_text = _join_sources(source_cells)
        lines = map(normalize_text, source_text.splitlines())
        answers = map(normalize_text, SOLUTION_PATTERN.findall(source_text))
        phrases = NORMALIZED_MARKERS.union(
            (line for line in lines if len(line) >= MIN_DISTINCTIVE_LINE_LENGTH),
            (answer for answer in answers if len(answer) >= MIN_DISTINCTIVE_ANSWER_LENGTH),
        )
        kit_text = "".join(data.decode(errors="ignore") for data in kit)
        public_text = normalize_text(self.released_text + kit_text)
        self.secret_phrases = {phrase for phrase in phrases if phrase not in public_text}

    def get_exclusion_reason(self, name: str, data: bytes, lab: str) -> str:
        """Return why the file `name` with contents `data` must not be released, or ""."""
        path = PurePosixPath(name)
        filename_pattern = re.compile(rf"(?<![\w.-]){re.escape(path.name)}(?!\w)")
        if not filename_pattern.search(self.released_text):
            if filename_pattern.search(self.source_prose):
                return "only a model answer refers to it"
            is_image = IMAGE_SUFFIX_PATTERN.fullmatch(path.suffix)
            if is_image and (name.startswith(lab) or SOLUTION_NAME_PATTERN.search(name)):
                return "it looks like an export of the answers, and the lab does not refer to it"
        try:
            texts = map(normalize_text, extract_texts(data))
            if any(phrase in text for text in texts for phrase in self.secret_phrases):
                return "it contains a model answer or a hidden test"
        except MemoryError:  # the file may be valid, and needed by the lab
            raise
        except Exception:  # each format's library raises different exceptions
            return "it cannot be opened to scan it for answers"
        return ""


def _join_sources(cells: Iterable[NotebookNode]) -> str:
    return "\n".join(cell.source for cell in cells)


def extract_texts(data: bytes, depth: int = 0) -> Iterator[str]:
    """Yield the text of a file, with and without markup. Archives and PDFs are unpacked."""
    if depth > MAX_ARCHIVE_DEPTH:
        raise ValueError(f"archives are nested more than {MAX_ARCHIVE_DEPTH} levels deep")
    if signature := next(filter(data.startswith, DECOMPRESSORS), None):
        stream = DECOMPRESSORS[signature](io.BytesIO(data))
        yield from extract_texts(stream.read(MAX_DECOMPRESSED_BYTES), depth + 1)
    elif data.startswith(b"PK\3\4"):
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            for entry in archive.infolist():
                contents = archive.open(entry).read(MAX_DECOMPRESSED_BYTES)
                yield from extract_texts(contents, depth + 1)
    elif data.startswith(b"%PDF"):
        yield "".join(page.extract_text() for page in PdfReader(io.BytesIO(data)).pages)
    else:
        text = data.decode(errors="ignore")
        is_json = text.lstrip().startswith("{")
        yield text.replace("\\n", "") if is_json else text
        if "</" in text:
            yield html.unescape(re.sub(r"<[^<>]*>", "", text))


def drop_unused_attachments(notebook: NotebookNode) -> None:
    """Remove widget state and unreferenced images, which nbgrader leaves in a cleared answer."""
    notebook.metadata.pop("widgets", None)
    for cell in notebook.cells:
        attachments = cell.pop("attachments", None) or {}
        text = unquote(cell.source)
        if used := {
            name: data for name, data in attachments.items() if f"attachment:{name}" in text
        }:
            cell.attachments = used
