"""Classifies the directories of a download: one student's, a section's, or the whole class's."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping
from pathlib import Path

from autograder.common.names import normalize_accents, sort_name_words, split_words
from autograder.intake.download import DownloadEntry, PathParts
from autograder.lms.filenames import MAX_DRAFTS
from autograder.lms.registry import parse_top_level_names
from autograder.notebook.parsing import parse_cells_or_empty
from autograder.repair.authors import parse_authors

NON_SUBMISSION_PATTERN = re.compile(r"readme.*|.*\.(csv|tsv|xlsx?|ods)", re.IGNORECASE)
DRAFT_SUFFIX_PATTERN = re.compile(
    r"(?i)[-_ ]*(?<![a-z])(draft|final|old|new|backup|attempt|version|v)[-_ ]?\d*$"
)
SECTION_PATTERN = re.compile(
    r"(?i)((section|sektion|seccion|tutorial|class|cohort|recitation)[\W_]*|(sec|td|tp)[\W_]+)\w{1,3}"
    r"|((mon|tues|wednes|thurs|fri)day|morning|afternoon|evening)([\W_]*(\d.*|[ap]m))?"
)
MIN_SECTION_SIZE = 3  # differently named notebooks, if they do not declare their authors


def strip_extensions(filename: str) -> str:
    """Return `filename` without its extensions: "ada.IPYNB.txt" gives "ada"."""
    pattern = r"(?i)(?<=.)\.ipynb.*|\.tar\.\w+$|\.[a-z7][a-z0-9]{0,4}$"
    return re.sub(pattern, "", filename, count=1)


def get_owner_name(parts: PathParts) -> str:
    """Return the student name that the first of `parts` implies, or "" if it implies none."""
    if not parts or (len(parts) == 1 and NON_SUBMISSION_PATTERN.fullmatch(parts[0])):
        return ""
    is_file = len(parts) == 1 or parts[0].lower().endswith(".zip")
    return normalize_accents(strip_extensions(parts[0]) if is_file else parts[0])


def is_generic_name(name: str, lab: str) -> bool:
    """Return whether any student's notebook might have `name`, such as "Untitled" or "lab1 (2)"."""
    generic = "|".join([re.escape(lab), r"lab ?\d?\d?", "untitled", "notebook"])
    copy_suffix = r"([-_ ]*copy ?\d?|-\d| ?\(\d+\))?"
    return bool(re.fullmatch(f"(copy of )?({generic}){copy_suffix}", name, re.IGNORECASE))


def read_author_names(notebook_path: Path) -> set[str]:
    """Return the names in the notebook's `AUTHORS`, normalised by `sort_name_words`."""
    cells = parse_cells_or_empty(notebook_path.read_bytes())
    authors = parse_authors(cell.source for cell in cells if cell.cell_type == "code")
    return set(map(sort_name_words, authors)) - {""}


def find_wrapper_directories(
    entries: list[DownloadEntry], lab: str, known_names: Collection[str]
) -> PathParts:
    """Return the path of the directory that encloses the whole class's submissions.

    A directory that encloses a single student's files is excluded, because it names the student.
    """
    paths = [entry.parts for entry in entries if entry.notebook_path]
    wrapper: PathParts = ()
    prefix: PathParts = ()
    while directory := _get_common_directory(paths):
        if get_owner_name(paths[0]) in known_names or _is_lms_name(directory, lab):
            break
        prefix += (directory,)
        paths = [parts[1:] for parts in paths]
        owners = {get_owner_name(parts) for parts in paths}
        person_count = sum(_can_be_personal_name(name, lab) for name in owners)
        if (
            person_count > 1
            or len(owners) > MAX_DRAFTS
            or all(_is_lms_name(parts[0], lab) for parts in paths)
            or strip_extensions(directory).lower() in ("submitted", "submissions")
        ):
            wrapper = prefix
    return wrapper


def strip_wrapper(parts: PathParts, wrapper: PathParts) -> PathParts:
    """Return `parts` without the leading directories that are in `wrapper`."""
    for directory in wrapper:
        if len(parts) > 1 and parts[0] == directory:
            parts = parts[1:]
    return parts


def find_section_directories(
    paths: Mapping[DownloadEntry, PathParts], lab: str, known_names: Collection[str]
) -> set[str]:
    """Return the top-level directories that contain a section, not one student's drafts."""
    notebooks_by_directory: dict[str, dict[str, Path]] = defaultdict(dict)  # then by owner name
    for entry, parts in paths.items():
        if entry.notebook_path and len(parts) > 1 and not _is_lms_name(parts[0], lab):
            owner = get_owner_name(parts[1:])
            is_known_student = get_owner_name(parts) in known_names
            if _can_be_personal_name(owner, lab) and not is_known_student:
                notebooks_by_directory[parts[0]][owner] = entry.notebook_path
    sections = {
        directory
        for directory, notebooks in notebooks_by_directory.items()
        if _contains_several_students(directory, notebooks)
    }
    for directory, notebooks in notebooks_by_directory.items():
        if SECTION_PATTERN.fullmatch(get_owner_name((directory, ""))) or (
            sections and all(_is_named_after_author(*item) for item in notebooks.items())
        ):
            sections.add(directory)
    return sections


def _is_lms_name(name: str, lab: str) -> bool:
    return bool(parse_top_level_names([name], [name], (), lab))


def _can_be_personal_name(name: str, lab: str) -> bool:
    return not is_generic_name(DRAFT_SUFFIX_PATTERN.sub("", name) or lab, lab)


def _get_common_directory(paths: list[PathParts]) -> str:
    """Return the top-level directory that contains all `paths`, or "" if there is none."""
    directories = {parts[0] if len(parts) > 1 else "" for parts in paths}
    return directories.pop() if len(directories) == 1 else ""


def _contains_several_students(directory: str, notebooks: Mapping[str, Path]) -> bool:
    directory_words = set(split_words(directory))
    if len(notebooks) == 1 or any(directory_words <= set(split_words(name)) for name in notebooks):
        return False
    author_sets = list(filter(None, map(read_author_names, notebooks.values())))
    if len(author_sets) > 1:
        return not set.intersection(*author_sets)
    return len(notebooks) >= MIN_SECTION_SIZE


def _is_named_after_author(name: str, notebook_path: Path) -> bool:
    words = set(split_words(name))
    return any(words <= set(author.split()) for author in read_author_names(notebook_path))
