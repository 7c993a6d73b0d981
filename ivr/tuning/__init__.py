"""Error rates from an installation's own calls, or from a scores file, at any operating point."""

from ivr.tuning.concerns import Concern
from ivr.tuning.figures import Figure
from ivr.tuning.own_calls import study_own_calls
from ivr.tuning.picture import Picture
from ivr.tuning.score_file import load_scores
from ivr.tuning.study import Change, Estimate, Study
from ivr.tuning.tuner import Tuner

__all__ = ["Change", "Concern", "Estimate", "Figure", "Picture", "Study", "Tuner", "load_scores", "study_own_calls"]
