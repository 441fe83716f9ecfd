"""Lists the files in a zip or directory, including nested zips, within fixed limits.

Only notebooks and zips are extracted, to generated filenames. Other files are read on demand.
"""

import contextlib
import re
import shutil
import stat
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import lru_cache, partial
from pathlib import Path
from typing import IO, Literal

from autograder.common.files import (
    IGNORED_NAME_PATTERN,
    MAX_NOTEBOOK_BYTES,
    MB,
    get_rejection_reason,
)
from autograder.course import CourseError

MAX_NESTED_ZIP_BYTES = 500 * MB
MAX_NESTED_ZIP_FILES = 50_000
MAX_ZIP_DEPTH = 4
MAX_DOWNLOAD_BYTES = 20_000 * MB
MAX_DOWNLOAD_FILES = 500_000
SNIFF_BYTES = 4096  # read from each file to detect its type

ZIP_ENCRYPTED_FLAG = 0x1
ZIP_UTF8_FLAG = 0x800
ZIP_ERRORS = (OSError, EOFError, ValueError, RuntimeError, zipfile.BadZipFile, zlib.error)

type PathParts = tuple[str, ...]
type Opener = Callable[[], IO[bytes]]


@dataclass(frozen=True)
class DownloadEntry:
    """A file or directory in a download. A zip is listed as a directory."""

    parts: PathParts  # the last part is "" for a directory
    notebook_path: Path | None = None  # on disk, if the file looks like a notebook
    rejection_reason: str = ""
    modified_at: float = 0.0  # POSIX time
    received_at: float = 0.0  # `modified_at` of the outermost nested zip, or else of the file
    size_bytes: int = 0
    text_prefix: bytes = b""  # of a .txt file, which may be a timestamp or a receipt
    read_bytes: Callable[[], bytes] | None = field(default=None, compare=False)  # non-notebooks

    @property
    def path(self) -> str:
        return "/".join(self.parts)

    @property
    def name(self) -> str:
        return self.parts[-1]


class QuotaExceededError(Exception):
    """A zip or directory exceeds a limit. The message completes a sentence about it."""


@dataclass
class ExtractionQuota:
    """Byte and file limits. All zips nested in one student's zip share one quota."""

    max_bytes: int
    max_files: int
    byte_count: int = 0
    file_count: int = 0

    def add_usage(self, byte_count: int = 0, file_count: int = 0) -> None:
        self.byte_count += byte_count
        self.file_count += file_count
        if self.file_count > self.max_files:
            raise QuotaExceededError(f"holds more than the limit of {self.max_files:,} files")
        if self.byte_count > self.max_bytes:
            max_mb = self.max_bytes // MB
            raise QuotaExceededError(f"unpacks to more than the limit of {max_mb:,} MB")


def list_download_entries(source: Path, temporary_directory: Path) -> list[DownloadEntry]:
    """Return every entry in `source`, extracting zipped notebooks to `temporary_directory`."""
    _open_cached_zip.cache_clear()  # a cached path may have been overwritten by another download
    quota = ExtractionQuota(MAX_DOWNLOAD_BYTES, MAX_DOWNLOAD_FILES)
    scanner = DownloadScanner(temporary_directory, quota)
    try:
        if source.is_dir():
            return list(scanner.scan_directory(source, ()))
        if source.suffix.lower() == ".zip" or zipfile.is_zipfile(source):
            return list(scanner.scan_zip(source, ()))
        return list(scanner.scan_path(source, (source.name,)))
    except QuotaExceededError as error:
        raise CourseError(f"{source} {error}. Split it and grade each part.") from error
    except ZIP_ERRORS as error:
        raise CourseError(f"Cannot read {source} ({error}). Download it again.") from error


