"""`optlab site`: builds the book with the labs of a course.

Each lab page is built from the hand-out alone, so the site cannot reveal unreleased content.
"""

import base64
import json
import re
import shutil
import subprocess
import sys
import zipfile
from collections.abc import Callable
from hashlib import sha256
from importlib.util import find_spec
from pathlib import Path
from posixpath import normpath
from urllib.parse import quote, unquote

import nbformat
lazy import yaml  # installed with the `book` extra

from autograder.common.files import Files, read_files, write_atomically, write_files
from autograder.course import Course, CourseError

PROJECT_ROOT = Path(__file__).parents[2]
INSTALL_HINT = (
    'In a clone of Optimization Lab, run `pip install -e ".[book]"`, then run this again.'
)
JUPYTER_BOOK_ARGUMENTS = ["-c", "from jupyter_book.cli.main import main; main()"]
SPHINX_MARKER_FILENAME = ".buildinfo"  # Sphinx writes it to every site
OPTIONAL_OUTPUTS = ["_downloads", "_images", "optimization-lab.pdf"]
LAB_LINK_PATTERN = re.compile(r"\[([^\]]*)\]\(\.\./notebooks/([^)]*)\.ipynb\)")
# Group 1 is the Markdown or HTML syntax before a URL, and group 2 is the URL.
URL_PATTERN = re.compile(
    r"""(?m)(\]\(<?|\b(?:src|href)=["']?|^\[.+\]: +)((?<=["'<])[^"'>]+|[^\s)>]+)"""
)
LABS_PAGE_TEMPLATE = """\
# The labs

Each lab is a Jupyter notebook. The pages that follow show them as you will get them.

| lab | hand-out |
|---|---|
{rows}

"""


def build_site(course: Course, with_pdf: bool, log_message: Callable[[str], None]) -> Path:
    """Build COURSE/site, and return the path of its index. A failure keeps the previous site."""
    _require_book()
    site, build_directory = course.root / "site", course.root / ".site-build"
    if site.is_file() or (any(site.glob("[!.]*")) and not (site / SPHINX_MARKER_FILENAME).exists()):
        raise CourseError(f"{site} is in use, and this command did not make it. Move it away.")
    labs = [lab for lab in course.labs if course.get_handout_path(lab).is_file()]
    if not labs:
        raise CourseError("This course has no hand-outs. Run `optlab release` first.")
    for lab in sorted(set(course.labs) - set(labs)):
        log_message(f"{lab} is skipped, because it has not been released.")
    if not build_directory.exists():
        log_message("The first build runs every chapter, which takes a few minutes.")
    build_directory.mkdir(exist_ok=True)
    with Course(build_directory).acquire_lock():  # the course's lock would block grading
        source_directory = build_directory / "sources"
        html_directory = build_directory / "_build" / "html"
        sources, static_files = _collect_sources(course, labs)
        _sync_directory(source_directory, sources)
        # Sphinx would keep the pages of a removed lab. Its execution cache is stored elsewhere.
        shutil.rmtree(html_directory, ignore_errors=True)
        arguments = [*JUPYTER_BOOK_ARGUMENTS, "build", ".", "--path-output", str(build_directory)]
        stderr = _run_python(arguments, source_directory, build_directory / "build.log")
        for lab, warning in re.findall(r"notebooks[/\\](.+?)\.ipynb\S* WARNING: (.*)", stderr):
            log_message(f"{lab}: {warning}")
        # Without .nojekyll, GitHub Pages omits _static.
        write_files(html_directory, static_files | {".nojekyll": b""})
        if with_pdf:
            arguments = ["-m", "booktools.pdf", str(html_directory)]
            _run_python(arguments, source_directory / "book", build_directory / "pdf.log")
        _install_site(html_directory, site)
    return site / "index.html"


def _require_book() -> None:
    if not (PROJECT_ROOT / "_toc.yml").is_file():
        raise CourseError(f"The book's sources are not part of this installation. {INSTALL_HINT}")
    if not find_spec("jupyter_book"):
        raise CourseError(f"The book's toolchain is not installed. {INSTALL_HINT}")


def _collect_sources(course: Course, labs: list[str]) -> tuple[Files, Files]:
    """Return the input files of Jupyter Book, and the static files to copy into the site."""

    def unlink_missing_lab(link: re.Match[str]) -> str:
        text, lab = link.groups()
        return link[0] if lab in labs else text

    sources: Files = {}
    static_files: Files = {}
    for name, data in read_files(PROJECT_ROOT / "book", exclude=("__pycache__", ".*")).items():
        if name.endswith(".md"):
            data = LAB_LINK_PATTERN.sub(unlink_missing_lab, data.decode()).encode()
        sources[f"book/{name}"] = data
    rows = []
    for lab in labs:
        handout_path = course.get_handout_path(lab)
        title, notebook, linked_files = _build_lab_page(handout_path)
        sources |= {f"notebooks/{lab}.ipynb": notebook} | linked_files
        static_files |= {f"handouts/{lab}.zip": handout_path.read_bytes()} | linked_files
        zip_link = f'<a href="../handouts/{quote(lab)}.zip">{lab}.zip</a>'
        rows.append(f"| [{title}](<../notebooks/{lab}.ipynb>) | {zip_link} |")
    default_page = sources["book/labs.md"].decode()
    sections = default_page[default_page.index("\n## ") :]
    sources["book/labs.md"] = (LABS_PAGE_TEMPLATE.format(rows="\n".join(rows)) + sections).encode()
    return sources | _build_book_settings(labs), static_files


