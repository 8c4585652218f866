"""What can go wrong with the store. Each message is fit to show to a user."""


class NotFoundError(LookupError):
    """The tenant, version or key does not exist."""


class ConflictError(RuntimeError):
    """Somebody else got there first: the name is taken, or another process now owns the work."""


class UnavailableError(RuntimeError):
    """The database or the model store cannot be used now. Trying again later may work."""
