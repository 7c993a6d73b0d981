import pytest

from verifier.formats.tables import read_table
from verifier.model import SHIPPED_MODEL, read_recogniser
from verifier.training.corpus import Utterance, join
from verifier.training.recogniser import realign

SPEAKERS = ("f00", "f02", "m10", "m11")


@pytest.fixture(scope="package")
def voices(corpus):
    """For each speaker, an enrolment and a call of 12 other digits, as a system is given them."""
    recogniser, rows = read_recogniser(SHIPPED_MODEL), read_table(corpus / "dev" / "words.csv", ["speaker"])

    def take(speaker, use, most):
        own = [row for row in rows if (row.get("speaker"), row.get("use")) == (speaker, use)][:most]
        words = [Utterance(speaker, row.samples(), (int(row.digits()),), None, None) for row in own]
        return join(realign(words, recogniser)).take

    return {speaker: (take(speaker, "enrol", 50), take(speaker, "test", 12)) for speaker in SPEAKERS}
