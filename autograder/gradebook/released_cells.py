"""Reads and updates nbgrader's record of a lab's released cells.

nbgrader refuses to add or remove a cell once a lab has submissions. So it writes a staging
gradebook, and the differences are applied here. Manual grades are stored separately, as shares:
they scale with new points, and apply again if a removed cell is restored.
"""

import sqlite3
from collections.abc import Mapping
from typing import Any

from autograder.course import Course
from autograder.gradebook.database import insert_row, open_transaction
from autograder.gradebook.nbgrader_tables import NOTEBOOK_QUERY
from autograder.gradebook.repository import LabRepository
from autograder.gradebook.sync import GradebookSession
from autograder.notebook.questions import Question

TABLES_BY_CELL_TYPE = {
    "GradeCell": "grade_cells",
    "TaskCell": "task_cells",
    "SolutionCell": "solution_cells",
}


def get_locked_sources(course: Course, lab: str) -> dict[str, str]:
    """Return the source of each locked cell of `lab`, with its hidden tests, by cell id."""
    with open_transaction(course) as db:
        cells = _select_rows(db, "source_cell", notebook_id=_get_notebook_id(db, lab))
    return {cell["name"]: cell["source"] for cell in cells if cell["locked"]}


def get_added_cells(course: Course, lab: str) -> frozenset[str]:
    """Return the ids of the cells that were added after the first release of `lab`."""
    with open_transaction(course) as db:
        return frozenset(LabRepository(db, lab).get_setting("added", []))


def update_cells(
    course: Course, staging_course: Course, labs: Mapping[str, list[Question]], course_id: str
) -> list[str]:
    """Copy the cells of `labs` from `staging_course`. Return messages on changes to graded labs."""
    messages = []
    with open_transaction(course) as db, open_transaction(staging_course) as staging_db:
        for lab, questions in labs.items():
            session = GradebookSession(db, lab)
            repository = session.repository
            session.import_formgrader_edits()
            changes = _describe_changes(repository.get_questions(), questions)
            if changes and session.nbgrader_tables.get_submissions():
                messages += [f"{lab}: {change}." for change in changes]
                messages.append(f"Run `optlab grade {lab}` to bring its results up to date.")
            added_cells = _copy_cells(staging_db, db, lab, course_id)
            added_cells.update(repository.get_setting("added", []))
            repository.set_setting("added", sorted(added_cells))
            repository.set_questions(questions)
            session.nbgrader_tables.create_missing_grade_rows()
            session.write_formgrader_scores()
    return messages


def _describe_changes(before: list[Question], after: list[Question]) -> list[str]:
    old, new = ({q.cell: q for q in qs if q.points is not None} for qs in (before, after))
    changes = [f"{new[cell].title} is new" for cell in new if cell not in old]
    for cell, question in old.items():
        title = question.title
        if cell not in new:
            changes.append(f"{title} is dropped. Its hand marks return if you put it back")
        elif (points := new[cell].points) != question.points:
            changes.append(f"marks for {title} go from out of {question.points:g} to {points:g}")
    return changes


def _copy_cells(
    staging_db: sqlite3.Connection, db: sqlite3.Connection, lab: str, course_id: str
) -> set[str]:
    """Replace the cells of `lab` in `db` by those in `staging_db`. Return the added names."""
    (staged,) = _select_rows(staging_db, "notebook", id=_get_notebook_id(staging_db, lab))
    notebook_id = _get_notebook_id(db, lab) or _create_notebook(db, lab, course_id)
    db.execute(
        "UPDATE notebook SET kernelspec = ? WHERE id = ?", [staged["kernelspec"], notebook_id]
    )

    old_names = {cell["name"] for cell in _select_rows(db, "source_cell", notebook_id=notebook_id)}
    source_cells = _select_rows(staging_db, "source_cell", notebook_id=staged["id"])
    db.execute("DELETE FROM source_cell WHERE notebook_id = ?", [notebook_id])
    for cell in source_cells:
        insert_row(db, "source_cell", **cell | {"notebook_id": notebook_id})

    # Unchanged cells keep their row ids, because an open formgrader page refers to them.
    old_cells = _select_rows(db, "base_cell", notebook_id=notebook_id)
    old_row_ids = {(cell["type"], cell["name"]): cell["id"] for cell in old_cells}
    for cell in old_cells:
        db.execute(f"DELETE FROM {TABLES_BY_CELL_TYPE[cell['type']]} WHERE id = ?", [cell["id"]])
    for cell in _select_rows(staging_db, "base_cell", notebook_id=staged["id"]):
        row_id = old_row_ids.pop((cell["type"], cell["name"]), None)
        row_id = row_id or insert_row(db, "base_cell", **cell | {"notebook_id": notebook_id})
        table = TABLES_BY_CELL_TYPE[cell["type"]]
        (details,) = _select_rows(staging_db, table, id=cell["id"])
        insert_row(db, table, **details | {"id": row_id})
    for row_id in old_row_ids.values():
        for table, column in [("grade", "cell_id"), ("comment", "cell_id"), ("base_cell", "id")]:
            db.execute(f"DELETE FROM {table} WHERE {column} = ?", [row_id])
    return {cell["name"] for cell in source_cells} - old_names if old_names else set()


def _create_notebook(db: sqlite3.Connection, lab: str, course_id: str) -> str:
    if assignments := _select_rows(db, "assignment", name=lab):
        assignment_id = assignments[0]["id"]
    else:
        assignment_id = insert_row(db, "assignment", name=lab, course_id=course_id)
    return insert_row(db, "notebook", name=lab, assignment_id=assignment_id)


def _get_notebook_id(db: sqlite3.Connection, lab: str) -> str:
    row = db.execute(NOTEBOOK_QUERY, {"lab": lab}).fetchone()
    return row[0] if row else ""


def _select_rows(db: sqlite3.Connection, table: str, **where: str) -> list[dict[str, Any]]:
    ((column, value),) = where.items()
    cursor = db.execute(f"SELECT * FROM {table} WHERE {column} = ? ORDER BY rowid", [value])
    column_names = [description[0] for description in cursor.description]
    return [dict(zip(column_names, row, strict=True)) for row in cursor]
