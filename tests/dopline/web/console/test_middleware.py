"""Who may reach what. These go through every route, so a new one is checked without being named."""

import json
import re
import time

import pytest
from starlette.testclient import TestClient
from starlette.websockets import WebSocketDisconnect

from dopline.web.app import make_app
from dopline.web.console.app import ROUTERS
from dopline.web.console.formats import STATIC_URL
from dopline.web.console.middleware import local_path
from ivr.admin.setup import open_store
from ivr.config import read_config
from ivr.service.main import Service
from ivr.softphone.messages import PATH, Dialling
from ivr.store import Role, StoreError
from sim.callers.speakers import SYNTHETIC_WORDS
from tests.console import AWKWARD, PASSWORD, Site
from tests.serving import AMI, install
from tests.whole_calls import speakers_in

ROUTES = [
    (method, route.path) for router in ROUTERS for route in router.routes for method in getattr(route, "methods", ())
]
FORMS = [path for method, path in ROUTES if method == "POST" and path != "/login"]
FOR_VIEWERS = {"/logout", "/password", "/calls/export", "/accounts/export"}
OWN_ORIGIN = {"Origin": "http://testserver"}


@pytest.fixture(scope="module")
def site(tmp_path_factory, verifier):
    site = Site.install(tmp_path_factory.mktemp("site"), AMI, speakers_in(SYNTHETIC_WORDS), verifier)
    site.service = Service(read_config(site.config), site.store, 1, "json")
    site.app = make_app(site.service)
    with site.store:
        yield site
    site.service.pool.drain()


def client_of(site, name=None):
    client = TestClient(site.app, follow_redirects=False)
    if name:
        assert client.post("/login", data={"name": name, "password": PASSWORD}).status_code == 303
        client.form = {"csrf_token": re.search(r'name="csrf_token" value="(\w+)"', client.get("/password").text)[1]}
    return client


def bearer(site, name, role):
    return {"Authorization": f"Bearer {site.store.tokens.issue(name, role)}"}


def test_only_health_and_the_login_form_answer_a_stranger(site):
    client = client_of(site)
    others = [
        "/metrics",
        f"{STATIC_URL}/base.css",
        "/docs",
        "/openapi.json",
        "/api/v1/openapi.json",
        "/api/v1/policies",
        "/x",
    ]
    for method, path in [*ROUTES, *(("GET", path) for path in others)]:
        if path != "/login":
            for headers in ({}, {"Authorization": "Bearer wrong", "Cookie": "dopline_login_testserver=wrong"}):
                assert client.request(method, path, headers=headers).status_code == 401, path
    assert (
        client.get("/calls?flagged=on", headers={"Accept": "text/html"}).headers["location"].startswith("/login?next=")
    )
    assert client.get("/health").json() == {}
    assert (ready := client.get("/ready")).json() == {"ready": False}
    assert ready.status_code == 503


def test_at_first_start_nobody_can_log_in_and_the_page_says_what_to_run(tmp_path):
    with open_store(config := read_config(install(tmp_path, [AMI]))) as store:
        client = TestClient(make_app(service := Service(config, store, 1, "json")))
        assert "dopline users add NAME" in client.get("/", headers={"Accept": "text/html"}).text
        assert client.post("/login", data={"name": "admin", "password": ""}).status_code == 401
        service.pool.drain()


def test_a_token_opens_metrics_even_without_the_database_but_never_a_page(site, monkeypatch):
    client, token = client_of(site), bearer(site, "prometheus", Role.VIEWER)
    assert "no worker is running" in client.get("/ready", headers=token).json()["obstacles"]
    assert client.get("/calls", headers=token).status_code == 401
    assert client_of(site, "vic").get("/metrics").status_code == 200

    def fail(secret):
        raise StoreError("gone")

    with monkeypatch.context() as patch:
        patch.setattr(site.store.tokens, "find", fail)
        assert "dopline_workers" in client.get("/metrics", headers=token).text
        assert client.get("/metrics", headers={"Authorization": "Bearer other"}).status_code == 401
    site.store.tokens.revoke("prometheus")
    assert client.get("/metrics", headers=token).status_code == 401


def test_every_form_needs_its_own_login_s_token_and_origin(site):
    ada, other = client_of(site, "ada"), client_of(site, "ada")
    for path in FORMS:
        for form in ({"name": AWKWARD[1]}, other.form, {"csrf_token": "é"}):
            assert ada.post(path, data=form).status_code == 403, path
    for path in [*FORMS, "/login"]:
        for headers in ({"Origin": "http://testserver:81"}, {"Origin": "null"}, {"Sec-Fetch-Site": "same-site"}):
            assert ada.post(path, data=ada.form, headers=headers).status_code == 403, path
    assert ada.post("/logout", data=ada.form, headers=OWN_ORIGIN).status_code == 303


