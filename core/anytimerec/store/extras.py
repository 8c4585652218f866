"""The cluster's libraries are optional extras."""

from importlib.util import find_spec

from anytimerec.events.limits import InvalidInputError

_LIBRARIES = {"postgres": "psycopg", "s3": "obstore", "dask": "distributed"}


def require(extra: str, purpose: str) -> None:
    if find_spec(_LIBRARIES[extra]) is None:
        raise InvalidInputError(
            f"{purpose} needs the extra anytimerec[{extra}]: run pip install '.[{extra}]' in the project's folder"
        )
