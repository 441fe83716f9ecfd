"""`optlab release`: builds in a staging directory, and updates the course only on success."""

import json
import secrets
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from autograder.authoring.generate import copy_autotests, generate_assignment
from autograder.authoring.handouts import build_kit
from autograder.authoring.leaks import SolutionLeakScanner, drop_unused_attachments
from autograder.authoring.validation import raise_source_errors, validate_sources
from autograder.bundle import Bundle
from autograder.common.files import (
    Files,
    build_zip,
    compute_digest,
    compute_file_digests,
    read_files,
    read_record,
    replace_directory,
    write_atomically,
    write_files,
    write_record,
)
from autograder.course import Course
from autograder.exercises import Exercise, write_cases
from autograder.exercises.building import has_exercise_changed
from autograder.exercises.settings import read_policy
from autograder.gradebook.database import create_gradebook
from autograder.gradebook.released_cells import update_cells
from autograder.grading.pipeline import grade_notebook
from autograder.grading.settings import read_limits
from autograder.lab_context import open_labs
from autograder.labs import EXERCISES, load_course_exercises
from autograder.migrations.cases import migrate_cases
from autograder.notebook.cells import get_grade_id, is_test
from autograder.notebook.parsing import read_notebook
from autograder.notebook.questions import list_questions, update_points_labels
from labsolvers.checking.policy import POLICY_FILENAME
from labsolvers.checking.serialization import serialize
from labsolvers.checking.suite import PUBLIC_CASES, list_exercises, load_suite
from labsolvers.versions import format_versions

SEED_FILENAME = "secret-seed"
# Maps each lab to the digest of the inputs with which its model answers last passed.
VERIFIED_LABS_PATH = Path("records", "proven.json")


def release_course(course: Course, skip_verification: bool = False) -> list[str]:
    """Rebuild release/ and handouts/ from source/, and return notes for the instructor.

    `skip_verification` is for the shipped labs, whose model answers the project's tests grade.
    """
    migrate_cases(course)
    config = course.load_config()
    course_id = config.CourseDirectory.get("course_id", "")
    exercises = load_course_exercises(course.root)
    validate_sources(course, {*list_exercises(course.cases_directory), *exercises})

    with course.acquire_lock(), TemporaryDirectory() as staging_directory:
        staging = Course(Path(staging_directory).resolve())
        write_files(staging.root / "source", read_files(course.root / "source"))
        write_files(staging.cases_directory, read_files(course.cases_directory))
        copy_autotests(course, staging, config)
        notes = _generate_missing_cases(staging, course, exercises)
        policy = json.dumps(serialize(read_policy(config))).encode()
        write_files(staging.public_cases_directory, {POLICY_FILENAME: policy})
        kit = build_kit(staging.public_cases_directory)
        for lab in course.labs:
            _finalize_notebook(generate_assignment(staging, lab, config))
        notes += _remove_leaking_files(staging, kit)
        verified_digests = _verify_model_answers(staging, course, skip_verification)

        create_gradebook(course, course_id)
        questions_by_lab = {
            lab: list_questions(read_notebook(staging.get_release_path(lab)).cells)
            for lab in course.labs
        }
        with open_labs(course, course.labs, lock=False):  # the lock is already held
            notes += update_cells(course, staging, questions_by_lab, course_id)
        _install_release(staging, course, kit)
        write_record(course.root / VERIFIED_LABS_PATH, verified_digests)
    return notes


def _generate_missing_cases(
    staging: Course, course: Course, exercises: dict[str, Exercise]
) -> list[str]:
    """Write the cases that `course` lacks to `staging`. Return a note for each outdated exercise.

    Existing cases are frozen, so that no mark changes during the term.
    """
    hidden_names = set(list_exercises(course.cases_directory))
    public_names = set(list_exercises(course.public_cases_directory))
    seed = read_record(course.cases_directory / SEED_FILENAME)
    if seed is None:
        write_record(staging.cases_directory / SEED_FILENAME, seed := secrets.randbits(128))
    new_exercises = {name: exercises[name] for name in exercises if name not in hidden_names}
    write_cases(staging.cases_directory, new_exercises, seed)

    custom_names = {name for name in exercises if exercises[name] is not EXERCISES.get(name)}
    frozen_names = custom_names & hidden_names & public_names
    custom_exercises = {name: exercises[name] for name in custom_names - frozen_names}
    write_cases(staging.public_cases_directory, custom_exercises, seed=None)
    shipped_cases = {
        f"{name}.json": (PUBLIC_CASES / f"{name}.json").read_bytes()
        for name in exercises.keys() - custom_names - public_names
    }
    write_files(staging.public_cases_directory, shipped_cases)
    return [
        f"{name} has changed in exercises.py, but its cases are frozen. To use the new "
        f"version, delete cases/{name}.json and release again."
        for name in sorted(frozen_names)
        if has_exercise_changed(exercises[name], load_suite(course.public_cases_directory, name))
    ]


