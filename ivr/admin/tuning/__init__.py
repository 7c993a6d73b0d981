"""Error rates from an installation's own calls, or from a scores file, at any operating point."""

from ivr.admin.tuning.own_calls import Concern, study_own_calls
from ivr.admin.tuning.study import Change, Estimate, Picture, Study, load_scores
from ivr.admin.tuning.trials import Figure
from ivr.admin.tuning.tuner import Tuner

__all__ = ["Change", "Concern", "Estimate", "Figure", "Picture", "Study", "Tuner", "load_scores", "study_own_calls"]