def test_a_viewer_changes_nothing(site):
    vic = client_of(site, "vic")
    for path in set(FORMS) - FOR_VIEWERS:
        assert vic.post(path, data=vic.form).status_code == 403, path
    assert [vic.get(path).status_code for path in ("/access", "/phone", "/calls")] == [403, 403, 200]


def test_a_user_who_is_removed_in_mid_request_changes_nothing(site, monkeypatch):
    site.store.users.add("leaver", Role.ADMINISTRATOR, PASSWORD)
    client = client_of(site, "leaver")
    login = site.store.logins.find(client.cookies["dopline_login_testserver"])
    site.store.users.remove("leaver")
    monkeypatch.setattr(site.store.logins, "find", lambda secret: login)
    answer = client.post("/account/code", data=client.form | {"name": "never made", "hours": 1})
    assert answer.status_code == 403 and "has been removed" in answer.text
    assert site.store.accounts.id_of("never made") is None


def test_a_login_is_private_to_its_browser_and_ends(site):
    client = client_of(site)
    assert client.post("/login", data={"name": "ada", "password": "not the password"}).status_code == 401
    answer = client.post("/login", data={"name": "vic", "password": PASSWORD}, headers={"Origin": "https://testserver"})
    assert {"httponly", "secure", "samesite=lax"} <= set(answer.headers["set-cookie"].lower().split("; "))
    vic = client_of(site, "vic")
    kept, page = dict(vic.cookies), vic.get("/calls")
    assert page.headers["cache-control"] == "no-store"
    assert "frame-ancestors 'none'" in page.headers["content-security-policy"]
    vic.post("/logout", data=vic.form)
    assert TestClient(site.app, cookies=kept).get("/calls").status_code == 401


@pytest.mark.parametrize("url", ["//other/x", "https://other/x", "/\\x", "/\t/other/x", "///x", "x", "http://[/x"])
def test_nobody_is_sent_on_to_another_site(url):
    assert local_path(url) in ("/x", "/")


def test_bad_input_is_refused_and_breaks_nothing(site):
    ada = client_of(site, "ada")
    names = ["name", "id", "label", "percent", "min_digits", "max_digits", "change", "hours", "role", "days", "policy"]
    names += ["after", "account", "result", "standing", "source", "old", "new", "again", "file"]
    for value in ("", "\0", "nan", "-1", "9" * 30, "é" * 200):
        fields = dict.fromkeys(names, value)
        for method, path in set(ROUTES) - {("POST", "/logout")}:
            data = ada.form | fields if method == "POST" else None
            assert ada.request(method, path, params=fields, data=data).status_code < 500, (path, value)
    assert ada.post("/account/code", data=ada.form | {"name": "x" * 70_000}).status_code == 413
    assert ada.post("/login", content=iter([b"name=ada"])).status_code == 411


def test_only_an_administrator_on_this_site_may_ring(site):
    for client, headers in (
        (client_of(site), OWN_ORIGIN),
        (client_of(site, "vic"), OWN_ORIGIN),
        (client_of(site, "ada"), {}),
        (client_of(site, "ada"), {"Origin": "http://testserver:81"}),
        (client_of(site), bearer(site, "an-application", Role.APPLICATION)),
    ):
        with pytest.raises(WebSocketDisconnect), client.websocket_connect(PATH, headers=dict(headers)):
            pass


@pytest.mark.parametrize(
    ("messages", "complaint"),
    [
        (["[]"], "starts with JSON"),
        ([b"\xff"], "starts with JSON"),
        (['{"purpose": "enrol", "vouched": true}'], "account's name"),
        ([Dialling(account="7").as_message(), b"odd"], "neither"),
        ([Dialling(account="7").as_message(), "12"], "neither"),
        ([Dialling(account="7").as_message(), bytes(8_000_000)], "faster than real time"),
    ],
)
def test_a_softphone_is_told_why_it_is_cut_off(site, messages, complaint):
    with client_of(site, "ada").websocket_connect(PATH, headers=dict(OWN_ORIGIN)) as socket:
        for message in messages:
            (socket.send_text if isinstance(message, str) else socket.send_bytes)(message)
        notes = []
        while (received := socket.receive())["type"] != "websocket.close":
            notes.append(json.loads(received.get("text") or "{}"))
    assert [complaint in note["why"] for note in notes if note.get("kind") == "refused"] == [True]
    assert not site.app.state.softphones.live


def test_an_expiry_is_shown_and_an_administrator_can_keep_the_account(site, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(site.store.database, "now", lambda: time.time() - 1090 * 86400)
        site.store.accounts.create("idle")
    site.store.expiry.purge()
    client = client_of(site, "ada")
    assert "due to be erased" in client.get("/account?name=idle").text
    assert "expiring" in client.get("/accounts").text.lower()
    assert client.post("/account/keep", data={**client.form, "name": "idle"}).status_code == 303
    assert "due to be erased" not in client.get("/account?name=idle").text
