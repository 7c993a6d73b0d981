import time

import pytest
from fastapi.testclient import TestClient

from dopline.web.app import make_app
from ivr.admin.setup import open_store, set_up
from ivr.config import read_config
from ivr.service.main import Service
from ivr.store import Role
from sim.rig.served import write_config
from tests.serving import AMI
from verifier.settings import VerifierSettings


class Api:
    def __init__(self, client, store):
        self.client, self.store = client, store
        self.tokens = {role: store.tokens.issue(role, role) for role in Role}
        self.ahead = 0
        store.database.now = lambda: time.time() + self.ahead

    def __call__(self, method, path, json=None, role="administrator", expect=None, **options):
        headers = {"Authorization": f"Bearer {self.tokens[role]}"} if role else {}
        response = self.client.request(method, f"/api/v1{path}", json=json, headers=headers, **options)
        assert response.status_code == expect if expect else response.is_success, response.text
        return response.json() if "json" in response.headers.get("content-type", "") and response.text else response


@pytest.fixture
def api(tmp_path, monkeypatch, verifier):
    monkeypatch.setattr(VerifierSettings, "load", lambda _: verifier)
    set_up(path := write_config(tmp_path / "dopline.toml", [AMI], call={"enrol_takes": 3}))
    config = read_config(path)
    with open_store(config, "server") as store, TestClient(make_app(Service(config, store, 1, "text"))) as client:
        yield Api(client, store)
