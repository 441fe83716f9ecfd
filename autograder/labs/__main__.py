"""`python -m autograder.labs` regenerates the committed student notebooks and public cases."""

from pathlib import Path

import click

from autograder.authoring.handouts import build_student_notebooks
from autograder.exercises import write_cases
from autograder.labs import EXERCISES
from labsolvers.checking import PUBLIC_CASES


@click.command()
@click.option(
    "--only",
    type=click.Choice(["notebooks", "cases"]),
    help="Regenerate only these files. The cases take a few minutes.",
)
@click.option(
    "--notebook-directory",
    type=click.Path(file_okay=False, path_type=Path),
    default=Path(__file__).parents[2] / "notebooks",
    help="Output directory for the notebooks. Default: notebooks/ in the checkout.",
)
def main(only: str | None, notebook_directory: Path) -> None:
    """Regenerate the student notebook of every lab and the public cases of every exercise."""
    if only != "cases":
        notebook_directory.mkdir(parents=True, exist_ok=True)
        for lab, notebook in build_student_notebooks().items():
            (notebook_directory / f"{lab}.ipynb").write_bytes(notebook)
    if only != "notebooks":
        write_cases(PUBLIC_CASES, EXERCISES, seed=None)


if __name__ == "__main__":
    main()
