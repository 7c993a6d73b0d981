import numpy as np

from dopline import Verifier
from dopline.hasas import Hasas, Settings
from sim.callers.speakers import SYNTHETIC_WORDS, Repertoire, read_speakers


def test_the_manuals_example_gives_raw_scores_under_other_settings():
    model = Verifier.load(system="hasas").model
    system = Hasas(model.system.arrays, Settings(score="cim", reference="cohort"))

    def aligned(takes, digits):
        samples = np.pad(Repertoire(takes, np.random.default_rng(0)).say(digits), 2400)
        return samples, model.recogniser.listen(samples).align(digits)

    speakers = read_speakers(SYNTHETIC_WORDS)
    voiceprint = system.enrol([aligned(speakers[0].enrol, "70581329469426785310")])
    holder, impostor = (
        system.score(voiceprint, system.measure([system.observe(*aligned(speaker.test, "047193"))]))
        for speaker in speakers
    )
    assert holder > impostor