@dataclass
class DownloadScanner:
    """Yields entries recursively. `parts` is always a path relative to the download."""

    temporary_directory: Path
    quota: ExtractionQuota
    depth: int = 0  # the number of enclosing zips, excluding the download itself

    def scan_directory(self, directory: Path, parts: PathParts) -> Iterator[DownloadEntry]:
        yield DownloadEntry((*parts, ""))
        for path in sorted(directory.iterdir()):
            if not IGNORED_NAME_PATTERN.fullmatch(path.name):
                self.quota.add_usage(file_count=1)
                # A name that is not valid Unicode could not be printed or stored.
                yield from self.scan_path(
                    path, (*parts, path.name.encode(errors="replace").decode())
                )

    def scan_path(self, path: Path, parts: PathParts) -> Iterator[DownloadEntry]:
        try:
            status = path.lstat()
            if stat.S_ISDIR(status.st_mode):
                yield from self.scan_directory(path, parts)
            elif stat.S_ISREG(status.st_mode):
                entry = _make_file_entry(parts, status.st_mtime, status.st_size, path.read_bytes)
                yield from self._scan_file(entry, lambda: path.open("rb"), path)
            else:
                yield _make_rejected_entry(parts, get_rejection_reason(0, True, parts[-1]))
        except OSError as error:
            yield _make_rejected_entry(parts, f"{parts[-1]} cannot be read ({error.strerror}).")

    def scan_zip(self, path: Path, parts: PathParts) -> Iterator[DownloadEntry]:
        with zipfile.ZipFile(path) as archive:
            self.quota.add_usage(file_count=len(archive.infolist()))
            for member in archive.infolist():
                yield from self._scan_zip_member(archive, member, parts)

    def _scan_zip_member(
        self, archive: zipfile.ZipFile, member: zipfile.ZipInfo, zip_parts: PathParts
    ) -> Iterator[DownloadEntry]:
        member_path = _decode_member_path(member)
        *directories, name = member_path.split("/")
        relative = [*(part for part in directories if part not in ("", ".")), name]
        parts = (*zip_parts, *relative)
        ignored_index = next(
            (i for i, part in enumerate(relative) if IGNORED_NAME_PATTERN.fullmatch(part)), None
        )
        if re.match(r"/|[A-Za-z]:/", member_path) or ".." in relative:
            safe_prefix = relative[: relative.index("..")] if ".." in relative else []
            reason = f"{member_path} points outside its folder."
            yield _make_rejected_entry((*zip_parts, *safe_prefix, name), reason)
        elif ignored_index is not None:
            yield DownloadEntry((*zip_parts, *relative[:ignored_index], ""))
        elif not name:
            yield DownloadEntry(parts)
        elif stat.S_ISLNK(member.external_attr >> 16):
            yield _make_rejected_entry(parts, get_rejection_reason(0, True, name))
        elif member.flag_bits & ZIP_ENCRYPTED_FLAG:
            yield _make_rejected_entry(parts, f"{name} is locked with a password.")
        elif member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            # zipfile decompresses the other methods with unbounded memory.
            yield _make_rejected_entry(parts, f"{name} is not compressed in the standard way.")
        else:
            try:
                read = partial(_read_zip_member, str(archive.filename), member)
                entry = _make_file_entry(parts, _get_member_time(member), member.file_size, read)
                yield from self._scan_file(entry, partial(archive.open, member), None)
            except ZIP_ERRORS:
                yield _make_rejected_entry(parts, f"{name} is damaged in its zip.")

    def _scan_file(
        self, entry: DownloadEntry, opener: Opener, disk_path: Path | None
    ) -> list[DownloadEntry]:
        with opener() as stream:
            prefix = stream.read(SNIFF_BYTES)
        file_type = detect_file_type(entry.name, prefix)
        if file_type == "other":
            is_text = entry.name.lower().endswith(".txt")
            return [replace(entry, text_prefix=prefix if is_text else b"")]
        max_bytes = MAX_NESTED_ZIP_BYTES if file_type == "zip" else MAX_NOTEBOOK_BYTES
        if reason := get_rejection_reason(entry.size_bytes, False, entry.name, max_bytes):
            return [_make_rejected_entry(entry.parts, reason)]
        self.quota.add_usage(byte_count=entry.size_bytes)
        disk_path = disk_path or self._extract_file(opener)
        if file_type == "notebook":
            return [replace(entry, notebook_path=disk_path, read_bytes=None)]
        nested_entries = self._scan_nested_zip(disk_path, entry.parts)
        return [replace(nested, received_at=entry.received_at) for nested in nested_entries]

    def _extract_file(self, opener: Opener) -> Path:
        directory = self.temporary_directory
        with opener() as stream:
            try:
                with tempfile.NamedTemporaryFile(dir=directory, delete=False) as copy:
                    shutil.copyfileobj(stream, copy)
            except OSError as error:  # a damaged zip raises other errors, so this is the local disk
                raise CourseError(
                    f"Cannot extract the download to {directory.parent}: {error.strerror}. Free "
                    "disk space there, or set TMPDIR to another directory. Nothing was changed."
                ) from error
        return Path(copy.name)

    def _scan_nested_zip(self, path: Path, parts: PathParts) -> list[DownloadEntry]:
        quota = self.quota
        if self.depth == 0:
            quota = ExtractionQuota(MAX_NESTED_ZIP_BYTES, MAX_NESTED_ZIP_FILES)
        try:
            if self.depth == MAX_ZIP_DEPTH:
                raise QuotaExceededError(f"holds zips nested more than {MAX_ZIP_DEPTH} deep")
            scanner = DownloadScanner(self.temporary_directory, quota, self.depth + 1)
            return [DownloadEntry((*parts, "")), *scanner.scan_zip(path, parts)]
        except QuotaExceededError as error:
            if self.depth:
                raise  # reject the student's outermost zip as a whole
            return [_make_rejected_entry(parts, f"{parts[-1]} {error}.")]
        except ZIP_ERRORS:
            return [_make_rejected_entry(parts, f"{parts[-1]} is not a readable zip.")]


