"""Gradebook version 2 to 3: removes the kit's source from each outcome's grading inputs key.

Results that were up to date get the new key, so an upgrade alone causes no regrade.
"""

import hashlib
import json
from contextlib import suppress
from pathlib import Path

from autograder.bundle import Bundle
from autograder.course import Course, CourseError
from autograder.gradebook.sync import open_gradebook
from autograder.migrations.cases import get_archived_cases, get_archived_kit


def migrate_grading_inputs_keys(course: Course, lab: str) -> None:
    new_digests = {}
    if get_archived_kit(course).is_dir():
        with suppress(CourseError):  # the lab is not released, or its cases are missing
            bundle = Bundle.of(course, lab)
            new_digests[_compute_old_digest(course, bundle)] = bundle.compute_digest()
    with open_gradebook(course, lab) as session:
        for student, outcome in session.repository.get_outcomes().items():
            old_digest, _, limits = outcome.grading_inputs_key.partition(" ")
            if old_digest in new_digests:
                outcome.grading_inputs_key = f"{new_digests[old_digest]} {limits}"
                session.repository.set_outcome(student, outcome)
        session.repository.set_setting("version", 3)


def _compute_old_digest(course: Course, bundle: Bundle) -> str:
    hasher = hashlib.sha256(
        json.dumps([bundle.notebook, bundle.locked_sources], sort_keys=True).encode()
    )
    for path in sorted(bundle.hidden_case_paths.values()):
        archived_path = get_archived_cases(course) / path.name
        hasher.update((archived_path if archived_path.is_file() else path).read_bytes())
    kit_directory = get_archived_kit(course)
    for path in sorted([*kit_directory.rglob("*.py"), *kit_directory.rglob("policy.json")]):
        hasher.update(path.read_bytes())
    for name in sorted(bundle.files, key=Path):
        hasher.update(bundle.files[name])
    return hasher.hexdigest()
