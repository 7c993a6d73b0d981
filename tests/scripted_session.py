"""Drives a session by hand, with its jobs' results taken from a script."""

from functools import cache
from types import SimpleNamespace

from ivr.audio import FRAME, FRAME_BYTES, SILENCE
from ivr.audio.prompts import PromptSet
from ivr.jobs.verification import decide
from ivr.policy import Policy
from ivr.results import CallRequest, Outcome, Reason, Result, Standing
from ivr.session import Session
from ivr.session.actions import Finish, Play, Question, RunJob
from ivr.session.events import Audio, JobDone, JobFailed, KeyPress, Tick
from ivr.session.jobs import Attempt, Hear, Look, Recognition
from ivr.settings import CallSettings
from verifier.audio import Quality
from verifier.decision import Decision, OperatingPoint
from verifier.types import Check

GOOD = Quality(level=-20, signal_to_noise=30, clipped=0)
prompts = cache(PromptSet.load)


def answer(heard, check=Check.MATCH, quality=GOOD):
    return check, heard, quality


def wrong_answer(job):
    return answer("".join(str((int(digit) + 1) % 10) for digit in job.prompt), Check.WRONG)


def begun(standing, scored_as="42", shadow=False):
    return lambda job: Attempt(standing, Policy("default", OperatingPoint(), shadow), job.digits, scored_as, "voice")


def look(decision, score=1.0):
    return Look(decision, score, ())


class ScriptedCall:
    """Keyword arguments name jobs, and give each one's result, an exception, or a function of the job.

    `Hear` gives an `answer`, to which `Score` adds a `look`. `Conclude` follows the real rule, with `flag`.
    """

    def __init__(self, request=None, settings=None, rng=None, flag=None, **script):
        self.script = {
            "Admit": 0,
            "BeginAttempt": begun(Standing.OPEN),
            "Hear": lambda job: answer(job.prompt),
            "Score": look(Decision.ACCEPT),
            "FindAccount": None,
            "CheckCode": lambda job: job.code == "01234567",
            "SaveEnrolment": (Result.ENROLLED, Reason.VOICEPRINT_SAVED),
            "Conclude": self.conclude,
            "WindUp": None,
            **script,
        }
        self.flag = flag
        self.recognitions = {}
        self.settings = settings or CallSettings()
        self.session = Session(request or CallRequest("id", account="42"), self.settings, prompts(), rng)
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
            self.send(KeyPress(key))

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

    def conclude(self, job):
        looks = [self.recognitions[turn.number].look for turn in job.turns if turn.number is not None]
        last = next(filter(None, reversed(looks)), None)
        scoring, refuses = last and SimpleNamespace(look=last), self.settings.refuse_replays
        ending = decide(job.attempt, job.ending, scoring, self.flag, refuses) if job.attempt else job.ending
        return Outcome(*ending, job.call_id, job.request.account, job.digits, last and last.score)

    def _scripted(self, name, job):
        return self.script[name](job) if callable(self.script[name]) else self.script[name]

    def _recognise(self, job, check, heard, quality):
        matched = check is Check.MATCH and heard == job.prompt
        scored = self._scripted("Score", job) if matched and job.attempt and job.attempt.scored_as else None
        self.recognitions[job.number] = Recognition(job.number, check, heard, quality, matched, scored)
        return self.recognitions[job.number]

    def _act(self, actions):
        self.actions += actions
        for action in actions:
            if isinstance(action, Finish):
                self.outcome = action.outcome
            elif isinstance(action, Play):
                self.plays.append((self.now, action))
            elif isinstance(action, RunJob):
                result = self._scripted(type(action.job).__name__, action.job)
                if isinstance(action.job, Hear) and isinstance(result, tuple):
                    result = self._recognise(action.job, *result)
                if result is not NotImplemented:  # which stands for a job that is still running
                    self.send(JobFailed(result) if isinstance(result, Exception) else JobDone(result))
