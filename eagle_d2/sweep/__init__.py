"""Tables of runs: configs × overrides × seeds, from one small file."""

from .plan import Row, Run, Sweep, read_sweep
from .runner import run_sweep

__all__ = ["Row", "Run", "Sweep", "read_sweep", "run_sweep"]
