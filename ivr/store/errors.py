from verifier.errors import InputError


class StoreError(InputError):
    """The store cannot be used: a wrong key, damaged data, or a database that does not answer."""


class Unavailable(StoreError):
    """The database is at fault, and not the data that was asked for."""


class NotFound(InputError):
    """There is no such account, call, policy, user or challenge."""


class Conflict(InputError):
    """The request is sound, but the store's present state rules it out."""
