"""Sphinx extension that adds code dependencies, lab hand-outs and the search index to a build."""

import os
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import quote

from docutils import nodes
from sphinx.application import Sphinx

from .pdf import PDF_FILENAME
from .search_index import SEARCH_INDEX_FILENAME, write_search_index

PROJECT_ROOT = Path(__file__).parents[2]
PACKAGE_DIRECTORIES = [Path(find_spec(name).origin).parent for name in ("labsolvers", "booktools")]
BUILD_ONLY_MODULES = {"extension", "pdf", "search_index"}
THREAD_COUNT_VARIABLES = [
    "OPENBLAS_NUM_THREADS",
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
]


def register_code_dependencies(app: Sphinx, doctree: nodes.document) -> None:
    """Make the current page depend on the Python sources, so that a change executes it again."""
    for package_directory in PACKAGE_DIRECTORIES:
        for source in package_directory.rglob("*.py"):
            if source.stem not in BUILD_ONLY_MODULES:
                app.env.note_dependency(str(source))


def insert_handout_link(app: Sphinx, doctree: nodes.document) -> None:
    """Insert a download link below the title, if `doctree` is a lab's page."""
    directory, _, lab = app.env.docname.partition("/")
    if directory == "notebooks":
        url = f"../handouts/{quote(lab)}.zip"
        link = nodes.reference(text=f"Download {lab}.zip", refuri=url)
        note = nodes.paragraph("", "", link, nodes.Text(" to run this lab and see its figures."))
        doctree.next_node(nodes.section).insert(1, nodes.tip("", note))


def build_handouts(app: Sphinx, error: Exception | None) -> None:
    """Write a zip for each lab to handouts/, unless the zips are newer than their sources."""
    if error or not app.config.zip_notebooks:
        return
    output_directory, notebooks = (
        app.outdir / "handouts",
        list(PROJECT_ROOT.glob("notebooks/*.ipynb")),
    )
    oldest_zip_mtime = min(
        (file.stat().st_mtime for file in output_directory.glob("*.zip")), default=0
    )
    sources = [
        *notebooks,
        *PROJECT_ROOT.glob("labsolvers/**/*"),
        *PROJECT_ROOT.glob("autograder/authoring/*"),
    ]
    sources.append(PROJECT_ROOT / "requirements.txt")
    if any(
        file.stat().st_mtime > oldest_zip_mtime
        for file in sources
        if "__pycache__" not in file.parts
    ):
        from autograder.authoring import write_handouts  # slow to import

        write_handouts(
            output_directory, {notebook.stem: notebook.read_bytes() for notebook in notebooks}
        )


def delete_stale_outputs(app: Sphinx, page: str, *_: object) -> None:
    """Delete the PDF and the search index when `page` is the root document.

    Sphinx rewrites the root document whenever it writes any page.
    """
    if page == app.config.root_doc:
        for name in (PDF_FILENAME, SEARCH_INDEX_FILENAME):
            (app.outdir / name).unlink(missing_ok=True)


def build_search_index(app: Sphinx, error: Exception | None) -> None:
    """Write the search index after a successful build, unless it exists."""
    if not error and not (app.outdir / SEARCH_INDEX_FILENAME).exists():
        write_search_index(app.outdir, (f"{page}.html" for page in app.env.found_docs))


def setup(app: Sphinx) -> dict[str, bool]:
    # The Jupyter kernels inherit these. Multithreaded BLAS distorts the timings of small problems.
    os.environ.update(dict.fromkeys(THREAD_COUNT_VARIABLES, "1"))
    app.set_html_assets_policy("always")  # the search page needs MathJax too
    app.add_config_value("zip_notebooks", True, "")  # `optlab site` supplies its own zips
    app.connect("doctree-read", register_code_dependencies)
    app.connect("doctree-read", insert_handout_link)
    app.connect("html-page-context", delete_stale_outputs)
    app.connect("build-finished", build_handouts)
    app.connect("build-finished", build_search_index)
    return {"parallel_read_safe": True}
