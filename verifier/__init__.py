"""Audio in, scores out. Knows nothing of calls, accounts, sockets or databases."""

import os

# Both libraries report to their makers unless they are told otherwise before they are imported.
os.environ.update(ORT_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_TELEMETRY="1")
