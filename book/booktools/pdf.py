"""Print a built site as one PDF. Usage: `python -m booktools.pdf SITE_DIRECTORY`."""

import io
import re
import shutil
import sys
from html import escape
from pathlib import Path
from urllib.parse import unquote, urldefrag, urljoin, urlsplit

from bs4 import BeautifulSoup, Tag
from pypdf import PdfReader, PdfWriter

PDF_FILENAME = "optimization-lab.pdf"
FRONT_PAGE = "book/index.html"
PDF_LINK_HTML = f'<p id="pdf"><a href="../{PDF_FILENAME}">Download the book as a PDF</a></p>'
CHROMIUM_EXECUTABLES = ["chromium", "chromium-browser", "google-chrome"]
TEXT_WIDTH_PIXELS = 642  # A4 minus the margins in print.css
# Calls functions of book.js, then scales down each formula or table that still overflows.
FIT_TO_PAPER_SCRIPT = """MathJax.startup.promise.then(() => document.fonts.ready).then(() => {
    fitToWidth();
    for (const box of findOverflowingBoxes())
        box.querySelector("mjx-math, table")?.style.setProperty(
            "zoom", box.clientWidth / box.scrollWidth);
})"""
SET_PAGE_NUMBERS_SCRIPT = """pages => document.querySelectorAll("#contents a").forEach(
    link => link.lastChild.textContent = pages[link.getAttribute("href").slice(1)])"""


def write_pdf(site_directory: Path) -> None:
    """Write the PDF into `site_directory`, and add a link to it to the front page."""
    book, headings = merge_pages(site_directory)
    # The image URLs in the labs' pages are relative to notebooks/.
    merged_path = site_directory / "notebooks" / ".print.html"
    merged_path.write_text(str(book), "utf-8")
    try:
        pdf_bytes = _print_to_pdf(merged_path)
    finally:
        merged_path.unlink()
    writer = PdfWriter(clone_from=PdfReader(io.BytesIO(pdf_bytes)))
    page_numbers = _get_page_numbers(pdf_bytes)
    chapter_bookmark = None
    for heading in headings:
        is_chapter = heading.name == "h1"
        title = re.sub(r"\\[()]?", "", heading.text)
        bookmark = writer.add_outline_item(
            title=title,
            page_number=page_numbers[heading["id"]] - 1,
            parent=None if is_chapter else chapter_bookmark,
            is_open=False,
        )
        chapter_bookmark = bookmark if is_chapter else chapter_bookmark
    writer.write(site_directory / PDF_FILENAME)
    front_html = (site_directory / FRONT_PAGE).read_text("utf-8").replace(PDF_LINK_HTML, "")
    front_html = re.sub(
        r"(?s)<article.*?</h1>", lambda title: title[0] + PDF_LINK_HTML, front_html, count=1
    )
    (site_directory / FRONT_PAGE).write_text(front_html, "utf-8")


def merge_pages(site_directory: Path) -> tuple[BeautifulSoup, list[Tag]]:
    """Return the site's pages as one HTML document, and that document's h1 and h2 headings.

    The document starts with a cover and a table of contents, and ends with the solutions.
    """
    book = _read_html(site_directory / FRONT_PAGE)
    links = book.select(".bd-docs-nav a.reference")
    # The front page links to itself as "#", and urljoin keeps that empty fragment.
    pages = [unquote(urldefrag(urljoin(FRONT_PAGE, link["href"])).url) for link in links]
    body = book.new_tag("article", attrs={"class": "bd-article"})
    for page in pages:
        article = _read_html(site_directory / page).article
        for tag in article.select(".headerlink, .toctree-wrapper, details.hide, #pdf"):
            tag.decompose()
        _rewrite_links(article, page, pages)
        body.extend(article.find_all("section", recursive=False))
    solutions = _parse_html("<section><h1>Solutions to the exercises</h1></section>").section
    for solution in body.select("div.solution"):
        solution["class"].remove("dropdown")
        solutions.append(solution)
    body.append(solutions)

    headings, entries_html = body.select("section > :is(h1, h2)"), ""
    for index, heading in enumerate(headings):
        heading["id"] = f"heading-{index}"
        title = f"<span>{escape(heading.text)}</span><span>000</span>"
        entries_html += f'<a class="of-{heading.name}" href="#{heading["id"]}">{title}</a>'
    book.title.string = book.article.h1.contents[0]
    contents_html = (
        f'<p id="cover">{escape(book.title.text)}</p><nav id="contents">{entries_html}</nav>'
    )
    body.insert(0, _parse_html(contents_html))
    book.body.clear()
    book.body.append(body)
    body.wrap(book.new_tag("main"))
    book.head.append(book.new_tag("link", rel="stylesheet", href="../_static/print.css"))
    return book, headings


def _rewrite_links(article: Tag, page: str, pages: list[str]) -> None:
    """Prefix the ids in `article` with the index of `page`, and point links at the new ids."""
    article.section.insert(0, _parse_html('<span id=""></span>'))
    for tag in article.select("[id]:not(svg *, #proof)"):
        tag["id"] = f"p{pages.index(page)}-{tag['id']}"
    for link in article.select("a[href]"):
        target = urlsplit(unquote(urljoin(page, link["href"])))
        if target.path in pages:
            link["href"] = f"#p{pages.index(target.path)}-{target.fragment}"
        elif not target.scheme:  # a download link would become a local file: URL
            link.unwrap()


def find_chromium() -> str | None:
    """Return the path of a Chromium executable on PATH, or `None`."""
    return next(filter(None, map(shutil.which, CHROMIUM_EXECUTABLES)), None)


def _print_to_pdf(html_path: Path) -> bytes:
    from playwright.sync_api import Error, sync_playwright

    with sync_playwright() as playwright:
        try:
            browser = playwright.chromium.launch(executable_path=find_chromium())
        except Error:
            sys.exit("The PDF needs Chromium. Install it, or run `playwright install chromium`.")
        page = browser.new_page(viewport={"width": TEXT_WIDTH_PIXELS, "height": 900})
        page.emulate_media(media="print")
        page.goto(html_path.resolve().as_uri(), timeout=0)
        page.evaluate(FIT_TO_PAPER_SCRIPT)
        # Print twice: the first pass gives the page numbers for the table of contents.
        page.evaluate(
            SET_PAGE_NUMBERS_SCRIPT, _get_page_numbers(page.pdf(prefer_css_page_size=True))
        )
        return page.pdf(prefer_css_page_size=True)


def _get_page_numbers(pdf: bytes) -> dict[str, int]:
    """Return the 1-based page number of each named destination in `pdf`."""
    reader = PdfReader(io.BytesIO(pdf))
    return {
        name.lstrip("/"): reader.get_destination_page_number(destination) + 1
        for name, destination in reader.named_destinations.items()
    }


def _parse_html(html: str) -> BeautifulSoup:
    return BeautifulSoup(html, "html.parser")


def _read_html(html_path: Path) -> BeautifulSoup:
    return _parse_html(html_path.read_text("utf-8"))


if __name__ == "__main__":
    write_pdf(Path(sys.argv[1]))
