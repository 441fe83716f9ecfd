"""Opens gradebook.db. It holds nbgrader's tables and optlab's, so one transaction covers both."""

import sqlite3
import uuid
from collections.abc import Iterator
from contextlib import closing, contextmanager

lazy from alembic.script import ScriptDirectory
lazy from nbgrader.api import Gradebook
lazy from nbgrader.dbutil import ALEMBIC_DIR
lazy from sqlalchemy.exc import DatabaseError

from autograder.course import Course, CourseError

OPTLAB_TABLES = [
    "optlab_setting (lab, name, data, PRIMARY KEY (lab, name))",
    "optlab_outcome (lab, student, data, PRIMARY KEY (lab, student))",
    "optlab_answer (lab, student, cell, data, PRIMARY KEY (lab, student, cell))",
    # The values last synchronised with nbgrader's tables. A difference is an edit in formgrader.
    "optlab_shown (lab, student, cell, data, PRIMARY KEY (lab, student, cell))",
    # Manual grades. Append-only, so that `optlab student history` can list every change.
    "optlab_mark (id INTEGER PRIMARY KEY, lab, student, cell, fingerprint, kin, data, time)",
]
OPTLAB_INDEXES = [
    "optlab_mark_by_student ON optlab_mark (lab, student)",
    "optlab_mark_by_kin ON optlab_mark (lab, kin)",
    "optlab_grade_by_work ON grade (notebook_id)",
    "optlab_comment_by_work ON comment (notebook_id)",
]


@contextmanager
def open_transaction(course: Course) -> Iterator[sqlite3.Connection]:
    """Yield a connection in a write transaction. nbgrader's ORM takes minutes on a large class."""
    if not course.gradebook_path.is_file():
        raise CourseError(
            f"{course.root} has no gradebook.db. Restore it, or run `optlab release`."
        )
    try:
        connection = sqlite3.connect(course.gradebook_path, timeout=60)
        with closing(connection), connection:
            connection.execute("BEGIN IMMEDIATE")  # formgrader may write concurrently
            for table in OPTLAB_TABLES:
                connection.execute(f"CREATE TABLE IF NOT EXISTS {table}")
            for index in OPTLAB_INDEXES:
                connection.execute(f"CREATE INDEX IF NOT EXISTS {index}")
            yield connection
    except sqlite3.DatabaseError as error:
        raise CourseError(f"Cannot use the gradebook {course.gradebook_path}: {error}.") from error


def insert_row(db: sqlite3.Connection, table: str, **values: object) -> str:
    """Insert `values` into nbgrader's `table`, and return the row's id."""
    row = {"id": uuid.uuid4().hex} | values
    db.execute(f"INSERT INTO {table} ({', '.join(row)}) VALUES (:{', :'.join(row)})", row)
    return str(row["id"])


def create_gradebook(course: Course, course_id: str = "") -> None:
    """Create gradebook.db and nbgrader's tables, if they are missing."""
    try:
        if not course.gradebook_path.exists():
            # Otherwise nbgrader runs `alembic`, which is slow and may not be on PATH.
            version = ScriptDirectory(ALEMBIC_DIR).get_current_head()
            with closing(sqlite3.connect(course.gradebook_path)) as db, db:
                db.execute("CREATE TABLE alembic_version (version_num VARCHAR(32) NOT NULL)")
                db.execute("INSERT INTO alembic_version VALUES (?)", [version])
        Gradebook(course.gradebook_url, course_id).close()
    except (sqlite3.DatabaseError, DatabaseError) as error:
        cause = error.orig if isinstance(error, DatabaseError) else error
        raise CourseError(f"Cannot use the gradebook {course.gradebook_path}: {cause}.") from error
