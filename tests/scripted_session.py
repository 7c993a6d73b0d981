"""Drives a session by hand, with its jobs' results taken from a script."""

from functools import cache

import numpy as np

from ivr.actions import Finish, Play, Question, RunJob
from ivr.attempt import Attempt, Screening, Verdict
from ivr.events import Audio, JobDone, JobFailed, Key, Tick
from ivr.playout import FRAME, FRAME_BYTES, SILENCE
from ivr.results import CallRequest, Reason, Result
from ivr.session import Session
from ivr.settings import CallSettings
from ivr.store import Policy, Standing, Voice
from prompts.catalogue import PromptSet
from verifier.answer import Answer, Check, Quality, Word
from verifier.decision import Decision
from verifier.derived import Evidence, Voiceprint

GOOD = Quality(level=-20, signal_to_noise=30, clipped=0)
VOICE = Voice("42", "enrolment", Voiceprint("model", {}))
prompts = cache(PromptSet.load)


def answer(heard, check=Check.MATCH, quality=GOOD):
    words = tuple(Word(digit, 0.2 + n / 2, 0.7 + n / 2) for n, digit in enumerate(heard))
    return Answer(check, words, quality, np.zeros(4000 * len(heard) + 3200, np.float32), np.zeros(0, np.int32))


def wrong_answer(job):
    return answer("".join(str((int(digit) + 1) % 10) for digit in job.prompt), Check.WRONG)


def begun(standing, voice=VOICE, shadow=False):
    return lambda job: Attempt(standing, Policy("default", job.configured, shadow), voice)


def verdict(decision, score=1.0, confident=False):
    return Verdict(decision, score, (), confident, Evidence("model", {}))


class ScriptedCall:
    """Keyword arguments name jobs, and give each one's result, an exception, or a function of the job."""

    def __init__(self, request=None, settings=None, rng=None, **script):
        self.script = {
            "Admit": 0,
            "BeginAttempt": begun(Standing.OPEN),
            "Hear": lambda job: answer(job.prompt),
            "Score": verdict(Decision.ACCEPT),
            "Screen": Screening(Evidence("model", {})),
            "Succeed": True,
            "CheckCode": lambda job: job.code == "01234567",
            "SaveEnrolment": (Result.ENROLLED, Reason.VOICEPRINT_SAVED),
            "RecordCall": None,
            "Adapt": None,
            **script,
        }
        self.session = Session(request or CallRequest("id", account="42"), settings or CallSettings(), prompts(), rng)
        self.plays = []
        self.now = 0.0
        self.actions = []
        self.outcome = None
        self._act(self.session.start(self.now))

    def send(self, event):
        self._act(self.session.handle(event, self.now))

    def wait(self, seconds, step=0.1):
        for _ in range(round(seconds / step)):
            self.now += step
            self.send(Tick())

    def press(self, keys):
        for key in keys:
            self.send(Key(key))

    def speak(self):
        word = prompts().recordings["1"]
        for frame in [SILENCE * 10, *(word[at : at + FRAME_BYTES] for at in range(0, len(word), FRAME_BYTES))]:
            self.now += FRAME
            self.send(Audio(frame))

    def wait_for_digits(self, count=1):
        while len(self.asked()) < count and self.outcome is None:
            self.wait(0.1)

    def answer_every_prompt(self):
        answered = max(0, len(self.asked()) - 1)
        while self.outcome is None:
            if len(self.asked()) > answered:
                answered = len(self.asked())
                self.speak()
            self.wait(0.1)
        return self.ending()

    def ending(self):
        while self.outcome is None:
            self.wait(0.1)
        return self.outcome.result, self.outcome.reason

    def asked(self):
        return [play.digits for play in self.of(Play) if play.asks is Question.DIGITS]

    def said(self, name):
        return sum(prompts().texts[name] in play.text for play in self.of(Play))

    def of(self, kind):
        return [action for action in self.actions if isinstance(action, kind)]

    def jobs(self, kind):
        return [action.job for action in self.of(RunJob) if isinstance(action.job, kind)]

    def _act(self, actions):
        self.actions += actions
        for action in actions:
            if isinstance(action, Finish):
                self.outcome = action.outcome
            elif isinstance(action, Play):
                self.plays.append((self.now, action))
            elif isinstance(action, RunJob):
                result = self.script[type(action.job).__name__]
                result = result(action.job) if callable(result) else result
                if result is not NotImplemented:  # which stands for a job that is still running
                    self.send(JobFailed(result) if isinstance(result, Exception) else JobDone(result))
