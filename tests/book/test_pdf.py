"""Merging a site's pages into the document that is printed as the PDF."""

import pytest
from booktools.pdf import merge_pages

PAGE_TEMPLATE = """\
<html><head><title>{title}</title></head><body>
<nav class="bd-docs-nav">
  <a class="reference" href="{front_page_href}">Front page</a>
  <a class="reference" href="01-models.html">Models</a>
</nav>
<article><section id="top"><h1>{title}</h1><a href="01-models.html#top">Link</a></section></article>
</body></html>
"""


# Sphinx links a page to itself as "#". Python 3.15's urljoin keeps that empty fragment.
@pytest.mark.parametrize("front_page_href", ["#", "index.html"])
def test_merge_pages_resolves_front_page_link(front_page_href, tmp_path):
    (tmp_path / "book").mkdir()
    for filename, title in [("index.html", "Front page"), ("01-models.html", "Models")]:
        html = PAGE_TEMPLATE.format(title=title, front_page_href=front_page_href)
        (tmp_path / "book" / filename).write_text(html, "utf-8")

    book, headings = merge_pages(tmp_path)

    titles = [heading.text for heading in headings]
    assert titles == ["Front page", "Models", "Solutions to the exercises"]
    assert [link["href"] for link in book.select("section a")] == ["#p1-top", "#p1-top"]
    assert book.select_one("#p1-top > h1").text == "Models"
