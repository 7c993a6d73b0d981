import numpy as np
import pytest

from sim.callers.speakers import SYNTHETIC_WORDS, Repertoire, Speaker, lookalikes, read_speakers
from verifier.errors import InputError


def test_without_reuse_each_word_is_said_once():
    words = Repertoire(read_speakers(SYNTHETIC_WORDS)[0].test, np.random.default_rng(0), reuse=False)
    assert len({words.say("7").tobytes() for _ in range(3)}) == 3
    assert words.say("7") is None
    assert words.digits_left == "012345689"


def test_impostors_are_of_the_same_sex_where_there_are_any():
    f0, f1, m0 = speakers = [Speaker(name) for name in ("f00", "f01", "m00")]
    assert lookalikes(f0, speakers) == [f1]
    assert lookalikes(m0, speakers) == [f0, f1]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (",test", ",train", "line 7: use must be enrol or test, not 'train'"),
        (",7,test", ",7,enrol", "has no test word for 7"),
        (",7,test", ",7 7,test", "must be one word"),
        ("start,end", "from,to", "is not the length of one word"),
        ("\nf-synthetic-cori,", "\nm-synthetic-john,", "needs two speakers"),
    ],
)
def test_a_faulty_table_is_refused_with_the_cause(tmp_path, old, new, message):
    for audio in SYNTHETIC_WORDS.parent.glob("*.wav"):
        (tmp_path / audio.name).symlink_to(audio)
    (tmp_path / "words.csv").write_text(SYNTHETIC_WORDS.read_text().replace(old, new))
    with pytest.raises(InputError, match=message):
        read_speakers(tmp_path / "words.csv")