def _finalize_notebook(path: Path) -> None:
    """Update the points in the headings of a student notebook, and drop its unused attachments."""
    notebook = read_notebook(path)
    points = {question.cell: question.points for question in list_questions(notebook.cells)}
    update_points_labels(notebook.cells, points)
    drop_unused_attachments(notebook)
    path.write_text(json.dumps(notebook, indent=1, sort_keys=True, ensure_ascii=False), "utf-8")


def _remove_leaking_files(staging: Course, kit: Files) -> list[str]:
    """Delete the released files that reveal an answer. Return notes on what is deleted and kept."""
    extra_files_by_lab = {
        lab: read_files(staging.get_release_path(lab).parent, exclude=(f"{lab}.ipynb",))
        for lab in staging.labs
    }
    if not any(extra_files_by_lab.values()):
        return []
    scanner = SolutionLeakScanner(
        [read_notebook(staging.get_source_path(lab)) for lab in staging.labs],
        [read_notebook(staging.get_release_path(lab)) for lab in staging.labs],
        kit.values(),
    )
    notes = []
    for lab, files in extra_files_by_lab.items():
        included_names = []
        for name, data in sorted(files.items()):
            if reason := scanner.get_exclusion_reason(name, data, lab):
                (staging.get_release_path(lab).parent / name).unlink()
                notes.append(f"{lab}: excluded {name} from the hand-out, because {reason}.")
            else:
                included_names.append(name)
        if included_names:
            notes.append(f"{lab}: the hand-out also contains {', '.join(included_names)}.")
    return notes


def _verify_model_answers(staging: Course, course: Course, skip_grading: bool) -> dict[str, str]:
    """Grade each source notebook whose code, cases, files or library versions have changed.

    Returns the digest of those inputs by lab. Raises `CourseError` if a model answer loses points.
    """
    verified_digests = read_record(course.root / VERIFIED_LABS_PATH) or {}
    limits = replace(read_limits(course), confined=False)  # the instructor wrote this code
    errors = []
    for lab in staging.labs:
        bundle, source_path = Bundle.of(staging, lab), staging.get_source_path(lab)
        notebook = read_notebook(source_path)
        code = [
            bundle.locked_sources[get_grade_id(cell)] if is_test(cell) else cell.source
            for cell in notebook.cells
            if cell.cell_type == "code"
        ]
        cases = {test: path.read_bytes() for test, path in bundle.hidden_case_paths.items()}
        digest = compute_digest(code, compute_file_digests(cases | bundle.files), format_versions())
        if verified_digests.get(lab) != digest and not skip_grading:
            # A test that differs from the release would count as an edit, and run twice.
            released_sources = {get_grade_id(cell): cell.source for cell in bundle.notebook.cells}
            for cell in filter(is_test, notebook.cells):
                cell.source = released_sources[get_grade_id(cell)]
            # In an empty directory, the notebook can use only the files of the hand-out.
            isolated_path = staging.root / "answers" / lab / source_path.name
            write_atomically(isolated_path, json.dumps(notebook).encode())
            outcome = grade_notebook(bundle, isolated_path, limits).outcome
            errors += [
                f"source/{lab}/{lab}.ipynb: the model answer fails {test}. {answer.result.text}"
                for test, answer in outcome.answers.items()
                if answer.result and answer.result.share < 1
            ]
        verified_digests[lab] = digest
    raise_source_errors(errors)
    return verified_digests


def _install_release(staging: Course, course: Course, kit: Files) -> None:
    """Copy the changed cases from `staging` to `course`, and write each lab's release and zip."""
    current_cases = read_files(course.cases_directory)
    for name, data in read_files(staging.cases_directory).items() - current_cases.items():
        write_atomically(course.cases_directory / name, data)
    for lab in course.labs:
        handout = kit | read_files(staging.get_release_path(lab).parent)
        replace_directory(course.get_release_path(lab).parent, handout)
        write_atomically(course.get_handout_path(lab), build_zip(handout))