def _make_file_entry(
    parts: PathParts, time: float, size_bytes: int, read_bytes: Callable[[], bytes]
) -> DownloadEntry:
    return DownloadEntry(
        parts, modified_at=time, received_at=time, size_bytes=size_bytes, read_bytes=read_bytes
    )


def _make_rejected_entry(parts: PathParts, reason: str) -> DownloadEntry:
    return DownloadEntry(parts, rejection_reason=reason)


_open_cached_zip = lru_cache(maxsize=4)(
    zipfile.ZipFile
)  # a large central directory is slow to read


def _read_zip_member(zip_path: str, member: zipfile.ZipInfo) -> bytes:
    with _open_cached_zip(zip_path).open(member) as stream:
        return stream.read(member.file_size)


def _get_member_time(member: zipfile.ZipInfo) -> float:
    try:
        return datetime(*member.date_time).timestamp()
    except ValueError, OverflowError:
        return 0.0


def _decode_member_path(member: zipfile.ZipInfo) -> str:
    path = member.filename.replace("\\", "/")
    if not member.flag_bits & ZIP_UTF8_FLAG:  # macOS writes UTF-8 without setting the flag
        with contextlib.suppress(UnicodeError):
            return path.encode("cp437").decode()
    return path


def detect_file_type(filename: str, prefix: bytes) -> Literal["notebook", "zip", "other"]:
    """Return the type of a file that starts with `prefix`. Browsers may change its extension."""
    suffix = Path(filename).suffix.lower()
    is_json_object = prefix.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"{")
    if is_json_object and re.search(rb'"cells"|"nbformat"', prefix):
        return "notebook"
    if suffix == ".zip" or (suffix in (".ipynb", "") and prefix.startswith(b"PK\x03\x04")):
        return "zip"
    return "notebook" if suffix == ".ipynb" and not prefix.startswith(b"%PDF") else "other"
