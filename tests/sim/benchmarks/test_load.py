import json

import pytest

from dopline.cli import main
from ivr.audio import FRAME_BYTES, SILENCE
from ivr.audio.prompts import PromptSet
from ivr.session.actions import Question
from sim.callers.speakers import SYNTHETIC_WORDS
from sim.transports.audiosocket import PromptDetector


@pytest.mark.parametrize(
    ("names", "question"),
    [
        *(([digit], (Question.DIGITS, digit)) for digit in "0123456789"),
        (list("90417"), (Question.DIGITS, "90417")),
        (["bad-code", "ask-code"], (Question.CODE, "")),
        (["verify"], None),
    ],
)
def test_an_detector_knows_each_question(names, question):
    prompts, heard = PromptSet.load(), bytearray()
    detector, line = PromptDetector(prompts), SILENCE + prompts.pcm(names) + SILENCE * 10
    plays = [detector.feed(heard, line[at : at + FRAME_BYTES]) for at in range(0, len(line), FRAME_BYTES)]
    assert [(play.asks, play.digits) for play in plays if play] == [question] * bool(question)


def test_the_benchmark_carries_its_calls(capsys):
    options = ["--concurrent", "3", "--calls", "3", "--accounts", "50", "--abandon", "100", "--json"]
    assert main(["benchmark", "load", str(SYNTHETIC_WORDS), *options]) == 0
    figures = json.loads(capsys.readouterr().out)
    assert (figures["results"], figures["peak_concurrent"], figures["dropped"]) == ({"abandoned": 3}, 3, 0)
    assert figures["verdict_ms_p99"] is None
