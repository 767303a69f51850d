"""How a loader's processes are started."""

import sys
from typing import Any


def worker_options(count: int) -> dict[str, Any]:
    """For a `DataLoader`. By Python's default, each would import torch and the main script anew."""
    forks = count > 0 and sys.platform == "linux"
    return {"num_workers": count, "multiprocessing_context": "fork" if forks else None}
