"""Finds mistyped nbgrader markers. nbgrader ignores them, and releases the text between them."""

import re
from collections.abc import Iterator
from difflib import get_close_matches

from nbformat import NotebookNode
from nbgrader.preprocessors import (
    ClearHiddenTests,
    ClearMarkScheme,
    ClearSolutions,
    InstantiateTests,
)
from traitlets.config import Config

# difflib's ratio. It admits one or two typos, but not a label such as "HIDDEN TESTS".
MIN_SIMILARITY = 0.9
MIN_AUTOTEST_SIMILARITY = 0.85  # one typo in a shorter word
MAX_MARKER_WORDS = 4
BEGIN_WORDS, END_WORDS = ("begin", "start"), ("end", "stop")


class MarkerValidator:
    """Checks cells against the markers that the course's `config` sets."""

    def __init__(self, config: Config) -> None:
        solution, tests = ClearSolutions(config=config), ClearHiddenTests(config=config)
        scheme, autotests = ClearMarkScheme(config=config), InstantiateTests(config=config)
        names_by_region = {  # the names that an instructor may give a region, the default first
            (solution.begin_solution_delimeter, solution.end_solution_delimeter): (
                "solution|soln|sol|answer|modelanswer"
            ),
            (tests.begin_test_delimeter, tests.end_test_delimeter): (
                "hiddentests|hidden|hide|secrettests|privatetests"
            ),
            (scheme.begin_mark_scheme_delimeter, scheme.end_mark_scheme_delimeter): (
                "markscheme|markingscheme|marking|markingguide|gradingscheme|rubric"
            ),
        }
        self.regions: list[tuple[str, str]] = list(names_by_region)
        self.autotest, self.hashed = autotests.autotest_delimiter, autotests.hashed_delimiter
        # Both map a spelling, in lower-case letters, to the marker that is expected instead.
        self.begin_spellings = {_join_letters(begin): begin for begin, _ in self.regions}
        self.all_spellings = {
            spelling: marker
            for region, names in names_by_region.items()
            for marker, verbs in zip(region, (BEGIN_WORDS, END_WORDS), strict=True)
            for verb in verbs
            for name in names.split("|")
            for spelling in (_join_letters(marker), verb + name, name + verb)
        }

    def find_errors(self, cell: NotebookNode) -> Iterator[str]:
        """Yield a message for each mistyped or unmatched marker in `cell`."""
        open_regions = set()
        for line_number, line in enumerate(cell.source.split("\n"), 1):
            prefix = f"has {line.strip()[:80]!r} on line {line_number}"
            for begin, end in self.regions:
                if begin in line:
                    open_regions.add(begin)
                    break
                if end in line:
                    if begin not in open_regions:
                        yield f"{prefix}, but no {begin!r} above it."
                    open_regions.discard(begin)
                    break
            else:
                if marker := self.find_intended_marker(line, cell.cell_type == "code"):
                    yield f"{prefix}, which nbgrader ignores. Expected the marker {marker!r}."

    def find_intended_marker(self, line: str, is_code: bool) -> str:
        """Return the marker that `line` resembles but does not contain, or ""."""
        text = "".join(line.partition("#")[1:]) if is_code else line
        words = re.findall(r"[^\W\d_]+", text)
        if not words:
            return ""
        is_decorated = text.lstrip().startswith("##" if is_code else "==")
        if is_decorated or words[0].isupper():
            # Such a line is not prose, so a synonym counts, and a description may follow.
            spellings = self.all_spellings
            phrases = [_join_letters(*words[:count]) for count in range(MAX_MARKER_WORDS, 0, -1)]
            if is_code and (marker := self.find_intended_autotest(text, phrases)):
                return marker
        else:
            spellings, phrases = self.begin_spellings, [_join_letters(text)]
        for phrase in phrases:
            if matches := get_close_matches(phrase, spellings, 1, MIN_SIMILARITY):
                return spellings[matches[0]]
        return ""

    def find_intended_autotest(self, comment: str, phrases: list[str]) -> str:
        """Return the autotest marker that `comment`, which starts with `phrases`, mistypes."""
        hashed_autotest = f"{self.hashed} {self.autotest}"
        if self.autotest in comment:
            modifier = comment.partition(self.autotest)[0]
            is_similar = get_close_matches(_join_letters(modifier), [_join_letters(self.hashed)])
            return hashed_autotest if is_similar and self.hashed not in modifier else ""
        for marker in (hashed_autotest, self.autotest):
            if get_close_matches(_join_letters(marker), phrases, 1, MIN_AUTOTEST_SIMILARITY):
                return marker
        return ""


def _join_letters(*texts: str) -> str:
    return "".join(filter(str.isalpha, "".join(texts))).lower()
