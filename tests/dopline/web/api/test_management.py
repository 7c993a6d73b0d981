import asyncio
import re
from urllib.parse import quote

import pytest

from dopline.web.api.middleware import MOST_UPLOADS
from ivr.store import CallRecord

TERMS = {"false_accept_rate": 0.0001, "min_digits": 8, "max_digits": 16, "shadow": False}
ALLOWED = {
    "viewer": {
        *("list_calls", "list_live_calls", "get_call", "list_accounts", "get_account"),
        *("list_policies", "get_policy", "list_policy_changes"),
    },
    "application": {
        *("begin_verification", "finish_verification", "begin_enrolment", "finish_enrolment"),
        *("get_call", "list_policies", "get_policy"),
    },
}


def test_every_operation_needs_a_token_with_its_role(api):
    api("GET", "/openapi.json", role=None, expect=401)
    described = api("GET", "/openapi.json", role="viewer")
    assert described["servers"] == [{"url": "/api/v1"}]
    for role, allowed in ALLOWED.items():
        let_in = set()
        for path, operations in described["paths"].items():
            for method, operation in operations.items():
                assert operation["security"] == [{"token": []}]
                api(method, filled := re.sub(r"{\w+}", "1", path), role=None, expect=401)
                headers = {"Authorization": f"Bearer {api.tokens[role]}"}
                if api.client.request(method, f"/api/v1{filled}", headers=headers).status_code != 403:
                    let_in.add(operation["operationId"])
        assert let_in == allowed
    api.store.tokens.revoke("administrator")
    api("GET", "/policies", expect=401)


def test_an_expiry_is_shown_and_can_be_cancelled(api):
    api.store.accounts.create("1")
    api.ahead = 1100 * 86400
    api.store.expiry.purge()
    assert api("GET", "/accounts/1")["expires_at"]
    assert api("PATCH", "/accounts/1", {"expiring": False})["expires_at"] is None


@pytest.mark.parametrize("name", ["007", "a/b?c#d", "<b>=é'\""])
def test_an_account_from_its_code_to_its_erasure(api, name):
    path = f"/accounts/{quote(name, safe='')}"
    assert api.store.codes.check(name, api("POST", "/codes", {"account": name, "hours": 1})["code"])
    api("PUT", "/policies/transfer", TERMS)
    api("PATCH", path, {"policy": "transfer"})
    assert api("PATCH", path, {"locked": False})["policy"] == "transfer"
    assert api("GET", "/accounts?standing=not-enrolled") == {"items": [api("GET", path)], "next": None}
    api("DELETE", "/policies/transfer", expect=409)
    api("DELETE", path, expect=204)
    assert name in api("GET", path, expect=404)["error"].replace("\\", "")


def test_a_policy_is_applied_and_undone_in_the_tokens_name(api):
    change = api("PUT", "/policies/default", TERMS)
    assert (change["actor"], change["before"]) == ("token administrator", None)
    assert api("GET", "/policies") == [change["after"]] == [{"name": "default", **TERMS}]
    api("POST", f"/policy-changes/{change['id']}/undo")
    api("POST", f"/policy-changes/{change['id']}/undo", expect=409)
    assert api("GET", "/policies/default")["false_accept_rate"] == 0.001
    assert [each["id"] for each in api("GET", "/policy-changes")] == [2, 1]


def test_calls_come_in_pages(api):
    for number in range(3):
        api.store.calls.record(CallRecord(f"c{number}", None, "verify", "no-input", "hung-up"))
    first = api("GET", "/calls?limit=2&result=no-input")
    rest = api("GET", "/calls", params={"after": first["next"]})
    assert ([call["call_id"] for call in first["items"] + rest["items"]], rest["next"]) == (["c2", "c1", "c0"], None)


def test_bad_input_is_named(api):
    for method, path, body, cause in (
        ("POST", "/codes", {"account": 7}, "body.account"),
        ("POST", "/codes", {"account": " 7"}, "printable"),
        ("POST", "/codes", {"account": "7", "hour": 1}, "body.hour"),
        ("PUT", "/policies/a", {**TERMS, "false_accept_rate": 5}, "0.00001 to 0.1"),
        ("PUT", "/policies/A b", TERMS, "policy's name"),
        ("PUT", "/enrolments/x", {"consent": True, "recordings": ["abc"]}, "body.recordings.0"),
        ("GET", "/calls?after=x", None, "earlier page"),
        ("GET", "/accounts/%00", None, "printable"),
    ):
        assert cause in api(method, path, body, expect=422)["error"]
    api("POST", "/codes", {"account": "7" * 70_000}, expect=413)


async def test_uploads_that_are_cut_off_give_their_places_back(api):
    async def cut_off():
        return {"type": "http.disconnect"}

    sent = asyncio.Queue()
    headers = [(b"authorization", f"Bearer {api.tokens['application']}".encode())]
    for _ in range(MOST_UPLOADS + 1):
        request = {"method": "PUT", "path": "/api/v1/verifications/x", "query_string": b"", "headers": headers}
        await api.client.app({"type": "http", **request}, cut_off, sent.put)
        assert (sent.get_nowait()["status"], sent.get_nowait()["type"]) == (400, "http.response.body")


def test_an_upload_past_the_limit_is_told_to_come_again(api, monkeypatch):
    monkeypatch.setattr("dopline.web.api.middleware.MOST_UPLOADS", 0)
    for path in ("/verifications/x", "/enrolments/x"):
        assert "send it again" in api("PUT", path, {}, expect=429)["error"]


def test_a_token_that_is_revoked_in_mid_request_changes_nothing(api, monkeypatch):
    token = api.store.tokens.find(api.tokens["administrator"])
    api.store.tokens.revoke("administrator")
    monkeypatch.setattr(api.store.tokens, "find", lambda secret: token)
    assert "has been removed" in api("POST", "/codes", {"account": "1"}, expect=403)["error"]
    assert api.store.accounts.all() == []


def test_no_answer_may_be_cached_or_taken_for_a_page(api):
    for headers in ({}, {"Authorization": f"Bearer {api.tokens['viewer']}"}):
        sent = api.client.get("/api/v1/accounts", headers=headers).headers
        assert (sent["cache-control"], sent["x-content-type-options"]) == ("no-store", "nosniff")
