"""Tests of the built site. They are in one file, so that only one xdist worker builds it."""

import html
import io
import json
import re
import shutil
import subprocess
import sys
import zipfile
from collections import Counter
from pathlib import Path
from urllib.parse import quote, unquote, urljoin, urlsplit

import pytest
from bs4 import BeautifulSoup
from firefox import open_firefox
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import PythonLexer

from autograder.labs import EXERCISES

PROJECT_ROOT = Path(__file__).parents[2]
SITE_DIRECTORY = PROJECT_ROOT / "_build" / "html"
# Has a path prefix, as on GitHub Pages. The `tab` fixture serves it from SITE_DIRECTORY.
SERVER_URL = "https://book.invalid/course/"
FILE_URL = f"{SITE_DIRECTORY.as_uri()}/"
CHAPTERS = sorted(f"book/{source.stem}.html" for source in PROJECT_ROOT.glob("book/[0-9]*.md"))
LABS = sorted(source.stem for source in PROJECT_ROOT.glob("notebooks/*.ipynb"))
PHONE_VIEWPORT = {"width": 390, "height": 800}
PROBES_SCRIPT = Path(__file__).with_name("probes.js").read_text("utf-8")
EXPAND_ALL_SCRIPT = """document.querySelectorAll("article summary, .solution > .admonition-title")
    .forEach(title => title.click())"""
BACKGROUND_COLORS = tuple(f"rgb({n}, {n}, {n})" for n in (232, 191, 187, 170))  # grids and contours
# (exercise name, lines that students write), without comments and whitespace.
SOLUTION_BLOCKS = [
    (name, ["".join(line.partition("#")[0].split()) for line in block.splitlines()])
    for name, exercise in EXERCISES.items()
    for block in re.findall(r"BEGIN SOLUTION.*?\n(.*?)# END SOLUTION", exercise.source, re.S)
]


@pytest.fixture(scope="module")
def pages():
    """Return the parsed pages by relative path, after an incremental build."""
    command = [Path(sys.executable).with_name("jupyter-book"), "build", ".", "-W", "--keep-going"]
    build = subprocess.run(command, cwd=PROJECT_ROOT, capture_output=True, text=True)
    assert build.returncode == 0, build.stdout[-3000:] + build.stderr[-3000:]
    files = [file for file in SITE_DIRECTORY.rglob("*.html") if "_static" not in file.parts]
    return {
        file.relative_to(SITE_DIRECTORY).as_posix(): BeautifulSoup(file.read_bytes(), "html.parser")
        for file in files
    }


@pytest.fixture
def tab(browser, pages):
    """A browser tab. A remote request, a missing file or a script error fails the test."""
    errors = []

    def serve_file(route):
        url = route.request.url
        file = SITE_DIRECTORY / unquote(urlsplit(url.removeprefix(SERVER_URL)).path)
        if url.startswith(SERVER_URL) and file.is_file():
            route.fulfill(path=file)
        else:
            errors.append(url)
            route.abort()

    context = browser.new_context(base_url=SERVER_URL, viewport={"width": 1400, "height": 900})
    context.route("**/*", serve_file)
    page = context.new_page()
    page.on("pageerror", lambda error: errors.append(f"{page.url}: {error}"))
    yield page
    context.close()
    assert errors == []


@pytest.fixture
def tab_without_mathjax(tab):
    """The `tab` fixture without MathJax, which dominates a page's load time."""
    tab.route("**/mathjax/**", lambda route: route.fulfill(body=""))
    return tab


