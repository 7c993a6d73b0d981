"""What several parts of the API send and take."""

from datetime import datetime
from typing import Annotated, Any, Self

from fastapi import Query
from pydantic import BaseModel, ConfigDict, Field

from ivr.admin.export import describe_call
from ivr.results import Purpose, Reason, Result, explain
from ivr.store import CallRecord

After = Annotated[str, Query(description="The `next` of the page before.")]
Limit = Annotated[int, Query(ge=1, le=1000)]


class Input(BaseModel):
    """A misspelt name is an error, and so is a number for text: account 007 is not 7."""

    model_config = ConfigDict(extra="forbid", strict=True)


class Failure(BaseModel):
    error: str
    call_id: str | None = Field(None, description="With `result` and `reason`, if a challenge was refused.")
    result: Result | None = None
    reason: Reason | None = None


class Call(BaseModel):
    call_id: str
    verified: bool = Field(description="True only if the speaker is the account's holder.")
    account: str | None
    purpose: Purpose
    result: Result
    reason: Reason
    explanation: str
    ended_at: datetime
    score: float | None
    threshold: float | None
    policy: str | None
    flag: str | None = Field(description="`replayed` or `watchlisted`.")
    label: str | None = Field(description="An operator's mark: `genuine` or `fraud`.")

    @classmethod
    def of(cls, call: CallRecord) -> Self:
        return cls(verified=call.result == Result.VERIFIED, explanation=explain(call.reason), **describe_call(call))


class CallWithTurns(Call):
    turns: list[dict[str, Any]] = Field(description="Each prompt, what was heard, its quality and its scores.")
