"""File utilities: atomic writes, versioned records, digests, and limits on submitted files."""

import hashlib
import io
import json
import re
import shutil
import uuid
import zipfile
from collections.abc import Collection, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from autograder.course import CourseError

type Files = dict[str, bytes]  # contents by relative POSIX path

RECORD_VERSION = 2
MB = 2**20
MAX_NOTEBOOK_BYTES = 50 * MB
MAX_ATTACHED_BYTES, MAX_ATTACHED_FILES = 50 * MB, 100
TIMESTAMP_FILENAME = "timestamp.txt"  # nbgrader's record of the submission time
IGNORED_NAME_PATTERN = re.compile(
    r"\..*|__MACOSX|__pycache__|site-packages|(?i:thumbs\.db|desktop\.ini)"
)
RESERVED_NAME_PATTERN = re.compile(
    rf"labsolvers|v?env|requirements\.txt|{TIMESTAMP_FILENAME}|(?i:.*\.ipynb)"
)


def read_files(directory: Path, exclude: tuple[str, ...] = ()) -> Files:
    """Return the files under `directory`, except those with a path component matching `exclude`.

    Permissions are not kept, so a copy of a read-only installation is writable.
    """
    paths = (path.relative_to(directory) for path in directory.rglob("*") if path.is_file())
    return {
        path.as_posix(): (directory / path).read_bytes()
        for path in paths
        if not any(Path(part).match(pattern) for part in path.parts for pattern in exclude)
    }


def write_files(directory: Path, files: Mapping[str, bytes]) -> None:
    for name, data in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(data)


def build_zip(files: Mapping[str, bytes], executable: Collection[str] = ()) -> bytes:
    """Return a reproducible zip archive of `files`. The names in `executable` get mode 755."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, data in sorted(files.items()):
            entry = zipfile.ZipInfo(name, (2025, 1, 1, 0, 0, 0))
            entry.external_attr = (0o100755 if name in executable else 0o100644) << 16
            archive.writestr(entry, data, zipfile.ZIP_DEFLATED, compresslevel=1)
    return buffer.getvalue()


def write_atomically(path: Path, data: bytes) -> None:
    """Write `data` to `path`. After a crash, `path` has either its old or its new contents."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        temporary_path.write_bytes(data)
        temporary_path.replace(path)
    except OSError as error:
        temporary_path.unlink(missing_ok=True)
        raise CourseError(f"Cannot write {path}: {error.strerror}.") from error


def replace_directory(directory: Path, files: Mapping[str, bytes]) -> None:
    """Create or replace `directory` with exactly `files`. It is never left partially written."""
    directory.parent.mkdir(exist_ok=True)
    # A sibling directory is on the same file system, so the rename is atomic.
    with TemporaryDirectory(prefix=".", dir=directory.parent) as staging_directory:
        write_files(Path(staging_directory, "new"), files)
        if directory.exists():
            shutil.move(directory, Path(staging_directory, "old"))
        Path(staging_directory, "new").rename(directory)


def write_record(path: Path, data: object) -> None:
    """Write `data` to `path` atomically, as JSON with a format version."""
    write_atomically(path, json.dumps({"version": RECORD_VERSION, "data": data}).encode())


def read_record(path: Path) -> Any:
    """Return the data that `write_record` stored at `path`, or None if the file is missing."""
    try:
        record = json.loads(path.read_bytes())
        version, data = int(record["version"]), record["data"]
    except FileNotFoundError:
        return None
    except (ValueError, KeyError, TypeError) as error:
        raise CourseError(
            f"{path} is damaged. Restore it, or delete it and grade again."
        ) from error
    require_format_version(path, version, RECORD_VERSION)
    return data


def require_format_version(path: Path, version: int, max_version: int) -> None:
    """Raise `CourseError` if the format `version` of `path` is newer than `max_version`."""
    if version > max_version:
        raise CourseError(
            f"{path} has format {version}, and this release reads up to {max_version}. "
            "Upgrade Optimization Lab."
        )


def get_rejection_reason(
    size_bytes: int, is_symlink: bool, filename: str, max_bytes: int = MAX_NOTEBOOK_BYTES
) -> str:
    """Return an error message if the file is a symlink or exceeds `max_bytes`, otherwise ""."""
    if is_symlink:
        return f"{filename} is a link, not a file."
    if size_bytes > max_bytes:
        return f"{filename} is {size_bytes / MB:,.0f} MB, over the limit of {max_bytes // MB} MB."
    return ""


def compute_digest(*parts: object) -> str:
    """Return the SHA-256 digest of the JSON-serialisable `parts`."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


def compute_file_digests(files: Mapping[str, bytes]) -> dict[str, str]:
    return {name: hashlib.sha256(data).hexdigest() for name, data in files.items()}


def compute_submission_digest(notebook: bytes, attached_files: Mapping[str, bytes]) -> str:
    """Return the digest that identifies one version of a submission."""
    digest = hashlib.sha256(notebook).hexdigest()
    return (
        compute_digest(digest, compute_file_digests(attached_files)) if attached_files else digest
    )


def is_attached_file(name: str) -> bool:
    """Return whether the relative path `name` could be a student's module, data file or image."""
    return not any(
        IGNORED_NAME_PATTERN.fullmatch(part) or RESERVED_NAME_PATTERN.fullmatch(part)
        for part in name.split("/")
    )


def select_files_within_limits(sizes: Mapping[str, int]) -> list[str]:
    """Return the paths in `sizes` within the attachment limits, preferring shallow, small files."""
    selected, remaining_bytes = [], MAX_ATTACHED_BYTES
    for name in sorted(sizes, key=lambda name: (name.count("/"), sizes[name], name)):
        if sizes[name] <= remaining_bytes:
            selected.append(name)
            remaining_bytes -= sizes[name]
    return selected[:MAX_ATTACHED_FILES]


def find_attached_files(notebook: Path) -> dict[str, Path]:
    """Return the files submitted with `notebook`, by relative path. Symlinks are skipped."""
    paths, pending_directories = {}, [notebook.parent]
    while pending_directories:
        for path in pending_directories.pop().iterdir():
            if is_attached_file(path.name) and not path.is_symlink():
                if path.is_dir():
                    pending_directories.append(path)
                elif path.is_file() and path != notebook:
                    paths[path.relative_to(notebook.parent).as_posix()] = path
    sizes = {name: path.stat().st_size for name, path in paths.items()}
    return {name: paths[name] for name in select_files_within_limits(sizes)}


def load_attached_files(notebook: Path) -> Files:
    return {name: path.read_bytes() for name, path in find_attached_files(notebook).items()}
