import base64
import io
import json
import random
import zipfile

import numpy as np
import pytest
import soundfile
import soxr

from ivr.store import Policy
from sim.callers.speakers import Repertoire
from tests.recorders import recorded
from tests.whole_calls import speakers_in
from verifier.decision import OperatingPoint


def encoded(samples, rate=16000, format="WAV"):
    soundfile.write(buffer := io.BytesIO(), soxr.resample(samples, 8000, rate), rate, format=format)
    return buffer.getvalue()


class Person:
    def __init__(self, api, speaker):
        self.api, self.speaker = api, speaker
        self.fresh = Repertoire(speaker.test, np.random.default_rng(0))

    def say(self, digits, words=None):
        return np.pad((words or self.fresh).say(digits), 2400)

    def recordings(self, challenge):
        words = Repertoire(self.speaker.enrol, np.random.default_rng(0))
        return [base64.b64encode(encoded(self.say(prompt, words))).decode() for prompt in challenge["prompts"]]

    def enrol(self, account, role="administrator", consent=True, **authority):
        challenge = self.api("POST", "/enrolments", {"account": account, **(authority or {"vouched": True})}, role)
        recordings = self.recordings(challenge)
        return self.api("PUT", f"/enrolments/{challenge['id']}", {"consent": consent, "recordings": recordings}, role)

    def verify(self, account="007", words=None, **asked):
        challenge = self.api("POST", "/verifications", {"account": account, **asked}, "application")
        audio = encoded(self.say(challenge["digits"], words), format="FLAC")
        return self.api("PUT", f"/verifications/{challenge['id']}", role="application", content=audio)


@pytest.fixture
def people(api, corpus, monkeypatch):
    monkeypatch.setattr("ivr.recordings.challenges._RANDOM", random.Random(0))
    speakers = speakers_in(corpus / "dev" / "words.csv")
    return Person(api, speakers[-1]), Person(api, speakers[0])


@pytest.fixture
def holder(api, people):
    code = api("POST", "/codes", {"account": "007"})["code"]
    assert people[0].enrol("007", "application", code=code)["result"] == "enrolled"
    assert api("POST", "/enrolments", {"account": "007", "code": code}, expect=403)["reason"] == "bad-code"
    return people[0]


def test_the_holder_is_verified_and_no_impostor_replay_or_watched_voice(api, holder, people):
    genuine, impostor = holder.verify(), people[1].verify(digits=12)
    assert (genuine["verified"], impostor["verified"], impostor["reason"]) == (True, False, "voice-differs")
    assert api("GET", f"/calls/{genuine['call_id']}", role="application") == genuine
    assert "thirty days" in api.store.voices.consent("007").wording
    assert holder.verify(words=Repertoire(holder.speaker.enrol, np.random.default_rng(0)))["reason"] == "replayed"
    assert people[1].enrol("007")["reason"] == "needs-review"
    assert api("PUT", f"/calls/{impostor['call_id']}/label", {"label": "fraud"}) == {"watched": True}
    assert people[1].verify(digits=12)["flag"] == "watchlisted"
    assert "token application" in {entry.actor for entry in api.store.audit.entries()}


def test_a_challenge_works_once_in_time_for_its_own_digits_and_voice(api, holder):
    def answer(challenge, digits=None, **options):
        audio = encoded(holder.say(digits or challenge["digits"]))
        return api("PUT", f"/verifications/{challenge['id']}", content=audio, **options)

    wrong, late = (api("POST", "/verifications", {"account": "007"}) for _ in range(2))
    assert answer(wrong, late["digits"])["reason"] == "wrong-digits"
    answer(wrong, expect=404)
    exported = zipfile.ZipFile(io.BytesIO(api("GET", "/exports/007").content))
    assert [each["call_id"] for each in json.loads(exported.read("account.json"))["open_challenges"]] == [
        late["call_id"]
    ]
    api.ahead = 121
    answer(late, expect=404)
    stale = api("POST", "/verifications", {"account": "007"})
    assert holder.enrol("007")["result"] == "enrolled"
    assert answer(stale)["reason"] == "not-enrolled"


def test_asking_for_digits_counts_towards_the_lock(api, holder):
    api("POST", "/verifications", {"account": "007", "policy": "none"}, expect=404)
    api("POST", "/verifications", {"account": "007", "digits": 5}, expect=422)
    for _ in range(5):
        api("POST", "/verifications", {"account": "007"})
    assert api("POST", "/verifications", {"account": "007"}, expect=423)["result"] == "locked"
    assert api("PATCH", "/accounts/007", {"locked": False})["standing"] == "open"
    api.store.policies.apply(Policy("pilot", OperatingPoint(0.001, 7, 7), shadow=True))
    call = holder.verify(policy="pilot")
    assert (call["verified"], call["result"], call["reason"]) == (False, "shadow", "voice-matched")
    assert len(call["turns"][0]["prompt"]) == 7


