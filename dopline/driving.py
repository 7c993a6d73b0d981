"""What a program needs to conduct calls on a line of its own. sim/transports/memory.py is a whole example.

A `Session` does no I/O: give it events, and carry out the actions that it returns. A `JobRunner` does the work of each
`RunJob`, and a `Playout` turns the actions into frames of audio.
"""
# ruff: noqa: E402, F401

from dopline.packages import require_own

require_own("ivr")

from ivr.audio import FRAME, FRAME_BYTES
from ivr.audio.prompts import PromptSet
from ivr.jobs.runner import JobRunner
from ivr.results import CallRequest, Outcome, Purpose, Reason, Result
from ivr.session import Session
from ivr.session.actions import (
    Action,
    Decided,
    Finish,
    Heard,
    Play,
    Playout,
    Question,
    RunJob,
    Scored,
    SpeechEnded,
    StopPlaying,
)
from ivr.session.events import Audio, Event, HungUp, JobDone, JobFailed, KeyPress, Tick
from ivr.settings import CallSettings