class SiteDriver:
    """Opens pages under `base_url` in a browser tab, and runs the functions of probes.js."""

    def __init__(self, tab, base_url=FILE_URL):
        self.tab, self.base_url = tab, base_url

    def open_page(self, page, width=1400):
        self.tab.set_viewport_size({"width": width, "height": 800})
        self.tab.goto(self.base_url + page)
        self.tab.evaluate(f"(() => {{ {PROBES_SCRIPT} }})()")
        self.run_probe("waitForLayout")

    def run_probe(self, probe, *arguments):
        return self.tab.evaluate(f"probes.{probe}(...{json.dumps(arguments)})")

    def click_element(self, selector, index=0):
        self.tab.mouse.click(*self.run_probe("getClickPoint", selector, index))
        self.run_probe("waitForLayout")

    def run_search(self, query):
        self.open_page(f"search.html?q={quote(query)}")
        return self.run_probe("getSearchResults")


@pytest.fixture(scope="module", params=["chromium", "firefox"])
def driver(request, pages, tmp_path_factory):
    if request.param == "chromium":
        with request.getfixturevalue("browser").new_page() as tab:
            yield SiteDriver(tab)
    elif executable := shutil.which("firefox-esr"):
        with open_firefox(executable, tmp_path_factory.mktemp("profile")) as tab:
            yield SiteDriver(tab)
    else:
        pytest.skip("firefox-esr is not on PATH")


def find_clipped_without_cue(driver, name):
    """Return (width, text) for each element of page `name` that a phone clips with no cue."""
    driver.open_page(name, width=390)
    driver.tab.evaluate(EXPAND_ALL_SCRIPT)
    without_cue = []
    for width in (390, 360):
        driver.tab.set_viewport_size({"width": width, "height": 800})
        driver.run_probe("waitForLayout")
        clipped = driver.run_probe("findClippedElements")
        without_cue += [(width, element["text"]) for element in clipped if not element["hasCue"]]
        # Padding alone can give a listing a cue. Every other cue must mark a clipped element.
        assert driver.run_probe("countScrollCues") <= sum(
            element["tag"] != "pre" for element in clipped
        ), name
        assert driver.tab.evaluate("document.documentElement.scrollWidth") <= width, name
    return without_cue


def test_pages_typeset_offline_and_fit_phone(tab, pages):
    for name in (name for name, page in pages.items() if page.article):
        assert find_clipped_without_cue(SiteDriver(tab, SERVER_URL), name) == [], name
        assert tab.locator(".math:not(:has(mjx-container))").count() == 0, name
        assert tab.locator("mjx-merror, mjx-mtext[style*=red]").count() == 0, name


def test_no_raw_tex_in_prose(pages):
    for name, page in pages.items():
        for text in page.select_one("article").strings if page.article else []:
            if "$" in text or "\\" in text:
                assert text.find_parent(["pre", "code", "script"]) or text.find_parent(
                    class_="math"
                ), f"{name}: {text}"


def test_sliders_respond_to_keyboard(tab_without_mathjax, pages):
    figure_count = 0
    for name in (name for name in CHAPTERS if pages[name].select(".slider")):
        tab_without_mathjax.goto(name)
        for figure in tab_without_mathjax.locator("figure:has(.slider)").all():
            readouts = []
            for key in ("Home", "End"):
                for slider in figure.get_by_role("slider").all():
                    slider.press(key)
                visible_groups = figure.locator("svg [data-frame]:visible")
                frames = set(
                    visible_groups.evaluate_all("parts => parts.map(part => part.dataset.frame)")
                )
                last_frame = figure.locator("output > *").count() - 1
                assert frames == {"0" if key == "Home" else str(last_frame)}, name
                readouts.append(figure.locator("output").inner_text())
            assert readouts[0] != readouts[1], name
            figure_count += 1
    assert figure_count >= 6


def test_step_and_momentum_sliders_are_independent(tab_without_mathjax):
    tab_without_mathjax.goto("book/04-acceleration.html")
    figure = tab_without_mathjax.locator("figure:has(.slider)").first
    assert figure.locator("output").inner_text().startswith("η = 1/L, γ = 0.7.")
    figure.get_by_role("slider", name="Step size").press("ArrowRight")
    assert figure.locator("output").inner_text().startswith("η = 1.5/L, γ = 0.7.")
    figure.get_by_role("slider", name="Momentum").press("Home")
    assert figure.locator("output").inner_text().startswith("η = 1.5/L, γ = 0. ")


