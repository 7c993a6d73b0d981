from collections import defaultdict

import pytest

from sim.callers.speakers import SYNTHETIC_WORDS
from tests.whole_calls import VOICES, speakers_in
from verifier.formats.tables import read_table
from verifier.model import SHIPPED_MODEL, read_recogniser
from verifier.training.corpus import Utterance, join
from verifier.training.recogniser import realign
from verifier.types import Take


@pytest.fixture(scope="session")
def dev_words(corpus):
    """Each caller's single words, by use."""
    words = defaultdict(lambda: defaultdict(list))
    for row in read_table(corpus / "dev" / "words.csv", ["speaker"]):
        words[row.text("speaker")][row.text("use")].append(Take(row.samples(), row.digits()))
    return words


@pytest.fixture(scope="session", params=VOICES)
def voices(request):
    """For each speaker, an enrolment and a call of 12 other digits, as a system is given them."""
    recogniser = read_recogniser(SHIPPED_MODEL)

    def take(words):
        return join(realign([Utterance("", w.samples, (int(w.digits),), None, None) for w in words], recogniser)).take

    if request.param == "synthetic":
        return {each.name[0]: (take(each.enrol), take(each.test[::2][:12])) for each in speakers_in(SYNTHETIC_WORDS)}
    words = request.getfixturevalue("dev_words")
    names = {"f": "f00", "m": "m10", "another f": "f02", "another m": "m11"}
    return {role: (take(words[name]["enrol"]), take(words[name]["test"][:12])) for role, name in names.items()}
