from verifier.errors import DoplineError, InputError


class StoreError(DoplineError):
    """The store cannot be used: a wrong key, damaged data, or a database that does not answer."""


class Damaged(StoreError):
    """One stored value cannot be opened. The rest of the store may be sound."""


class NotFound(InputError):
    """There is no such account, call, policy, user or challenge."""


class Conflict(InputError):
    """The request is sound, but the store's present state rules it out."""


class RightsLost(InputError):
    """The user or token that began this may no longer finish it."""