def test_wide_table_cue_follows_viewport(driver):
    assert find_clipped_without_cue(driver, "book/14-comparison.html") == []
    assert "table" in {element["tag"] for element in driver.run_probe("findClippedElements")}
    driver.tab.set_viewport_size({"width": 1400, "height": 800})
    driver.run_probe("waitForLayout")
    assert driver.run_probe("countScrollCues") == sum(
        element["tag"] != "pre" for element in driver.run_probe("findClippedElements")
    )


def test_long_formula_wraps(driver):
    driver.open_page("notebooks/lab2_stochastic.html", width=360)
    assert {element["tag"] for element in driver.run_probe("findClippedElements")} == {"pre"}


def test_curve_contrast_in_both_themes(tab_without_mathjax):
    driver, contrasts = SiteDriver(tab_without_mathjax, SERVER_URL), {}
    for name in ["book/index.html", *CHAPTERS]:
        driver.open_page(name)
        for theme in ("light", "dark"):
            tab_without_mathjax.evaluate(f"document.documentElement.dataset.theme = '{theme}'")
            driver.run_probe("waitForLayout")
            for curve, ratio in driver.run_probe("measureContrasts").items():
                if not curve.startswith(BACKGROUND_COLORS):
                    contrasts[name, theme, curve] = round(ratio, 2)
    assert len(contrasts) > 200
    assert {curve: ratio for curve, ratio in contrasts.items() if ratio < 3} == {}


def test_search_result_opens_section_with_highlight(tab_without_mathjax):
    tab_without_mathjax.goto("book/index.html")
    tab_without_mathjax.locator(".search-button__button:visible").click()
    tab_without_mathjax.locator("input[type=search]:visible").fill("Armijo")
    tab_without_mathjax.keyboard.press("Enter")
    tab_without_mathjax.locator("#search-results a").first.click()
    tab_without_mathjax.wait_for_url("**/08-line-search.html*#armijos-rule")
    tab_without_mathjax.locator("h2 .highlighted", has_text="Armijo").wait_for()


@pytest.mark.parametrize(
    ("query", "expected_url_pattern"),
    [
        ("Armijo", r"book/08-.*#armijos-rule"),
        ("armijo's rule", r"book/08-.*#armijos-rule"),
        ("variance", r"book/07-"),
        ("line search", r"book/08-"),
        ("linesearch", r"book/08-"),
        ("Newton's method", r"book/09-"),
        ("minibatch", r"book/06-.*#mini-batches"),
        ("what is SAGA?", r"book/07-.*#saga"),
        ("learning rate", r"book/03-"),
        ("weight decay", r"book/01-"),
        ("L2 regularization", r"book/01-"),
        ("Nesterov", r"book/04-"),
        ("armi", r"book/08-.*#armijos-rule"),
        ("LeastSquares predict", r"book/api.*#labsolvers.LeastSquares"),
    ],
)
def test_search_top_result(driver, query, expected_url_pattern):
    assert re.match(expected_url_pattern, driver.run_search(query)[0]["url"])


def test_search_finds_each_unique_title(tab_without_mathjax, pages):
    """The queries are the book's headings, so they are not selected to suit the ranking."""
    titles = [
        (heading.text.strip("0123456789. #"), name, heading.parent["id"])
        for name in CHAPTERS
        for heading in pages[name].select("article :is(h1, h2):not(:has(.math))")
    ]
    counts = Counter(title for title, _, _ in titles)
    tab_without_mathjax.goto("search.html")
    missed_titles = []
    for title, name, anchor in (entry for entry in titles if counts[entry[0]] == 1):
        urls = tab_without_mathjax.evaluate(
            "query => searchSections(query).sections.map(({url}) => url)", title
        )
        if f"{name}#{anchor}" not in urls[:3]:
            missed_titles.append(title)
    assert missed_titles == []


