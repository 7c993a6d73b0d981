import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage, signal

from ivr.audio.echo import find_echo, remove_echo
from sim.callers.lines import Echo
from sim.callers.speakers import SYNTHETIC_WORDS, Repertoire, silence
from tests.scripted_session import prompts
from tests.whole_calls import VOICES, enrolled, speakers_for, speakers_in, turns
from verifier.audio import SAMPLE_RATE, from_pcm
from verifier.audio.channel import LineKind

PATHS = {
    "plain": LineKind(),
    "filtered": LineKind(colouring=6),
    "gsm": LineKind(colouring=3, codecs=("gsm",)),
    "opus": LineKind(colouring=3, codecs=("opus",)),
    "speakerphone": LineKind(reverberation=(0.3, 0.5), colouring=4, codecs=("gsm",), packet_loss=(0.02, 0.02)),
}


@pytest.fixture(scope="module", params=VOICES)
def harness(request, verifier):
    with enrolled(verifier, speakers_for(request)) as harness:
        yield harness


def echo(path, delay, loss):
    return Echo(delay, loss, PATHS[path].draw(np.random.default_rng(1)))


def say_nothing(digits):
    return silence(0.1)


def test_a_caller_on_a_line_without_echo_is_left_as_they_are(harness):
    for speaker in harness.speakers:
        heard = np.pad(Repertoire(speaker.test, np.random.default_rng(0)).say("407"), 2400)
        assert remove_echo(heard, [(0, prompts().pcm("407"))]) is heard


@given(st.integers(200, 12000), st.integers(-20000, 9000), st.integers(-3000, 11900), st.sampled_from(["7", "verify"]))
def test_the_delay_is_found_to_the_sample_wherever_the_prompt_lies(length, start, delay, name):
    pcm = prompts().recordings[name]
    returned = np.pad(from_pcm(pcm), 40000)[40000 - start - delay :][:length] / 4
    found = find_echo(returned, [(start / SAMPLE_RATE, pcm)])
    if np.count_nonzero(np.abs(returned) > 0.005) > 1500:
        assert found.delay == delay


def plain_match(heard, prompt):
    """The strength and delay of the best match, by correlating whitened waveforms."""

    def whiten(samples, floor):
        spectra = signal.stft(samples, window="cosine")[2]
        spectra[:10] = spectra[106:] = 0
        return signal.istft(spectra / (abs(spectra) + floor * abs(spectra).max()), window="cosine")[1]

    heard, prompt = whiten(heard, 1e-4), whiten(prompt, 0.12)
    chance = signal.correlate(ndimage.uniform_filter(heard**2, 256), prompt**2)
    strength = abs(signal.correlate(heard, prompt)) / np.sqrt(chance + 0.01 * chance.max())
    return strength.max(), strength.argmax() - len(prompt) + 1


@pytest.mark.parametrize("delay", range(1000, 1128, 16))
def test_the_search_agrees_with_a_plain_correlation_at_every_lag_within_a_hop(delay):
    prompt = from_pcm(prompts().pcm("7"))
    heard = np.pad(prompt, (delay, 1000)) / 10
    heard += np.random.default_rng(delay).normal(0, heard.std(), len(heard)).astype(np.float32)
    strength, plain_delay = plain_match(heard, prompt)
    found = find_echo(heard, [(0, prompts().pcm("7"))])
    assert found.delay == plain_delay == delay
    assert found.strength == pytest.approx(strength, rel=0.15)


def test_a_prompt_that_barely_touches_the_answer_is_no_echo():
    pcm = prompts().recordings["verify"]
    for take in speakers_in(SYNTHETIC_WORDS)[0].test[::3]:
        for ended in np.arange(-1.5, -1.25, 0.01):
            assert find_echo(np.pad(take.samples, 1600), [(ended - len(pcm) / 2 / SAMPLE_RATE, pcm)]) is None


def test_echo_under_the_callers_voice_is_subtracted(harness):
    prompt = from_pcm(prompts().pcm("407"))
    caller = np.pad(Repertoire(harness.speakers[0].test, np.random.default_rng(0)).say("407"), (2400, 16000))
    returned = np.pad(prompt / 5, (1000, len(caller) - len(prompt) - 1000))
    cleaned = remove_echo(caller + returned, [(0, prompts().pcm("407"))])
    assert np.square(cleaned - caller).sum() < np.square(returned).sum() / 4


@pytest.mark.parametrize("harness", ["synthetic"], indirect=True)
@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize(("delay", "loss", "line"), [(0, 0, "clean"), (0.3, 12, "mobile"), (1.2, 25, "landline")])
def test_echo_alone_is_never_taken_for_the_caller(harness, path, delay, loss, line):
    holder = harness.speakers[0]
    setup = {"say": say_nothing, "echo": echo(path, delay, loss), "line": line}
    for caller in (harness.caller(holder, **setup), harness.enroller(holder, "77", **setup)):
        assert harness.ring(caller) in ("no-input", "rejected")
        assert caller.outcome.digits == 0
        assert not any(turn.heard for turn in turns(caller))


@pytest.mark.parametrize("path", ["plain", "speakerphone"])
@pytest.mark.parametrize("reaction", [(-0.3, -0.1), (0, 0.2), (0.6, 1)], ids=["over-prompt", "over-echo", "after"])
def test_a_caller_gets_through_their_echo(harness, path, reaction):
    harness.assert_holders_get_through(lambda s: harness.caller(s, echo=echo(path, 0.3, 18), reaction=reaction))


@pytest.mark.parametrize("path", ["plain", "filtered", "gsm"])
@pytest.mark.parametrize("digits", ["70179", "64543", "28"])
def test_an_echo_whose_gaps_were_never_sent_is_removed(verifier, path, digits):
    line, rng = echo(path, 0, 0).path, np.random.default_rng(0)
    words = [line.carry(from_pcm(prompts().recordings[digit]), rng) / 5 for digit in digits]
    heard = np.pad(np.concatenate([word[abs(word).argmax() % 160 : -320] for word in words]), 1600)
    assert verifier.hear(heard, digits).heard
    assert not verifier.hear(remove_echo(heard, [(0, prompts().pcm(digits))]), digits).heard


def test_an_enrolment_on_an_echoing_line_holds_the_caller_not_the_prompt(harness):
    speaker = harness.speakers[0]
    account = harness.population.account(speaker)
    harness.backend.store.accounts.erase(account)
    assert harness.ring(harness.enroller(speaker, account, echo=echo("gsm", 0.4, 10))) == "enrolled"
    assert harness.ring(harness.caller(speaker)) == "verified"
    late_prompts = harness.caller(speaker, say=lambda d: from_pcm(prompts().pcm(d)), reaction=(1.8, 2))
    assert harness.ring(late_prompts) == "rejected"
