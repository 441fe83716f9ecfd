"""Sends requests to one worker process and enforces its resource limits."""

import functools
import json
import math
import signal
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import psutil

from autograder.common.files import MB
from autograder.common.formatting import format_count
from autograder.course import CourseError

POLL_INTERVAL_SECONDS = 0.05
# Bounds the wall time, in timeouts, on systems that report a sleeping process as running.
WALL_TIMEOUT_FACTOR = 30
BUSY_STATUSES = (psutil.STATUS_RUNNING, psutil.STATUS_DISK_SLEEP)
MAX_REPLY_BYTES = 4 * MB
MAX_WRITTEN_BYTES = 64 * MB
MAX_WRITTEN_FILES = 500
MAX_THREADS = 64

type WorkerReply = dict[str, Any]  # untrusted; an intact worker sends "value" or "error"


@dataclass(frozen=True)
class Limits:
    """The limits of a worker. Its `repr` is stored, so changing that regrades every submission."""

    seconds: float = 20.0
    memory_mb: int = 1024
    confined: bool = True
    # The user that root switches to in a dedicated container. It makes Landlock optional.
    uid: int | None = field(default=None, repr=False)


class WorkerStoppedError(Exception):
    """The worker exited or was killed. The message contains no text from the worker."""


class ResourceLimitError(WorkerStoppedError):
    """The worker hit a limit of the grader, which the student's machine may not have."""


class WorkerProcess:
    """A handle on one worker. `kill_process` kills it and returns its exit code."""

    def __init__(
        self,
        pid: int,
        connection: Connection,
        working_directory: Path,
        limits: Limits,
        kill_process: Callable[[], int],
    ) -> None:
        self.pid = pid
        self.connection = connection
        self.working_directory = working_directory
        self.limits = limits
        self.kill_process = functools.cache(kill_process)
        # A worker can stall in the middle of a message, so I/O runs in another thread.
        self.io_executor = ThreadPoolExecutor(1)
        self.next_poll_time = 0.0
        self.sleep_seconds = 0.0

    def start(self) -> None:
        """Wait until the worker is confined, and record its baseline resource usage."""
        memory_bytes = self.limits.memory_mb * MB
        try:
            self.process = psutil.Process(self.pid)
            self.send_message([str(self.working_directory), memory_bytes])
            self.connection.recv_bytes()  # needs no timeout: no student code has run yet
        except (EOFError, OSError, psutil.Error) as error:
            raise CourseError("Cannot start a worker process for students' code.") from error
        self.max_rss_bytes = self.process.memory_info().rss + memory_bytes
        self.startup_cpu_seconds = self.cpu_seconds = self.read_cpu_seconds()
        file_count, size_bytes = measure_disk_usage(self.working_directory, sys.maxsize)
        self.max_file_count = file_count + MAX_WRITTEN_FILES
        self.max_disk_bytes = size_bytes + MAX_WRITTEN_BYTES

    def close(self) -> None:
        self.kill_process()
        self.io_executor.shutdown()  # first, or its thread could read from a reused descriptor
        self.connection.close()

    def call_method(
        self, method: str, *arguments: object, timeout_seconds: float | None = None
    ) -> WorkerReply:
        """Call `method` of the worker's `WorkerSession` and return the reply.

        Raises `WorkerStoppedError` on a crash or an exceeded limit. `timeout_seconds` defaults to
        `limits.seconds`.
        """
        timeout_seconds = timeout_seconds or self.limits.seconds
        self.check_resource_usage()
        deadline = self.elapsed_seconds + timeout_seconds
        reply = self.io_executor.submit(self.send_and_receive, [method, *arguments])
        for _ in range(math.ceil(WALL_TIMEOUT_FACTOR * timeout_seconds / POLL_INTERVAL_SECONDS)):
            if wait([reply], POLL_INTERVAL_SECONDS).done:
                if reply.exception():
                    raise self.get_exit_error()
                return reply.result()
            self.check_resource_usage()
            if self.elapsed_seconds > deadline:
                break
        raise ResourceLimitError(f"ran for more than {format_count(timeout_seconds, 'second')}")

    def send_message(self, message: Sequence[object]) -> None:
        self.connection.send_bytes(json.dumps(message).encode())

    def send_and_receive(self, request: Sequence[object]) -> WorkerReply:
        self.send_message(request)
        return dict(json.loads(self.connection.recv_bytes(MAX_REPLY_BYTES)))

    @property
    def elapsed_seconds(self) -> float:
        """CPU time plus sleep time. Time spent waiting for a free core is excluded."""
        return self.cpu_seconds - self.startup_cpu_seconds + self.sleep_seconds

    def read_cpu_seconds(self) -> float:
        times = self.process.cpu_times()
        return times.user + times.system

    def check_resource_usage(self) -> None:
        """Update `elapsed_seconds`, and enforce the memory, thread and disk limits."""
        if time.monotonic() < self.next_poll_time:
            return
        self.next_poll_time = time.monotonic() + POLL_INTERVAL_SECONDS
        with suppress(psutil.Error), self.process.oneshot():
            previous_seconds, self.cpu_seconds = self.cpu_seconds, self.read_cpu_seconds()
            if self.cpu_seconds == previous_seconds and self.process.status() not in BUSY_STATUSES:
                self.sleep_seconds += POLL_INTERVAL_SECONDS
            if self.process.memory_info().rss > self.max_rss_bytes:
                raise ResourceLimitError(f"used more than {self.limits.memory_mb} MB of memory")
            if self.process.num_threads() > MAX_THREADS:
                raise ResourceLimitError(f"started more than {MAX_THREADS} threads")
        file_count, size_bytes = measure_disk_usage(self.working_directory, self.max_file_count)
        if file_count > self.max_file_count or size_bytes > self.max_disk_bytes:
            raise ResourceLimitError(
                f"wrote more than {MAX_WRITTEN_BYTES // MB} MB or {MAX_WRITTEN_FILES} files"
            )

    def get_exit_error(self) -> WorkerStoppedError:
        if self.kill_process() == -signal.SIGSEGV:
            return WorkerStoppedError("crashed Python with a segmentation fault")
        # A library that is denied memory or a system call often aborts.
        return ResourceLimitError("made Python exit or crash")


def measure_disk_usage(directory: Path, max_file_count: int) -> tuple[int, int]:
    """Return the count and total bytes of the entries in `directory`, up to `max_file_count`."""
    file_count = size_bytes = 0
    pending_directories = [directory]
    while pending_directories and file_count <= max_file_count:
        try:
            for entry in pending_directories.pop().iterdir():
                file_count += 1
                size_bytes += entry.lstat().st_size
                if entry.is_dir():
                    pending_directories.append(entry)
        except FileNotFoundError:
            continue
        except OSError:  # an unreadable directory could contain any amount of data
            return max_file_count + 1, size_bytes
    return file_count, size_bytes
