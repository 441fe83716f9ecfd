"""The monitor, which runs a solver and does all recording, stopping, counting and timing."""

from .running import ConvergenceWarning, get_solver_name, quietly, run
from .trace import Status, Trace

__all__ = ["ConvergenceWarning", "Status", "Trace", "get_solver_name", "quietly", "run"]
