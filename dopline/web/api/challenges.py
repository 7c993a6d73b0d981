"""Verifying and enrolling from uploads."""

import asyncio
from collections.abc import Callable
from datetime import datetime
from typing import Annotated, Any

from anyio import CapacityLimiter, to_thread
from fastapi import APIRouter, Query, Request
from pydantic import Base64Bytes, BaseModel, Field

from dopline.web.api.middleware import ApplicationsStore, CurrentService, require_role
from dopline.web.api.models import CallWithTurns, Failure, Input
from ivr.session.enrolment import CONSENT
from ivr.store import Store
from verifier.audio import LONGEST_RECORDING, SAMPLE_RATE, Samples
from verifier.audio.files import decode_audio
from verifier.errors import InputError

router = APIRouter(tags=["voices"])
_AUDIO = {"required": True, "content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}}
_REFUSED: dict[str, Any] = {"model": Failure, "description": "No challenge is given; the refusal is a call on record."}
CallerId = Annotated[str, Field(max_length=80, description="A number or address. One that keeps failing is slowed.")]
Channel = Annotated[int | None, Query(description="The speaker's side, if the channels differ. 1 is the left.")]


class VerificationRequest(Input):
    account: str
    policy: str = ""
    digits: int | None = Field(None, description="From the policy's `min_digits`, the default, to its `max_digits`.")
    caller_id: CallerId = ""


class EnrolmentRequest(Input):
    account: str
    code: str | None = Field(None, max_length=64, description="The account's one-time code.")
    vouched: bool = Field(False, description="In place of a code, from an administrator: the speaker was checked.")
    caller_id: CallerId = ""


class Challenge(BaseModel):
    id: str = Field(description="It works once.")
    call_id: str
    expires_at: datetime


class VerificationChallenge(Challenge):
    digits: str = Field(description="For the speaker to say, and no others.")


class EnrolmentChallenge(Challenge):
    prompts: list[str] = Field(description="Groups of digits, each for a recording of its own.")
    consent: str = Field(description="The wording that the speaker must agree to.")


class EnrolmentUpload(Input):
    consent: bool = Field(description="Whether the speaker agreed.")
    recordings: list[Annotated[Base64Bytes, Field(strict=False)]] = Field(
        [], max_length=100, description="An audio file in base64 for each prompt, in order."
    )


@router.post("/verifications", status_code=201, responses={423: _REFUSED})
async def begin_verification(
    asked: VerificationRequest, store: ApplicationsStore, service: CurrentService
) -> VerificationChallenge:
    """Draws the digits. The attempt counts as a failure from now until it succeeds."""
    await _hold(store, asked.caller_id)
    given = await to_thread.run_sync(
        lambda: service.challenger(store).to_verify(asked.account, asked.policy, asked.digits, asked.caller_id)
    )
    return VerificationChallenge(**vars(given), digits=given.prompts[0])


@router.put("/verifications/{challenge}", openapi_extra={"requestBody": _AUDIO})
async def finish_verification(
    challenge: str, request: Request, store: ApplicationsStore, service: CurrentService, channel: Channel = None
) -> CallWithTurns:
    """The body is one WAV, FLAC, MP3, Ogg, WebM, MP4 or AMR file, of up to 60 s and 16 MiB.

    Test `verified`, not the status. A file that is refused leaves the challenge open.
    """
    audio = await request.body()
    limiter = request.app.state.verifying
    return await _result(store, limiter, lambda: service.challenger(store).verify(challenge, _decode(audio, channel)))


@router.post("/enrolments", status_code=201, responses={403: _REFUSED})
async def begin_enrolment(
    asked: EnrolmentRequest, request: Request, store: ApplicationsStore, service: CurrentService
) -> EnrolmentChallenge:
    if asked.vouched == (asked.code is not None):
        raise InputError("give either a code, or vouched: true")
    if asked.vouched:
        require_role(request)
    else:
        await _hold(store, asked.caller_id)
    wording = service.prompts.text(CONSENT[:1])
    given = await to_thread.run_sync(
        lambda: service.challenger(store).to_enrol(asked.account, asked.code, wording, asked.caller_id)
    )
    return EnrolmentChallenge(**vars(given), consent=wording)


@router.put("/enrolments/{challenge}")
async def finish_enrolment(
    challenge: str,
    upload: EnrolmentUpload,
    request: Request,
    store: ApplicationsStore,
    service: CurrentService,
    channel: Channel = None,
) -> CallWithTurns:
    """Up to 60 s a recording, and 600 s and 16 MiB in all. The voice is saved only if `result` is `enrolled`."""

    def enrol() -> str:
        challenger = service.challenger(store)
        recordings: list[Samples] = []
        for number, audio in enumerate(upload.recordings, 1):
            recordings.append(_decode(audio, channel, f"recording {number}"))
            if sum(map(len, recordings)) > LONGEST_RECORDING * SAMPLE_RATE:
                raise InputError(f"the recordings are longer than the limit of {LONGEST_RECORDING:.0f} s in all")
        return challenger.enrol(challenge, recordings, upload.consent)

    return await _result(store, request.app.state.enrolling, enrol)


def _decode(audio: bytes, channel: int | None, name: str = "the recording") -> Samples:
    """Called before the challenge is spent, so a file that is refused costs its speaker nothing.

    The attempt is not given back instead, or sending rubbish would be a free way to draw other digits.
    """
    from ivr.recordings.direct import LONGEST_ATTEMPT  # which `Service.challenger` has imported by now

    try:
        return decode_audio(audio, name, channel, LONGEST_ATTEMPT)
    except InputError as error:
        raise InputError(f"{error}. This has not used up the challenge: answer it again before it expires") from error


async def _hold(store: Store, caller_id: str) -> None:
    """Waits as long as a call from that caller id would be held."""
    await asyncio.sleep(await to_thread.run_sync(store.guesses.wait, caller_id))


async def _result(store: Store, limiter: CapacityLimiter, work: Callable[[], str]) -> CallWithTurns:
    """Does `work` on a thread, and describes the call whose id it returns."""
    return await to_thread.run_sync(lambda: CallWithTurns.of(store.calls.get(work())), limiter=limiter)
