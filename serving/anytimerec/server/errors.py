"""How each kind of failure reaches the caller, over gRPC and over HTTP."""

from typing import NamedTuple

import structlog

from anytimerec.events.limits import InvalidInputError
from anytimerec.store.errors import ConflictError, NotFoundError, UnavailableError

log = structlog.get_logger()


class UnauthenticatedError(Exception):
    """The call has no key, or one that does not work."""


class ForbiddenError(Exception):
    """The caller may not do this."""


class ExhaustedError(Exception):
    """The tenant has reached a limit of its plan, or a message is too large."""


class OutdatedError(Exception):
    """This release cannot read the tenant's models."""


class Failure(NamedTuple):
    code: str  # the name of a gRPC status code
    http_status: int
    message: str


_STATUSES: dict[type[Exception], tuple[str, int]] = {
    InvalidInputError: ("INVALID_ARGUMENT", 400),
    UnauthenticatedError: ("UNAUTHENTICATED", 401),
    ForbiddenError: ("PERMISSION_DENIED", 403),
    NotFoundError: ("NOT_FOUND", 404),
    ConflictError: ("ALREADY_EXISTS", 409),
    OutdatedError: ("FAILED_PRECONDITION", 412),
    ExhaustedError: ("RESOURCE_EXHAUSTED", 429),
}


def failure(error: Exception) -> Failure:
    """Only messages that were written for the caller are passed on. A driver's can name hosts and accounts."""
    for kind, (code, http_status) in _STATUSES.items():
        if isinstance(error, kind):
            return Failure(code, http_status, str(error))
    if isinstance(error, UnavailableError):
        return Failure("UNAVAILABLE", 503, str(error).partition(":")[0] + ": try again")
    log.error("request failed", exc_info=error)
    return Failure("INTERNAL", 500, "the server failed, and its log has the cause")
