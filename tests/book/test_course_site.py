"""`optlab site`, with the real theme and labs, and a one-chapter book that builds quickly."""

import base64
import io
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path
from urllib.parse import unquote

import nbformat
import pytest
from bs4 import BeautifulSoup
from click.testing import CliRunner
from nbformat.v4 import new_markdown_cell, new_notebook
from PIL import Image
from pypdf import PdfReader

from autograder.authoring import release_course, site
from autograder.cli import main
from autograder.course import Course
from tests.book.test_site import find_leaked_answers

PROJECT_ROOT = Path(__file__).parents[2]
CHANGED_LAB, DROPPED_LAB, ADDED_LAB = "lab1_gradient", "lab2_stochastic", "project"
TOC_TEMPLATE = """\
format: jb-book
root: book/index
parts:
  - caption: All
    chapters: [file: book/01-only, {file: book/labs, sections: [file: notebooks/%s]}]
"""
CHAPTER_SOURCE = """\
---
file_format: mystnb
kernelspec: {name: python3, display_name: Python 3}
---
# The only chapter

Do [Lab 1](../notebooks/lab1_gradient.ipynb) and [Lab 2](../notebooks/lab2_stochastic.ipynb).

```{code-cell}
import uuid
print(f"run {uuid.uuid4()}")
```

## Exercises

```{exercise}
:label: ex-one
Minimise $x^2$.
```

```{solution} ex-one
:class: dropdown
Take the origin.
```
"""


def make_png(color):
    file = io.BytesIO()
    Image.new("RGB", (8, 8), color).save(file, "png")
    return file.getvalue()


def run_site_command(course, *options):
    return CliRunner().invoke(main, ["site", "--course", str(course.root), *options])


def read_page(course, name):
    return BeautifulSoup((course.root / "site" / name).read_bytes(), "html.parser")


@pytest.fixture(scope="module")
def project_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("project")
    shutil.copytree(
        PROJECT_ROOT / "book", directory / "book", ignore=shutil.ignore_patterns("*.md")
    )
    for name in ("_config.yml", "book/labs.md"):
        shutil.copyfile(PROJECT_ROOT / name, directory / name)
    (directory / "_toc.yml").write_text(TOC_TEMPLATE % CHANGED_LAB)
    (directory / "book/index.md").write_text("# Optimization Lab")
    (directory / "book/01-only.md").write_text(CHAPTER_SOURCE)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(site, "PROJECT_ROOT", directory)
        yield directory


@pytest.fixture(scope="module")
def published_course(project_directory, course_template, tmp_path_factory):
    """A course with one changed lab and one added lab, each with a figure.png, and no others."""
    root = tmp_path_factory.mktemp("published") / "my course"
    course = Course.open(shutil.copytree(course_template.root, root))
    for lab in course.labs[1:]:
        shutil.rmtree(course.get_source_path(lab).parent)
    changed = nbformat.read(course.get_source_path(CHANGED_LAB), 4)
    attachments = {"my shot.png": {"image/png": base64.b64encode(make_png("green")).decode()}}
    text = "Due on Friday. ![a](./figure.png) ![b](attachment:my%20shot.png)"
    changed.cells.insert(1, new_markdown_cell(text, attachments=attachments))
    text = 'No title. <img src="figure.png" width=40> [The data](data/rows.csv) $$x^2$$ here.'
    added = new_notebook(cells=[new_markdown_cell(text)], metadata=changed.metadata)
    for lab, notebook, color in [(CHANGED_LAB, changed, "red"), (ADDED_LAB, added, "blue")]:
        (course.get_source_path(lab).parent / "data").mkdir(parents=True)
        (course.get_source_path(lab).parent / "data/rows.csv").write_text("1,2")
        (course.get_source_path(lab).parent / "figure.png").write_bytes(make_png(color))
        nbformat.write(notebook, course.get_source_path(lab))
    release_course(course)
    changed.cells.insert(1, new_markdown_cell("An unreleased draft."))
    nbformat.write(changed, course.get_source_path(CHANGED_LAB))
    result = run_site_command(course)
    assert result.exit_code == 0, result.output
    assert len(result.output.splitlines()) == 3, "no warning"
    return course


def test_pages_and_downloads_match_released_labs(published_course):
    text = read_page(published_course, f"notebooks/{CHANGED_LAB}.html").article.text
    assert "Due on Friday" in text and "unreleased" not in text
    assert "$" not in read_page(published_course, f"notebooks/{ADDED_LAB}.html").article.text
    zips = {path.name: path.read_bytes() for path in published_course.root.glob("site/handouts/*")}
    assert zips == {
        f"{lab}.zip": published_course.get_handout_path(lab).read_bytes()
        for lab in (CHANGED_LAB, ADDED_LAB)
    }
    for selector in (".bd-docs-nav", "article table"):
        links = read_page(published_course, "book/labs.html").select(
            f"{selector} a[href*=notebooks]"
        )
        assert [Path(link["href"]).stem for link in links] == [CHANGED_LAB, ADDED_LAB]
    assert "Due on Friday" in (published_course.root / "site/sections.js").read_text("utf-8")


def test_dropped_lab_leaves_no_broken_links(published_course):
    assert "Do Lab 1 and Lab 2." in read_page(published_course, "book/01-only.html").article.text
    for path in published_course.root.glob("site/[bn]*/*.html"):
        assert DROPPED_LAB not in path.read_text("utf-8")
        for link in read_page(published_course, path).select(
            "article a[href], .bd-docs-nav a[href]"
        ):
            assert (path.parent / unquote(link["href"].partition("#")[0] or path.name)).is_file()


