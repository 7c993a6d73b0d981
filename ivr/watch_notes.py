"""What the commands and the console tell an operator about the watchlist."""

from collections.abc import Sequence

from ivr.store.watchlist import FRAUD, Watched

TO_MEND_INACTIVE = "go back to that model, or remove them with `dopline watchlist remove`"


def after_marking(label: str, watched: bool) -> str:
    if label != FRAUD:
        return ""
    return " Its voice is on the watchlist." if watched else " Too little is kept of its voice to watch for it."


def about_inactive(entries: Sequence[Watched], model_id: str) -> str:
    """Empty if every voice is watched for."""
    if inactive := sum(not entry.is_active(model_id) for entry in entries):
        return f"{inactive} of {len(entries)} voices were measured by another model, and are not watched for"
    return ""
