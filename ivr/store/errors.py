from verifier.errors import InputError


class StoreError(InputError):
    """The store cannot be used: a wrong key, damaged data, or a database that does not answer."""