def test_a_bad_upload_is_named_and_leaves_the_challenge_usable(api, holder):
    challenge = api("POST", "/verifications", {"account": "007"})
    path, speech = f"/verifications/{challenge['id']}", holder.say(challenge["digits"])
    for audio, cause in (
        (b"", "is empty"),
        (b"RIFF" + bytes(99), "damaged"),
        (encoded(speech)[:40_000], "cut short"),
        (encoded(np.stack([speech, speech[::-1]], axis=1)), "channels differ"),
        (encoded(np.zeros(61 * 8000), 8000, "FLAC"), "limit of 60 s"),
    ):
        error = api("PUT", path, content=audio, expect=422)["error"]
        assert cause in error and "not used up the challenge" in error
    assert api("GET", "/accounts/007")["failures"] == 1  # the challenge's own, which no rubbish takes back
    api("PUT", path, content=bytes((16 << 20) + 1), expect=413)
    api("PUT", path, content=iter([bytes(1 << 20)] * 17), expect=413)
    assert api("PUT", path, content=encoded(speech, 44100))["verified"]
    assert api("GET", "/accounts/007")["failures"] == 0


def test_what_browsers_phones_and_call_recorders_make_is_verified(api, holder):
    for query, encode in (
        ("", lambda speech: recorded(speech, "browser.webm")),
        ("", lambda speech: recorded(speech, "phone.m4a")),
        ("?channel=2", lambda speech: encoded(np.stack([speech[::-1], speech], axis=1))),
    ):
        challenge = api("POST", "/verifications", {"account": "007"})
        audio = encode(holder.say(challenge["digits"]))
        assert api("PUT", f"/verifications/{challenge['id']}{query}", content=audio)["verified"]


def test_an_enrolment_by_two_people_in_turn_waits_for_an_operator(api, people):
    challenge = api("POST", "/enrolments", {"account": "1", "vouched": True})
    said = [people[number % 2].say(prompt) for number, prompt in enumerate(challenge["prompts"])]
    upload = {"consent": True, "recordings": [base64.b64encode(encoded(each)).decode() for each in said]}
    assert api("PUT", f"/enrolments/{challenge['id']}", upload)["reason"] == "needs-review"
    assert api("GET", "/accounts/1")["standing"] == "not-enrolled"


def test_nothing_is_enrolled_without_authority_consent_and_the_prompted_digits(api, people):
    api("POST", "/enrolments", {"account": "1"}, expect=422)
    api("POST", "/enrolments", {"account": "1", "vouched": True}, "application", expect=403)
    assert people[0].enrol("1", consent=False)["result"] == "declined"
    challenge = api("POST", "/enrolments", {"account": "1", "vouched": True})
    recordings = [base64.b64encode(encoded(people[0].say("1111"))).decode()] * len(challenge["prompts"])
    call = api("PUT", f"/enrolments/{challenge['id']}", {"consent": True, "recordings": recordings})
    assert (call["reason"], api("GET", "/accounts/1")["standing"]) == ("poor-speech", "not-enrolled")
    api("POST", "/verifications", {"account": "1"}, expect=409)
    api("POST", "/verifications", {"account": "2"}, expect=404)


def test_a_challenge_enrols_nobody_once_the_token_that_vouched_is_revoked(api, people):
    challenge = api("POST", "/enrolments", {"account": "1", "vouched": True})
    api.store.tokens.revoke("administrator")
    upload = {"consent": True, "recordings": people[0].recordings(challenge)}
    call = api("PUT", f"/enrolments/{challenge['id']}", upload, "application")
    assert (call["result"], call["reason"]) == ("rejected", "rights-lost")
    assert api("GET", "/accounts/1", role="viewer")["standing"] == "not-enrolled"
    assert api.store.held.all() == []


def test_the_wrong_number_of_recordings_leaves_the_challenge_usable(api, people):
    challenge = api("POST", "/enrolments", {"account": "1", "vouched": True})
    path, recordings = f"/enrolments/{challenge['id']}", people[0].recordings(challenge)
    for wrong in (recordings[1:], recordings * 2):
        refusal = api("PUT", path, {"consent": True, "recordings": wrong}, expect=422)
        assert f"{len(recordings)} prompts need as many recordings, not {len(wrong)}" in refusal["error"]
    assert api("PUT", path, {"consent": True, "recordings": recordings})["result"] == "enrolled"
