from collections import defaultdict

import pytest

from verifier.formats.tables import read_table
from verifier.types import Take


@pytest.fixture(scope="session")
def dev_words(corpus):
    """Each caller's single words, by use."""
    words = defaultdict(lambda: defaultdict(list))
    for row in read_table(corpus / "dev" / "words.csv", ["speaker"]):
        words[row.text("speaker")][row.text("use")].append(Take(row.samples(), row.digits()))
    return words