@pytest.mark.parametrize("query", ["step size", "convex"])
def test_search_excerpts_from_file_and_server(driver, tab, query):
    results = driver.run_search(query)
    assert len(results) >= 10
    assert [result["url"] for result in results] == [
        result["url"] for result in SiteDriver(tab, SERVER_URL).run_search(query)
    ]
    assert all(result["excerpt"] and result["highlights"] for result in results[:10])
    assert not re.search(
        r"[\\$]|\bimport\b|Show the code", "".join(result["excerpt"] for result in results)
    )
    driver.open_page(results[5]["url"])
    assert driver.run_probe("getHighlightsInViewport")
    assert not driver.tab.evaluate("document.querySelector('mjx-merror, .math .highlighted')?.id")


@pytest.mark.parametrize("query", ["xyzzy", "<img src=x onerror=alert(1)>zq", "(\\", " "])
def test_search_query_is_escaped(tab, query):
    SiteDriver(tab, SERVER_URL).run_search(query)
    assert tab.locator("#search-results img").count() == 0
    assert tab.locator(".bd-search-container input").input_value() == query


def test_search_index_excludes_solutions(pages):
    index_text = (SITE_DIRECTORY / "sections.js").read_text("utf-8")
    phrases = {
        selector: {
            " ".join(text.split())
            for name in CHAPTERS
            for paragraph in pages[name].select(selector)
            for text in paragraph.find_all(string=re.compile(r"[a-z ]{50}"), recursive=False)
        }
        for selector in (".solution > section > p", ".exercise > section > p")
    }
    solutions, exercises = phrases.values()
    assert exercises and all(phrase in index_text for phrase in exercises)
    assert solutions and not [phrase for phrase in solutions - exercises if phrase in index_text]


def test_contents_drawer_closes_on_link_click(driver):
    driver.open_page("book/08-line-search.html", width=390)
    driver.click_element(".secondary-toggle")
    driver.click_element("dialog[open] a[href='#pitfalls']")
    assert driver.tab.evaluate("[location.hash, !document.querySelector('dialog[open]')]") == [
        "#pitfalls",
        True,
    ]


def test_phone_menu_opens_chapter(tab_without_mathjax):
    tab_without_mathjax.set_viewport_size(PHONE_VIEWPORT)
    tab_without_mathjax.goto("book/index.html")
    tab_without_mathjax.locator(".primary-toggle:visible").click()
    tab_without_mathjax.locator(".bd-docs-nav a[href*='09-newton']:visible").click()
    tab_without_mathjax.wait_for_url("**/09-newton.html")


@pytest.mark.parametrize("part", ["a", "button"])
def test_title_click_toggles_only_its_solution(driver, part):
    driver.open_page(CHAPTERS[0])
    assert driver.run_probe("getOpenSolutionIndices") == []
    for index, expected_indices in [(0, [0]), (0, []), (2, [2]), (1, [1, 2])]:
        driver.click_element(f".solution > .admonition-title {part}", index)
        assert driver.run_probe("getOpenSolutionIndices") == expected_indices


def test_chapters_have_three_solved_exercises(pages):
    assert len(CHAPTERS) == 18
    for name in CHAPTERS:
        exercises, solutions = map(pages[name].select, ["div.exercise", "div.solution.dropdown"])
        assert len(exercises) == len(solutions) >= 3, name


def test_no_broken_internal_links(pages):
    anchors = {name: {tag["id"] for tag in page.select("[id]")} for name, page in pages.items()}
    broken = set()
    for name, page in pages.items():
        for link in page.select("a[href], link[href], img[src], script[src]"):
            url = link.get("href") or link["src"]
            if not urlsplit(url).scheme:
                target = urlsplit(unquote(urljoin(SERVER_URL + name, url)).removeprefix(SERVER_URL))
                is_anchor_missing = target.fragment and target.fragment not in anchors.get(
                    target.path, ()
                )
                if is_anchor_missing or not (SITE_DIRECTORY / target.path).is_file():
                    broken.add(f"{name}: {url}")
    assert broken == set()


