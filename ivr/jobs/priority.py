"""The priority of threads whose work can wait for that of calls."""

import os
import sys


def give_way() -> None:
    """Lowers this thread's priority."""
    if sys.platform == "linux":  # elsewhere it would apply to the whole process
        os.nice(8)
