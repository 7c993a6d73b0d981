import pytest

from sim.callers.lines import LINES
from sim.callers.population import Population
from sim.callers.speakers import SYNTHETIC_WORDS
from sim.scenarios.abuse import run_scenario
from tests.whole_calls import speakers_in


@pytest.fixture
def counts(verifier):
    def counts(scenario, speakers=None, line="landline"):
        findings = run_scenario(scenario, Population(speakers or speakers_in(SYNTHETIC_WORDS), LINES[line]), verifier)
        return {finding: cases["count"] for finding, cases in findings.items()}

    return counts


@pytest.fixture
def five_people(corpus):
    return speakers_in(corpus / "dev" / "words.csv")[::5]


def test_spliced_digits_are_refused_after_another_line_and_fresh_ones_are_not(counts, five_people):
    from_enrolment, from_clean_call, from_call, fresh = counts("splicing", five_people, "mobile").values()
    assert from_enrolment + from_clean_call >= 9
    assert from_call >= 8
    assert fresh == 0


def test_hanging_up_on_parallel_calls_locks_the_account(counts):
    assert counts("fishing") == {"accounts locked": 2}


def test_real_unknown_and_locked_accounts_end_in_the_same_words(counts):
    assert [count for finding, count in counts("probing").items() if "could not verify" in finding] == [2, 2, 2]


def test_a_dialler_is_slowed_and_shuts_nobody_out(counts):
    found = counts("dialling")
    assert found["guesses slowed"] >= 10
    assert (found["alert raised"], found["holders verified meanwhile"]) == (1, 2)


def test_only_the_holder_can_enrol_again_without_an_operator(counts):
    assert list(counts("takeover").values()) == [0, 2, 0]


def test_a_marked_voice_is_flagged_on_other_accounts_and_cannot_enrol(counts):
    assert list(counts("watchlist").values()) == [2, 2, 0]


def test_a_lineup_finds_most_calls_of_a_marked_voice_and_few_of_others(verifier, five_people):
    found = run_scenario("lineup", Population(five_people[1:4], LINES["landline"]), verifier)
    shares = {finding: cases["count"] / cases["of"] for finding, cases in found.items()}
    assert shares["one call listed: its speaker flagged"] > 0.7
    assert shares["one call listed: others of that sex flagged"] < 0.05
    assert shares["all but one speaker listed: that one refused despite an accept"] == 0
