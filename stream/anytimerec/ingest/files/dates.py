"""Read a column of times. Whether the day or the month comes first is decided for the whole column."""

import re
from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc

from anytimerec.events.event import to_milliseconds
from anytimerec.events.limits import InvalidInputError
from anytimerec.ingest.files.cells import Column, Evidence, is_empty, quoted

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_DAY_AND_MONTH = r"^(?P<date>\d\d?[-/. ]+\d\d?[-/. ]+\d{2,4})"
_WRITTEN = re.compile(
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    r"(\d{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?[-/. ]+(\d\d?|[a-z]{3,9})(?:st|nd|rd|th)?[-/., ]+(\d{1,4})"
    r"(?:(?:t|,?\s+(?:at )?)(\d\d?)(:\d\d(?::\d\d(?:[.,]\d+)?)?)\s?(?:([ap])\.?m\.?)?"
    r"\s?(?:z|utc|gmt)?([-+]\d\d(?::?\d\d)?)?)?"
)
_COMPACT = re.compile(r"((?:19|20)\d{6})(\d{6})?")
_NUMBER = re.compile(r"\d+([.,]\d+)?")
_SERIAL_DAY = r"^([3-6]\d{4}([.,]\d+)?)?$"  # days since 1899-12-30, as a spreadsheet keeps the years 1982 to 2091
_UNIX_EPOCH_DAY = 25_569


class Dates(Column):
    def __init__(self, order: str | None) -> None:
        self._order = order
        self._evidence = Evidence()
        self._all_serial = True

    def survey(self, cells: pa.Array, lines: pa.Array) -> None:
        values = pc.unique(cells)
        self._all_serial &= pc.all(pc.match_substring_regex(values, _SERIAL_DAY), min_count=0).as_py()
        if self._order or not pc.any(pc.match_substring_regex(values, _DAY_AND_MONTH)).as_py():
            return
        days = pc.struct_field(pc.extract_regex(values, _DAY_AND_MONTH), "date")
        firsts = pc.index_in(pc.unique(days.drop_null()), days)
        for text in values.take(firsts).to_pylist():
            readings = {}
            for order in ("day-first", "month-first"):
                with suppress(InvalidInputError):
                    readings[order] = to_milliseconds(_in_iso(text, order))
            self._evidence.add(text, readings, cells, lines)

    def settle(self) -> str | None:
        advice = "say whether the day or the month comes first with --date-order day-first or month-first"
        self._order = self._order or self._evidence.verdict("time", advice)
        return self._order and f"dates are {self._order}"

    def read(self, text: str) -> int | None:
        """Give Unix milliseconds. A time without an offset is in UTC."""
        if is_empty(text):
            return None
        try:
            if compact := _COMPACT.fullmatch(text):
                return to_milliseconds(f"{compact[1]}T{compact[2] or '00'}")
            if _NUMBER.fullmatch(text):
                number = float(text.replace(",", "."))
                return to_milliseconds(round((number - _UNIX_EPOCH_DAY) * 86_400) if self._all_serial else number)
            if text[4:5] == "-":
                with suppress(InvalidInputError):
                    return to_milliseconds(text)
            return to_milliseconds(_in_iso(text, self._order))
        except InvalidInputError:
            raise InvalidInputError(f"time {quoted(text)} is not a date between the years 1970 and 9999") from None


def _in_iso(text: str, order: str | None) -> str:
    """Rewrite a date and time as people write them, such as 1/12/10 8:26 or December 1, 2010 8:26 am."""
    if not (parts := _WRITTEN.fullmatch(text.lower())):
        return ""
    first, second, third, hour, rest, half, offset = parts.groups("")
    if first.isalpha() or (len(first) <= 2 and second.isdigit() and order == "month-first"):
        month, day, year = first, second, third
    else:
        year, month, day = (first, second, third) if len(first) == 4 else (third, second, first)
    if month[:3] in _MONTHS:
        month = str(_MONTHS.index(month[:3]) + 1)
    if len(year) == 2:
        year = ("19" if year >= "70" else "20") + year
    hours = int(hour) % 12 + 12 * (half == "p") if half else int(hour or 0)
    return f"{year}-{month:0>2}-{day:0>2}T{hours:02}{rest}{offset}"
