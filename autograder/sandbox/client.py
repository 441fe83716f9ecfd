"""Starts the fork server and requests worker processes from it."""

import functools
import json
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import weakref
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from multiprocessing.connection import Listener
from pathlib import Path
from typing import Any

import psutil

import labsolvers
from autograder.common.files import write_files
from autograder.course import CourseError
from autograder.sandbox.supervisor import Limits, WorkerProcess
from labsolvers.checking.policy import POLICY_FILENAME

# Any other environment variable may hold one of the instructor's secrets.
INHERITED_VARIABLES = ("HOME", "USERPROFILE", "SYSTEMROOT", "LD_LIBRARY_PATH", "LANG")
ENVIRONMENT = {
    "NUMBA_NUM_THREADS": "16",  # exposes a race in `prange` even on a machine with few cores
    "OMP_WAIT_POLICY": "passive",
    "MPLBACKEND": "module://autograder.sandbox.inline_backend",
    "PYTHONHASHSEED": "0",
    "PYTHONDONTWRITEBYTECODE": "1",
    "MALLOC_ARENA_MAX": "1",
} | {f"{pool}_NUM_THREADS": "1" for pool in ("OMP", "OPENBLAS", "MKL")}

# fork is unsafe on macOS and unavailable on Windows.
START_METHOD = "fork" if sys.platform == "linux" else "spawn"


class SandboxUnavailableError(CourseError):
    def __init__(self, reason: str) -> None:
        super().__init__(
            f"Students' code cannot be confined on this system ({reason}). Grade in WSL2 or in a "
            "container, with Python and the course on a Linux file system: docs/machines.md has "
            "the steps. Or grade on Gradescope, with `optlab gradescope`. As a last resort, "
            "`optlab grade --no-sandbox` runs the code with your user's permissions."
        )


class Sandbox:
    """A thread-safe client of one fork server, which warms up in the background.

    Confined workers can read `public_cases_directory`, but nothing else in `private_directory`.
    """

    def __init__(
        self, public_cases_directory: Path, private_directory: Path, limits: Limits
    ) -> None:
        self.public_cases_directory = public_cases_directory
        self.limits = limits
        self.isolation_error: str | None = None  # None until the server reports; "" on success
        self.lock = threading.RLock()
        self.listener = Listener()
        self.temporary_directory = Path(tempfile.mkdtemp(prefix="optlab-")).resolve()
        if limits.uid:
            self.temporary_directory.chmod(0o711)
        import_paths = [*(Path(path).resolve() for path in sys.path), Path(__file__).parents[2]]
        inherited = {name: os.environ[name] for name in INHERITED_VARIABLES if name in os.environ}
        environment = ENVIRONMENT | {
            "PYTHONPATH": os.pathsep.join(map(str, import_paths)),
            "LABSOLVERS_CASES": str(public_cases_directory),
            "IPYTHONDIR": str(self.temporary_directory),
        }
        settings = {
            "address": self.listener.address,
            "public_cases_directory": str(public_cases_directory),
            "private_directory": str(private_directory),
            "confined": limits.confined,
            "uid": limits.uid,
            "start_method": START_METHOD,
        }
        self.server = subprocess.Popen(
            [sys.executable, "-m", "autograder.sandbox.fork_server", json.dumps(settings)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            cwd=self.temporary_directory,
            env=environment | inherited,
            start_new_session=True,  # Ctrl-C must not reach a worker and count as its failure
        )
        self.close = weakref.finalize(
            self, stop_server, self.server, self.listener, self.temporary_directory
        )

    def require_ready(self) -> None:
        """Wait for the server. Raise `SandboxUnavailableError` if it cannot confine workers."""
        with self.lock:
            if self.isolation_error is None:
                self.isolation_error = self.send_request()
                if self.limits.confined and not self.isolation_error:
                    self.isolation_error = self.probe_read_access()
            if self.isolation_error:
                self.close()
                raise SandboxUnavailableError(self.isolation_error)

    def probe_read_access(self) -> str:
        """Return an error message if a worker cannot read a file that it needs, otherwise "".

        On some file systems Landlock's rules grant no access, and every answer would fail.
        """
        with self.start_worker({"probe": b""}) as worker:
            for path in (
                Path(psutil.__file__),
                Path(labsolvers.__file__),
                self.public_cases_directory / POLICY_FILENAME,
                worker.working_directory / "probe",
            ):
                if error := worker.call_method("read_file", str(path)).get("error"):
                    return f"confined code cannot read {path.parent}: {error}"
        return ""

    def send_request(self, **request: int) -> Any:
        """Send `request`, unless it is empty, and return the server's next reply."""
        assert self.server.stdin and self.server.stdout
        try:
            with self.lock:
                if request:
                    print(json.dumps(request), file=self.server.stdin, flush=True)
                return json.loads(self.server.stdout.readline())
        except (OSError, ValueError) as error:
            raise CourseError(
                "The server process that runs students' code has exited. Grade again to resume."
            ) from error

    @contextmanager
    def start_worker(self, files: Mapping[str, bytes]) -> Iterator[WorkerProcess]:
        """Yield a new worker whose working directory contains `files`."""
        self.require_ready()
        working_directory = Path(tempfile.mkdtemp(dir=self.temporary_directory))
        write_files(working_directory, files)
        if self.limits.uid:
            for path in [working_directory, *working_directory.rglob("*")]:
                shutil.chown(path, self.limits.uid)
        with self.lock:
            pid = self.send_request(start=True)
            connection = self.listener.accept()
        worker = WorkerProcess(
            pid, connection, working_directory, self.limits, lambda: self.send_request(kill=pid)
        )
        try:
            worker.start()
            yield worker
        finally:
            worker.close()
            remove_directory(working_directory)


get_cached_sandbox = functools.lru_cache(maxsize=1)(Sandbox)
STARTUP_LOCK = threading.Lock()


def get_shared_sandbox(
    public_cases_directory: Path, private_directory: Path, limits: Limits
) -> Sandbox:
    """Return a cached sandbox, since warming up takes seconds. A dead server is replaced."""
    arguments = (public_cases_directory, private_directory, limits)
    with STARTUP_LOCK:
        if get_cached_sandbox(*arguments).server.poll() is not None:
            get_cached_sandbox.cache_clear()
        return get_cached_sandbox(*arguments)


def stop_server(
    server: subprocess.Popen[str], listener: Listener, temporary_directory: Path
) -> None:
    with suppress(psutil.Error):
        for process in [*psutil.Process(server.pid).children(), server]:
            with suppress(psutil.Error):
                process.kill()
    server.communicate()
    listener.close()
    remove_directory(temporary_directory)


def remove_directory(directory: Path) -> None:
    with suppress(RecursionError):  # a worker can nest directories to any depth
        shutil.rmtree(directory, ignore_errors=True)