def test_figures_have_alt_text(pages):
    for name in CHAPTERS:
        assert pages[name].select("article [role=img]"), name
    for name, page in pages.items():
        for image in page.select("article img, article svg"):
            container = image.find_parent(role="img") or {}
            # Sphinx gives a bare image its file name as alt text.
            assert len((image.get("alt") or container.get("aria-label", "")).split()) >= 5, name


def iter_texts(name, content):
    """Yield the text of the file `name` with bytes `content`, and of any files inside it."""
    if name.endswith(".zip"):
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            for member in archive.namelist():
                yield from iter_texts(member, archive.read(member))
    elif name.endswith(".ipynb"):
        yield "\n".join("".join(cell["source"]) for cell in json.loads(content)["cells"])
    elif name.endswith(".html"):
        yield html.unescape(re.sub(r"<[^>]*>", "", content.decode()))
    yield content.decode(errors="replace").replace("\\n", "\n")


def find_leaked_answers(name, content):
    """Return the exercises with over half of a solution block in `content`, ignoring spaces."""
    leaked_exercises = set()
    for text in iter_texts(name, content):
        compact_text = "".join(text.split())
        for exercise, lines in SOLUTION_BLOCKS:
            if sum(len(line) for line in lines if line in compact_text) > sum(map(len, lines)) / 2:
                leaked_exercises.add(exercise)
    return leaked_exercises


@pytest.mark.parametrize("name", EXERCISES)
def test_find_leaked_answers_reads_html_and_zip(name):
    source = EXERCISES[name].source
    notebook = json.dumps({"cells": [{"source": source.splitlines(keepends=True)}]})
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as file:
        file.writestr("lab.ipynb", notebook)
    page = highlight(source, PythonLexer(), HtmlFormatter())
    assert name in find_leaked_answers("page.html", page.encode())
    assert name in find_leaked_answers("lab.zip", archive.getvalue())


def test_no_graded_answers_in_site_or_sources(pages):
    files = [file for file in SITE_DIRECTORY.rglob("*") if file.is_file()]
    assert sorted(file.stem for file in files if file.suffix == ".zip") == LABS
    files += [*PROJECT_ROOT.glob("book/*.md"), *PROJECT_ROOT.glob("book/booktools/*.py")]
    leaks = {
        str(file): leaked_exercises
        for file in files
        if (leaked_exercises := find_leaked_answers(file.name, file.read_bytes()))
    }
    assert leaks == {}


def test_no_homework_in_site(pages):
    # Sequences of plain words are the same in Markdown and in HTML.
    phrases = {
        source.name: re.findall(r"(?:[A-Za-z]+,? ){5,}", source.read_text("utf-8"))
        for source in PROJECT_ROOT.glob("homework/*/*.md")
    }
    assert phrases
    files = [
        file
        for file in SITE_DIRECTORY.rglob("*")
        if file.suffix in (".html", ".md", ".txt", ".zip")
    ]
    published_text = " ".join(
        text for file in files for text in iter_texts(file.name, file.read_bytes())
    )
    for name, source_phrases in phrases.items():
        assert (
            sum(phrase in published_text for phrase in source_phrases) < len(source_phrases) / 2
        ), name
    assert not [
        file
        for file in SITE_DIRECTORY.rglob("*")
        if "homework" in file.relative_to(SITE_DIRECTORY).parts
    ]


def test_handout_matches_notebook(pages):
    for lab in LABS:
        with zipfile.ZipFile(SITE_DIRECTORY / "handouts" / f"{lab}.zip") as handout:
            assert (
                handout.read(f"{lab}.ipynb")
                == (PROJECT_ROOT / f"notebooks/{lab}.ipynb").read_bytes()
            )
