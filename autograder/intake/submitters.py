"""Determines who submitted each file of a download."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from datetime import UTC
from pathlib import Path, PurePath

from autograder.common.files import TIMESTAMP_FILENAME
from autograder.common.names import make_safe_id
from autograder.gradebook.submissions import parse_timestamp
from autograder.intake.directories import (
    find_section_directories,
    find_wrapper_directories,
    get_owner_name,
    strip_wrapper,
)
from autograder.intake.download import DownloadEntry, PathParts
from autograder.lms.filenames import FilenameMetadata, Submitter
from autograder.lms.registry import DISTINCTIVE_FILENAME_ADAPTERS, parse_top_level_names

TIMESTAMP_PATTERN = re.compile(rb"\d{4}-\d\d-\d\d[ T][\d:.]{5,15}( [A-Z]{3,4})?\s*")


@dataclass(frozen=True)
class Upload:
    """An entry of a download, attributed to its submitter."""

    entry: DownloadEntry
    metadata: FilenameMetadata
    parts: PathParts  # its path among the submitter's own files


type UploadsBySubmitter = dict[Submitter, list[Upload]]


def assign_to_submitter(entries: list[DownloadEntry], name: str) -> list[Upload]:
    """Return all `entries` as the uploads of one submitter called `name`."""
    metadata = FilenameMetadata(Submitter(name))
    return [Upload(entry, metadata, entry.parts) for entry in entries]


def group_by_submitter(
    entries: list[DownloadEntry],
    source: PurePath,
    lab: str,
    labs: Collection[str],
    known_names: Collection[str],
) -> UploadsBySubmitter:
    """Return each submitter's uploads. `known_names` are certainly students' names or ids."""
    # The layout is detected from all notebooks together: one student may name a file anything.
    main_entries = [e for e in entries if e.notebook_path] or [e for e in entries if e.name]
    wrapper = find_wrapper_directories(entries, lab, known_names)
    paths = {entry: strip_wrapper(entry.parts, wrapper) for entry in entries}

    if lms_uploads := _parse_lms_download(entries, main_entries, source, lab):
        plain_uploads = [
            _make_plain_upload(entry, paths[entry])
            for entry in entries
            if entry not in lms_uploads and (entry.notebook_path or entry.rejection_reason)
        ]
        return _group_uploads([*lms_uploads.values(), *plain_uploads])

    is_nbgrader_layout = (source.name, *wrapper)[-1] == "submitted" or all(  # STUDENT/LAB/FILE
        len(paths[entry]) > 2 and paths[entry][1] in labs for entry in main_entries
    )
    if not is_nbgrader_layout:
        sections = find_section_directories(paths, lab, known_names)
        paths = _strip_sections(paths, sections, known_names)
    names = {parts[0] for parts in paths.values()}
    submission_names = {paths[entry][0] for entry in main_entries}
    metadata = parse_top_level_names(names, submission_names, known_names, lab)

    uploads = []
    for entry, parts in paths.items():
        is_outside_lab = len(parts) > 1 and parts[1] != lab and parts[1] in (*labs, "")
        if parts[0] in metadata:
            uploads.append(_make_lms_upload(entry, metadata[parts[0]], parts[1:]))
        elif not (is_nbgrader_layout and is_outside_lab):
            uploads.append(_make_plain_upload(entry, parts))
    grouped = _group_uploads(_assign_loose_files(uploads))
    if is_nbgrader_layout:
        return {submitter: _apply_timestamp(group, lab) for submitter, group in grouped.items()}
    return grouped


def _parse_lms_download(
    entries: list[DownloadEntry], main_entries: list[DownloadEntry], source: PurePath, lab: str
) -> dict[DownloadEntry, Upload]:
    """Return the uploads of the first LMS that named most of `main_entries`, or {} if none did."""
    source_parts = source.parts[-2:]  # `source` may be inside one student's directory
    names = {part: entry.text_prefix for entry in entries for part in (*source_parts, *entry.parts)}
    for adapter in DISTINCTIVE_FILENAME_ADAPTERS:
        metadata = adapter.parse_filenames(names, lab)
        uploads = {}
        for entry in entries:
            parts = (*source_parts, *entry.parts)
            for index, part in enumerate(parts):
                if part in metadata:
                    uploads[entry] = _make_lms_upload(entry, metadata[part], parts[index + 1 :])
                    break
        if 2 * sum(entry in uploads for entry in main_entries) > len(main_entries):
            return uploads
    return {}


def _make_lms_upload(
    entry: DownloadEntry, metadata: FilenameMetadata, remaining_parts: PathParts
) -> Upload:
    return Upload(entry, metadata, (*filter(None, [metadata.original_filename]), *remaining_parts))


def _make_plain_upload(entry: DownloadEntry, parts: PathParts) -> Upload:
    return Upload(entry, FilenameMetadata(Submitter(get_owner_name(parts))), parts[1:] or parts)


def _group_uploads(uploads: list[Upload]) -> UploadsBySubmitter:
    grouped = defaultdict(list)
    for upload in uploads:
        submitter = upload.metadata.submitter
        if submitter.name or submitter.lms_name:
            grouped[submitter].append(upload)
    return grouped


def _strip_sections(
    paths: Mapping[DownloadEntry, PathParts], sections: set[str], known_names: Collection[str]
) -> dict[DownloadEntry, PathParts]:
    """Return `paths` relative to their section. Namesakes get the section appended to the name."""
    stripped = {e: parts[1:] if parts[0] in sections else parts for e, parts in paths.items()}
    names_with_section = {
        (get_owner_name(stripped[entry]), parts[0] if parts[0] in sections else "")
        for entry, parts in paths.items()
    }
    section_counts = Counter(name for name, _ in names_with_section)
    for entry, parts in paths.items():
        name = get_owner_name(stripped[entry])
        if name and parts[0] in sections:
            qualified_name = f"{name} ({parts[0]})"
            if section_counts[name] > 1 or make_safe_id(qualified_name) in known_names:
                stripped[entry] = (qualified_name, *(stripped[entry][1:] or stripped[entry]))
    return {entry: parts for entry, parts in stripped.items() if parts}


def _assign_loose_files(uploads: list[Upload]) -> list[Upload]:
    """Return `uploads` with each unowned module or image given to the notebooks that use it."""
    notebooks = [(upload, path) for upload in uploads if (path := upload.entry.notebook_path)]
    notebook_submitters = {notebook.metadata.submitter for notebook, _ in notebooks}
    assigned = []
    for upload in uploads:
        entry, submitter, copies = upload.entry, upload.metadata.submitter, []
        if entry.read_bytes and not submitter.lms_name and submitter not in notebook_submitters:
            for notebook, path in notebooks:
                directory = notebook.entry.parts[:-1]
                prefix, parts = entry.parts[: len(directory)], entry.parts[len(directory) :]
                if prefix == directory and _is_referenced(parts, path):
                    copies.append(Upload(entry, notebook.metadata, (*notebook.parts[:-1], *parts)))
        assigned += copies or [upload]
    return assigned


def _is_referenced(parts: PathParts, notebook_path: Path) -> bool:
    """Return whether the notebook mentions or imports the file at the relative path `parts`."""
    text = notebook_path.read_bytes().decode(errors="replace")
    if parts[-1] in text:
        return True
    module = re.escape(parts[0].removesuffix(".py"))
    return parts[-1].endswith(".py") and bool(re.search(rf"(import|from) +{module}\b", text))


def _apply_timestamp(uploads: list[Upload], lab: str) -> list[Upload]:
    """Return `uploads` with the submission time from nbgrader's timestamp.txt, if there is one."""
    for upload in uploads:
        text = upload.entry.text_prefix
        if upload.parts == (lab, TIMESTAMP_FILENAME) and TIMESTAMP_PATTERN.fullmatch(text):
            time = parse_timestamp(text, upload.entry.path).replace(tzinfo=UTC)
            return [replace(u, metadata=replace(u.metadata, submitted_at=time)) for u in uploads]
    return uploads
