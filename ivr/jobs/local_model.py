"""Fits the impostor model and the calibration to a store's own enrolments."""

from ivr.store import Store
from ivr.store.local_model import Fit
from verifier.engine import Verifier
from verifier.errors import InputError
from verifier.local_cohort import FEWEST_VOICES, MOST_VOICES, LocalCohort, has_cohort, unlocalised
from verifier.training.local_cohort import Assessment, assess


def adapt_model(verifier: Verifier, store: Store, false_accept_rate: float, switch: bool = True) -> Assessment:
    """Compares with the model in use. If the new one is better and `switch` is true, every server changes to it."""
    if not has_cohort(verifier):
        raise InputError("only the dop system can be adapted; for another, use `dopline train`")
    local = store.local_model
    current = store.local_model.apply(verifier)
    members = sorted(local.members(MOST_VOICES), key=lambda member: member.name)
    voiceprints = dict(local.voiceprints(members, unlocalised(current)))
    if len(voiceprints) < FEWEST_VOICES:
        raise InputError(f"this needs {FEWEST_VOICES} enrolled accounts or more, and there are {len(voiceprints)}")
    enrolments = [store.voices.speech(member.name)[0] for member in voiceprints]
    assessment = assess(current, LocalCohort(list(voiceprints.values())), enrolments, false_accept_rate)
    if switch and assessment.is_better:
        local.save(verifier.model_id, Fit(list(voiceprints), assessment.shift))
    return assessment
