"""Reads CSV files as spreadsheets save them, and writes CSV that is safe to open."""

import codecs
import csv
import io
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import chardet

from autograder.common.files import MB, get_rejection_reason
from autograder.course import CourseError

MAX_CSV_BYTES = 50 * MB
MAX_HEADER_ROW = 20  # titles and notes may precede the header
SEPARATOR_NAMES = {",": "Comma", ";": "Semicolon", "\t": "Tab"}
# Unicode, and the Windows code pages of Excel's plain CSV. With Mac Roman or a DOS code page as a
# candidate, a short text in cp1252 is often misdetected.
SPREADSHEET_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *(f"cp{code_page}" for code_page in (*range(1250, 1259), 874, 932, 949, 950)),
    "gb18030",
)


@dataclass
class CsvTable:
    """The non-empty rows of a CSV file, and its format."""

    rows: list[list[str]]
    row_numbers: list[int]  # as a spreadsheet displays them
    separator: str
    encoding: str
    text: str = ""  # the decoded file, which shows the fields that are quoted

    def skip_to_header(self, is_header: Callable[[list[str]], object]) -> list[list[str]]:
        """Return the rows from the first that satisfies `is_header`, or [] if none does."""
        indices = (i for i, row in enumerate(self.rows[:MAX_HEADER_ROW]) if is_header(row))
        return self.rows[next(indices, len(self.rows)) :]


def read_csv_table(path: Path) -> CsvTable:
    """Return the table in `path`, detecting its encoding and separator."""
    try:
        if error_message := get_rejection_reason(
            path.stat().st_size, False, path.name, MAX_CSV_BYTES
        ):
            raise CourseError(error_message)
        data = path.read_bytes()
        detection = chardet.detect(
            data, max_bytes=MAX_CSV_BYTES, include_encodings=SPREADSHEET_ENCODINGS
        )
        encoding = codecs.lookup(detection["encoding"] or "").name
        text = data.decode(encoding)
        csv.field_size_limit(MAX_CSV_BYTES)  # a comment may contain a pasted image
        rows_by_separator = {
            separator: list(csv.reader(io.StringIO(text, newline=""), delimiter=separator))
            for separator in SEPARATOR_NAMES
        }
    except OSError as error:
        raise CourseError(f"Cannot read {path}: {error.strerror}.") from error
    except (LookupError, UnicodeError, csv.Error) as error:
        raise CourseError(f"{path.name} is not a CSV file. Save it as CSV UTF-8.") from error
    separator, rows = max(rows_by_separator.items(), key=lambda item: _score_split(item[1]))
    numbered = {number: row for number, row in enumerate(rows, 1) if count_filled_cells(row)}
    encoding = encoding.replace("ascii", "utf-8")
    return CsvTable(list(numbered.values()), list(numbered), separator, encoding, text)


def _score_split(rows: list[list[str]]) -> tuple[int, int]:
    """Return the number of `rows` that have the commonest length, and the number of filled cells.

    csv.Sniffer fails on a title row, on decimal commas and on commas in a comment.
    """
    lengths = [len(row) for row in rows if len(row) > 1]
    return max(map(lengths.count, set(lengths)), default=0), sum(map(count_filled_cells, rows))


def count_filled_cells(row: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def get_cell(row: list[str], column: int) -> str:
    """Return the stripped text at index `column`, or "" if `row` is too short."""
    return row[column].strip() if column < len(row) else ""


def parse_number(text: str) -> float | None:
    """Return the value of `text`, such as "7,5", "1.000,00" or "2E+01", or `None` if invalid.

    The last point or comma is the decimal separator.
    """
    plain = re.sub(r"[\s'’]|[.,](?=.*[.,])", "", text).replace(",", ".").replace("−", "-")
    return float(plain) if re.fullmatch(r"[-+]?\d*\.?\d+([eE][-+]?\d\d?)?", plain) else None


def to_csv(rows: Iterable[Sequence[str]], separator: str = ",", encoding: str = "utf-8") -> bytes:
    buffer = io.StringIO()
    csv.writer(buffer, delimiter=separator).writerows(rows)
    return buffer.getvalue().encode(encoding, errors="replace")


def escape_formula(text: str) -> str:
    """Return `text` on one line, protected from CSV injection under any separator."""
    return re.sub(r'(^|[;,])(?=[ "]*[=+@-])', r"\1'", " ".join(text.split()))
