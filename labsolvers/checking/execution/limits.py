"""Limit the execution of a student's code, by CPU time or by the number of lines executed."""

import ctypes
import sys
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from types import FrameType
from typing import Any

import numpy as np
from numba.core.compiler_lock import global_compiler_lock

MAX_VALUE_SIZE = 4000  # elements of a container, or bits of an int
POLL_INTERVAL_SECONDS = 0.02


class CallTimeout(BaseException):
    """Raised at a timeout. As a BaseException, it passes a student's `except Exception`."""


class LineLimitExceeded(BaseException):
    """Raised by `LineCounter`. A BaseException, like `CallTimeout`."""


@dataclass(eq=False)
class _TimedCall:
    """A running call that has a timeout."""

    thread_id: int
    timeout_seconds: float
    last_poll_time: float  # in CPU time
    elapsed_seconds: float = 0.0
    has_timed_out: bool = False


class _Watchdog:
    """One thread for all timeouts, since starting a thread takes longer than most calls."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.timed_calls: set[_TimedCall] = set()
        self.thread: threading.Thread | None = None

    def add_call(self, call: _TimedCall) -> None:
        with self.lock:
            self.timed_calls.add(call)
            if not (self.thread and self.thread.is_alive()):  # threads do not survive a fork
                self.thread = threading.Thread(target=self.poll_calls, daemon=True)
                self.thread.start()

    def poll_calls(self) -> None:
        """Raise CallTimeout in each thread whose call has timed out, until no call is left."""
        while True:
            time.sleep(POLL_INTERVAL_SECONDS)
            now = time.process_time()
            # `now` is read before waiting for numba's lock, so compilation is not counted.
            with global_compiler_lock, self.lock:
                if not self.timed_calls:
                    self.thread = None
                    return
                for call in self.timed_calls:
                    # The minimum makes a sleeping call time out too.
                    cpu_seconds = now - call.last_poll_time
                    call.elapsed_seconds += max(cpu_seconds, POLL_INTERVAL_SECONDS / 10)
                    call.last_poll_time = time.process_time()
                    if call.elapsed_seconds > call.timeout_seconds:
                        call.elapsed_seconds, call.has_timed_out = 0.0, True
                        ctypes.pythonapi.PyThreadState_SetAsyncExc(
                            ctypes.c_ulong(call.thread_id), ctypes.py_object(CallTimeout)
                        )


_WATCHDOG = _Watchdog()


def call_with_timeout[T](timeout_seconds: float, function: Callable[[], T]) -> T:
    """Return `function()`, or raise CallTimeout after `timeout_seconds` of CPU time.

    Compilation is not counted, and compiled code cannot be interrupted. A watchdog thread is used
    because a signal would not work on Windows or off the main thread.
    """
    call = _TimedCall(threading.get_ident(), timeout_seconds, time.process_time())
    try:
        _WATCHDOG.add_call(call)
        return function()
    finally:
        with _WATCHDOG.lock:  # must come first: CallTimeout could be raised in any earlier call
            _WATCHDOG.timed_calls.discard(call)
        # CallTimeout becomes a SystemError when it propagates through a numba call.
        if call.has_timed_out:
            raise CallTimeout from sys.exception()


def _is_oversized(value: Any) -> bool:
    """Return whether `value` exceeds MAX_VALUE_SIZE. A mutated loop could exhaust the memory."""
    if type(value) is int:
        return value.bit_length() > MAX_VALUE_SIZE
    if type(value) is np.ndarray:
        return value.size > MAX_VALUE_SIZE
    return type(value) in (list, tuple, str) and len(value) > MAX_VALUE_SIZE


class LineCounter:
    """Counts the lines executed with `scope` as globals: a machine-independent measure of time."""

    def __init__(self, scope: dict[str, Any], max_lines: int) -> None:
        self.scope, self.max_lines = scope, max_lines
        self.line_count = self._last_line_number = 0
        self.variables: dict[str, dict[str, Any]] = {}  # each function's locals at its last exit

    def run_traced(self, function: Callable[[], None]) -> None:
        """Call `function`. Raise LineLimitExceeded after `max_lines`, or at an oversized local."""
        previous = sys.gettrace()
        sys.settrace(self._trace_call)
        try:
            function()
        finally:
            sys.settrace(previous)

    def _trace_call(self, frame: FrameType, event: str, value: Any) -> Any:
        return self._trace_line if frame.f_globals is self.scope else None

    def _trace_line(self, frame: FrameType, event: str, value: Any) -> Any:
        if event == "line":
            self.line_count += 1
            has_looped = frame.f_lineno <= self._last_line_number
            self._last_line_number = frame.f_lineno
            if self.line_count > self.max_lines or (
                has_looped and any(map(_is_oversized, frame.f_locals.values()))
            ):
                raise LineLimitExceeded
        elif event == "return":
            self.variables[frame.f_code.co_name] = dict(frame.f_locals)
        return self._trace_line
