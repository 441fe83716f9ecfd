"""Import `labsolvers.check` on first access, because most programs never use it."""

from importlib import import_module
from typing import Any


def __getattr__(name: str) -> Any:
    if name != "check":
        raise AttributeError(f"module {__package__!r} has no attribute {name!r}")
    return import_module(".checking", __package__).check
