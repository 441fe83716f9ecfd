"""Build the index of section texts that _static/search.js ranks."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import TypedDict

from bs4 import BeautifulSoup, SoupStrainer, Tag

SEARCH_INDEX_FILENAME = "sections.js"
# Solutions are excluded, so that an excerpt cannot reveal one.
EXCLUDED_SELECTOR = (
    ".solution, .headerlink, .eqno, .toctree-wrapper, .slider, pre, svg, summary, style"
)
BLOCK_SELECTOR = "p, dt, td, th, figcaption"
# Elements that define a term or name a result.
DEFINED_TERM_SELECTOR = "div.proof > .admonition-title, strong, em, dt"
FORMULA_DELIMITER = "\0"  # search.js displays the text between two of these, and never matches it


class IndexEntry(TypedDict):
    """One section. The keys are the property names that search.js reads."""

    url: str
    chapter: str  # the page's title, or "" in the entry for the page itself
    title: str
    names: str  # defined terms and named results
    text: str
    isChapter: bool  # false for the labs and the appendices


def write_search_index(site_directory: Path, pages: Iterable[str]) -> None:
    """Write the index of `pages`, which are HTML paths relative to `site_directory`."""
    sections = [
        section for page in sorted(pages) for section in _extract_sections(site_directory, page)
    ]
    index_json = json.dumps(sections, ensure_ascii=False)
    (site_directory / SEARCH_INDEX_FILENAME).write_text(f"const SECTIONS = {index_json};", "utf-8")


def _extract_sections(site_directory: Path, page: str) -> list[IndexEntry]:
    """Return an entry for each section and each API object of `page`, in document order."""
    article_strainer = SoupStrainer("article")
    article = BeautifulSoup(
        (site_directory / page).read_bytes(), "html.parser", parse_only=article_strainer
    )
    for tag in article.select(EXCLUDED_SELECTOR):
        tag.extract()
    for tag in article.select(".math"):
        tag.string = (
            f"{FORMULA_DELIMITER}{tag.text}{FORMULA_DELIMITER}" if tag.name == "span" else " … "
        )
    for tag in article.select(BLOCK_SELECTOR):
        tag.append(" ")
    headings = article.select("section > :is(h1, h2, h3, h4), dl.py > dt[id]")
    sections: list[IndexEntry] = []
    # Reverse order extracts each subsection before its parent, so no text is indexed twice.
    for heading in reversed(headings):
        section = heading.parent.extract()
        title = heading.get("id", "").removeprefix("labsolvers.") or _get_normalized_text(heading)
        heading.extract()
        sections.append(
            {
                "url": f"{page}#{heading.get('id') or section['id']}",
                "chapter": "" if heading.name == "h1" else _get_normalized_text(headings[0]),
                "title": title,
                "names": " · ".join(
                    map(_get_normalized_text, section.select(DEFINED_TERM_SELECTOR))
                ),
                "text": _get_normalized_text(section),
                "isChapter": Path(page).name[0].isdigit(),
            }
        )
    return sections[::-1]


def _get_normalized_text(tag: Tag) -> str:
    return " ".join(tag.text.split())