def test_labs_keep_separate_images(published_course):
    for lab, colors in [(CHANGED_LAB, ["red", "green"]), (ADDED_LAB, ["blue"])]:
        tags = read_page(published_course, f"notebooks/{lab}.html").select("article img")
        paths = [published_course.root / "site/notebooks" / unquote(tag["src"]) for tag in tags]
        assert [path.read_bytes() for path in paths] == [make_png(color) for color in colors]


def test_no_answers_or_hidden_cases_in_site(published_course):
    files = {str(p): p.read_bytes() for p in published_course.root.glob("site/**/*") if p.is_file()}
    assert [name for name, content in files.items() if find_leaked_answers(name, content)] == []
    for path in published_course.root.glob("site/handouts/*"):
        with zipfile.ZipFile(path) as handout:
            files |= {f"{path}/{name}": handout.read(name) for name in handout.namelist()}
    paths = filter(Path.is_file, published_course.cases_directory.iterdir())
    hidden_cases = {path.read_bytes() for path in paths}
    assert hidden_cases and not hidden_cases & set(files.values())


def test_rebuild_uses_cache_and_updates_labs_and_pdf(published_course, browser, tmp_path):
    first_output = read_page(published_course, "book/01-only.html").select_one(".cell_output").text
    (published_course.root / "site/CNAME").write_text("mine")
    shutil.move(published_course.get_source_path(ADDED_LAB).parent, tmp_path / "removed_lab")
    result = run_site_command(published_course, "--pdf")
    assert result.exit_code == 0, result.output
    assert (
        read_page(published_course, "book/01-only.html").select_one(".cell_output").text
        == first_output
    )
    assert not list(published_course.root.glob(f"site/**/{ADDED_LAB}*"))
    assert not read_page(published_course, "book/index.html").select(f"a[href*={ADDED_LAB}]")
    assert (published_course.root / "site/CNAME").read_text() == "mine"

    link = read_page(published_course, "book/index.html").select_one("article a[href$='.pdf']")
    pdf = PdfReader(path := published_course.root / "site/book" / link["href"])
    texts = [" ".join(pdf_page.extract_text().split()) for pdf_page in pdf.pages]
    start_pages = {
        item.title: pdf.get_destination_page_number(item)
        for item in pdf.outline
        if not isinstance(item, list)
    }
    assert f"The only chapter {start_pages['The only chapter'] + 1}" in texts[1]
    assert "Minimise" in texts[start_pages["The only chapter"]]
    assert [n for n, text in enumerate(texts) if "Take the origin" in text] == [len(texts) - 1]
    assert any(pdf_page.images for pdf_page in pdf.pages)
    assert "\\(" not in "".join(texts) and b"file:" not in path.read_bytes()

    shutil.move(tmp_path / "removed_lab", published_course.get_source_path(ADDED_LAB).parent)
    assert run_site_command(published_course).exit_code == 0
    assert not path.exists() and not read_page(published_course, "book/index.html").select("#pdf")


def test_stock_handout_is_rebuilt_with_notebook(project_directory, tmp_path):
    clone_directory = shutil.copytree(project_directory, tmp_path / "clone")
    (clone_directory / "requirements.txt").touch()
    (clone_directory / "notebooks").mkdir()
    notebook, path = new_notebook(), clone_directory / f"notebooks/{CHANGED_LAB}.ipynb"
    (clone_directory / "book/01-only.md").write_text("# The only chapter")
    command = [Path(sys.executable).with_name("jupyter-book"), "build", "."]
    for title in ("# First", "# Second"):
        notebook.cells = [new_markdown_cell(title)]
        nbformat.write(notebook, path)
        subprocess.run(command, cwd=clone_directory, check=True, capture_output=True)
        with zipfile.ZipFile(
            clone_directory / f"_build/html/handouts/{CHANGED_LAB}.zip"
        ) as handout:
            assert handout.read(path.name) == path.read_bytes()


def test_failed_build_keeps_previous_site(project_directory, course, tmp_path, monkeypatch):
    monkeypatch.setattr(
        site, "PROJECT_ROOT", shutil.copytree(project_directory, tmp_path / "broken")
    )
    (tmp_path / "broken/book/01-only.md").write_text(CHAPTER_SOURCE.replace("import uuid", "1 / 0"))
    (course.root / "site").mkdir()
    for name in (".buildinfo", "index.html"):
        (course.root / "site" / name).write_text("old")
    result = run_site_command(course)
    assert result.exit_code == 1
    assert "01-only" in result.output and "ZeroDivisionError" in result.output
    assert (course.root / "site/index.html").read_text() == "old"


def test_foreign_site_directory_is_not_replaced(course):
    (course.root / "site").mkdir()
    (course.root / "site/index.html").write_text("mine")
    assert "did not make it" in run_site_command(course).output
    assert (course.root / "site/index.html").read_text() == "mine"


@pytest.mark.parametrize(
    ("name", "value", "missing"),
    [
        ("PROJECT_ROOT", Path("site-packages"), "sources"),
        ("find_spec", lambda name: None, "toolchain"),
    ],
)
def test_missing_book_reports_install_command(course, monkeypatch, name, value, missing):
    monkeypatch.setattr(site, name, value)
    result = run_site_command(course)
    assert result.exit_code == 1
    assert missing in result.output and 'pip install -e ".[book]"' in result.output
