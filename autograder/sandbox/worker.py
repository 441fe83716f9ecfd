"""The process that runs a student's code. The grader treats all of its replies as untrusted."""

import json
import multiprocessing.context
import os
import sys
import tempfile
import threading
import traceback
from multiprocessing.connection import Connection
from pathlib import Path
from typing import TYPE_CHECKING

from autograder.sandbox.session import WorkerSession

if TYPE_CHECKING:
    from autograder.sandbox.confine import Confinement

confinement: Confinement | None = None  # set by the fork server before it forks


def main(connection: Connection) -> None:
    """Confine this process, then serve the grader's requests on `connection` until killed."""
    session = WorkerSession()
    working_directory, memory_bytes = json.loads(connection.recv_bytes())
    os.chdir(working_directory)
    sys.path.insert(0, working_directory)
    os.environ["HOME"] = os.environ["TMPDIR"] = tempfile.tempdir = working_directory
    os.environ["MPLCONFIGDIR"] = working_directory
    null_descriptor = os.open(os.devnull, os.O_RDWR)
    for descriptor in (0, 1, 2):
        os.dup2(null_descriptor, descriptor)
    if confinement:
        os.closerange(3, connection.fileno())
        os.closerange(connection.fileno() + 1, 2**16)
        confinement.apply(Path(working_directory), memory_bytes)
        patch_multiprocessing_locks()
        # To suggest a name for a missing module, `traceback` lists every directory on the path.
        sys.path[:] = filter(is_listable, sys.path)
    sys.stdin = Path(os.devnull).open(encoding="utf-8")  # noqa: SIM115

    connection.send_bytes(b"{}")
    while True:
        method, *arguments = json.loads(connection.recv_bytes())
        try:
            reply = {"value": getattr(session, method)(*arguments)}
        except BaseException as error:  # exit() raises SystemExit
            reply = {"error": format_error(error)}
        connection.send_bytes(json.dumps(reply).encode())


def is_listable(directory: str) -> bool:
    try:
        os.scandir(directory).close()
    except OSError:
        return False
    return True


def patch_multiprocessing_locks() -> None:
    """Replace multiprocessing's locks, which need /dev/shm, so that `ThreadPool` works."""
    for name in ("Lock", "RLock", "Semaphore", "BoundedSemaphore", "Condition", "Event"):
        setattr(multiprocessing.context.BaseContext, name, staticmethod(getattr(threading, name)))


def format_error(error: BaseException) -> str:
    """Return the last part of the traceback of `error`, without the module of its type."""
    text = "".join(traceback.format_exception_only(error)).strip()
    return text.removeprefix(f"{type(error).__module__}.")[:1000]
