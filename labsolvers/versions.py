"""The versions that decide whether the same code gives the same result on two machines."""

import platform

import numba
import numpy as np

__version__ = "0.2.0.dev0"


def format_versions() -> str:
    """Return the versions of this library, Python, NumPy and numba, in one line."""
    return (
        f"labsolvers {__version__}, Python {platform.python_version()}, "
        f"NumPy {np.__version__}, numba {numba.__version__}"
    )
