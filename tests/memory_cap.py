"""Runs the command line under a cap on memory."""

import os
import resource
import subprocess
import sys


def run_capped(args, megabytes, **options):
    """Run `python -m dopline ARGS` with at most `megabytes` of data. `options` go to `subprocess.run`.

    The cap is on what the process allocates, not on its address space, which libraries fill with mappings.
    """
    limit = megabytes * 2**20
    return subprocess.run(
        [sys.executable, "-m", "dopline", *map(str, args)],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (limit, limit)),
        env={**os.environ, "OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"},  # each thread reserves buffers
        capture_output=True,
        text=True,
        check=False,
        **options,
    )