def _build_book_settings(labs: list[str]) -> Files:
    """Return _toc.yml and _config.yml for a book that lists `labs` and builds no hand-outs."""
    toc = yaml.safe_load((PROJECT_ROOT / "_toc.yml").read_bytes())
    for part in toc["parts"]:
        for chapter in part["chapters"]:
            if chapter["file"] == "book/labs":
                chapter["sections"] = [{"file": f"notebooks/{lab}"} for lab in labs]
    config = yaml.safe_load((PROJECT_ROOT / "_config.yml").read_bytes())
    config["sphinx"]["config"]["zip_notebooks"] = False
    return {"_toc.yml": yaml.dump(toc).encode(), "_config.yml": yaml.dump(config).encode()}


def _build_lab_page(handout_path: Path) -> tuple[str, bytes, Files]:
    """Return a lab's title, its notebook, and the files that the notebook embeds or links to."""
    lab = handout_path.stem
    linked_files: Files = {}
    try:
        with zipfile.ZipFile(handout_path) as archive:
            files = {name: archive.read(name) for name in archive.namelist()}
        notebook = nbformat.reads(files[f"{lab}.ipynb"].decode(), 4)
    except (zipfile.BadZipFile, KeyError, ValueError) as error:
        raise CourseError(f"{handout_path} is damaged. Run `optlab release`.") from error

    def rewrite_url(match: re.Match[str]) -> str:
        prefix, url = match.groups()
        name = normpath(unquote(url))
        if name not in files:
            return match[0]
        # Two labs may both have a figure.png, and Sphinx cannot find a name that needs quoting.
        safe_name = re.sub(r"[^A-Za-z0-9.-]", "_", name)
        new_url = f"{sha256(files[name]).hexdigest()[:12]}/{safe_name}"
        linked_files[f"notebooks/{new_url}"] = files[name]
        return prefix + new_url

    markdown_cells = [cell for cell in notebook.cells if cell.cell_type == "markdown"]
    for index, cell in enumerate(markdown_cells):
        for name, mime_bundle in cell.pop("attachments", {}).items():
            files[f"pasted/{index}/{name}"] = base64.b64decode(next(iter(mime_bundle.values())))
        cell.source = re.sub(r"""(?<=[("'<])attachment:""", f"pasted/{index}/", cell.source)
        cell.source = URL_PATTERN.sub(rewrite_url, cell.source)
    heading = re.match(r"\s*# +(.+)", markdown_cells[0].source) if markdown_cells else None
    if not heading:  # Sphinx omits an untitled page from the navigation
        notebook.cells.insert(0, nbformat.v4.new_markdown_cell(f"# {lab}", id="page-title"))
    return heading[1] if heading else lab, json.dumps(notebook).encode(), linked_files


def _sync_directory(directory: Path, files: Files) -> None:
    """Make `directory` contain `files`. Unchanged ones are skipped, or Sphinx would rerun them."""
    current_files = read_files(directory, exclude=("__pycache__",))
    for name in current_files.keys() - files.keys():
        (directory / name).unlink()
    for name, data in files.items() - current_files.items():
        write_atomically(directory / name, data)


def _run_python(arguments: list[str], working_directory: Path, log_path: Path) -> str:
    """Run Python with `arguments`, log its output, and return its stderr without ANSI colours."""
    command = [sys.executable, "-X", "utf8", *arguments]
    process = subprocess.run(command, cwd=working_directory, capture_output=True, encoding="utf-8")
    stderr = re.sub(r"\x1b\[[\d;]*m", "", process.stderr)
    log_path.write_text(process.stdout + stderr, "utf-8")
    if process.returncode:
        causes = re.findall(r"(?m)^[\w.]*Error: .+", stderr) or stderr.splitlines()[-3:]
        lines = [f"The site was not built. See {log_path}", *dict.fromkeys(causes)]
        raise CourseError("\n".join(lines))
    return stderr


def _install_site(html_directory: Path, site: Path) -> None:
    """Move the entries of `html_directory` into `site`, keeping others such as .git or CNAME."""
    site.mkdir(exist_ok=True)
    for name in sorted({entry.name for entry in html_directory.iterdir()} | set(OPTIONAL_OUTPUTS)):
        if (site / name).is_dir():
            shutil.rmtree(site / name)
        (site / name).unlink(missing_ok=True)
        if (html_directory / name).exists():
            shutil.move(html_directory / name, site / name)
