"""Each process of `dopline serve` imports only what it runs."""

import subprocess
import sys

import pytest

from tests.serving import AMI, install

SCORING = {"numba", "scipy", "onnxruntime"}
SERVING = """
import sys, threading
from pathlib import Path
from starlette.testclient import TestClient
from dopline.web.app import make_app
from ivr.admin.setup import open_store
from ivr.config import read_config
from ivr.service.main import Service

class SlowImport:
    "Holds up the first import of Numba until it is opened."
    reached, opened = threading.Event(), threading.Event()

    def find_spec(self, name, *_):
        if name == "numba":
            self.reached.set()
            assert self.opened.wait(60)

store = open_store(config := read_config(Path(sys.argv[1])))
token = {"Authorization": "Bearer " + store.tokens.issue("one", "administrator")}
with TestClient(make_app(Service(config, store, 1, "json")), headers=token) as client:
    for path in ("/health", "/metrics", "/login", "/api/v1/accounts", "/api/v1/calls", "/api/v1/policies"):
        assert client.get(path).status_code == 200, path
    print(*sys.modules)
    sys.meta_path.insert(0, SlowImport())
    upload = threading.Thread(target=client.put, args=["/api/v1/verifications/none"], kwargs={"content": b"RIFF"})
    upload.start()
    assert SlowImport.reached.wait(60)
    assert "ready" in client.get("/ready").json() and upload.is_alive()
    SlowImport.opened.set()
    upload.join()
    print(*sys.modules)
"""


def printed_modules(script, *arguments):
    lines = subprocess.check_output([sys.executable, "-c", script, *arguments], text=True).splitlines()
    return [set(line.split()) for line in lines]


@pytest.mark.parametrize(
    ("process", "unwanted"),
    [("worker", {*SCORING, "av", "sqlalchemy", "starlette"}), ("job_process", {"starlette", "fastapi", "matplotlib"})],
)
def test_a_child_process_imports_nothing_that_only_another_needs(process, unwanted):
    [modules] = printed_modules(f"import sys, ivr.service.{process}; print(*sys.modules)")
    assert not modules & unwanted


def test_the_main_process_imports_the_verifier_for_the_first_upload_and_answers_meanwhile(tmp_path):
    """PyAV is there from the start, since this process decodes the prompts for its workers."""
    before, after = printed_modules(SERVING, install(tmp_path, [AMI]))
    assert not before & {*SCORING, "matplotlib"}
    assert after >= SCORING
