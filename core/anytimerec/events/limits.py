"""The limits on input, and the error for input that breaks a rule."""

MAX_ID_CHARACTERS = 256
MAX_RESULTS = 1_000
MAX_BASKET_ITEMS = 1_000
MAX_FILTER_IDS = 10_000
MAX_EVENT_ITEMS = 10_000
MAX_RECORD_EVENTS = 10_000
MAX_BATCH_REQUESTS = 1_000
MAX_MESSAGE_BYTES = 16 * 1024 * 1024
MAX_QUANTITY = 1_000_000_000


class InvalidInputError(ValueError):
    """The caller's input breaks a rule. The message names the rule, and is fit to show to the caller."""


def check_count(what: str, count: int, limit: int) -> None:
    if count > limit:
        raise InvalidInputError(f"{what}: {count:,} is over the limit of {limit:,}")


def check_id(field: str, value: str | int) -> str:
    """Return the id as text: the JSON number 17 is the id "17"."""
    text = str(value)
    if len(text) > MAX_ID_CHARACTERS:
        check_count(f"characters in {field}", len(text), MAX_ID_CHARACTERS)
    if "\0" in text:  # PostgreSQL cannot store it
        raise InvalidInputError(f"{field} contains a NUL character")
    return text
