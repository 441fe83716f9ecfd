"""The fork server: imports and warms up once, then starts and kills workers on request.

Requests and replies are JSON lines on its standard streams. Students' code and the cases go
directly from the grader to a worker, so no later worker inherits them in its memory.
"""

import gc
import json
import multiprocessing
import os
import shutil
import sys
from multiprocessing.connection import Client
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any

from autograder.sandbox import session, worker
lazy from autograder.sandbox.confine import Confinement  # importable only on Linux


def serve_requests(
    address: str,
    public_cases_directory: str,
    private_directory: str,
    confined: bool,
    uid: int | None,
    start_method: str,
) -> None:
    """Reply with the confinement error or "", then with a pid or exit code for each request."""
    reply_stream = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # a library's output must not be parsed as a reply

    def send_reply(value: str | int | None) -> None:
        print(json.dumps(value), file=reply_stream, flush=True)

    if confined:
        try:
            worker.confinement = prepare_confinement(
                Path(public_cases_directory), Path(private_directory), uid
            )
        except Exception as error:
            send_reply(str(error))
            return
    send_reply("")

    context: Any = multiprocessing.get_context(start_method)
    if start_method == "fork":
        session.make_shell()
        gc.freeze()  # garbage collection in a worker would copy every page that it visits
    workers: dict[int, BaseProcess] = {}
    try:
        for line in sys.stdin:  # reaches EOF when the grader exits, even if it is killed
            request = json.loads(line)
            if "kill" in request:
                process = workers.pop(request["kill"])
                process.kill()
                process.join()
                send_reply(process.exitcode)
                process.close()
                continue
            with Client(address) as connection:
                new_process = context.Process(target=worker.main, args=(connection,))
                new_process.start()
            workers[new_process.pid] = new_process
            send_reply(new_process.pid)
    finally:
        for process in workers.values():
            process.kill()
        shutil.rmtree(Path.cwd(), ignore_errors=True)  # the workers' working directories


def prepare_confinement(
    public_cases_directory: Path, private_directory: Path, uid: int | None
) -> Confinement:
    if sys.platform != "linux":
        raise OSError(f"confinement requires Linux, got {sys.platform}")
    return Confinement(public_cases_directory, private_directory, uid)


if __name__ == "__main__":
    serve_requests(**json.loads(sys.argv[1]))
