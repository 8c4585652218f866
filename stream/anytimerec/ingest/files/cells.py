"""Read ids and numbers. What a cell means can depend on the rest of its column, so each column is surveyed first."""

import re
from collections.abc import Mapping

import pyarrow as pa
import pyarrow.compute as pc

from anytimerec.events.limits import InvalidInputError, check_id

_NULLS = ("NULL", r"\N", "#N/A")  # as databases and spreadsheets write an empty cell
_NULL_NUMBERS = (*_NULLS, "NA", "N/A", "n/a", "NaN", "nan", "None", "null", "<NA>", "-")  # ids, except among numbers
_KEPT_AS_TEXT = re.compile(r"""="(.*)"|'(\d+)""")  # how an export protects 01104905 from a spreadsheet
_ROUNDED = re.compile(r"\d[.,]\d+E\+\d+")  # and what a spreadsheet does to a barcode

_MARKS = {".": "a decimal point", ",": "a decimal comma"}
_CURRENCY = r"(?:[A-Z]{0,3}[$£€¥₹]|[A-Z]{3})?\s?"
_DRESSED = re.compile(rf"(\(?){_CURRENCY}([-+−]?){_CURRENCY}([\d.,'’\s]+?(?:[eE][-+]?\d+)?)\s?{_CURRENCY}([-)]?)")


def is_empty(text: str) -> bool:
    return not text or text in _NULL_NUMBERS


def quoted(text: str) -> str:
    return repr(text if len(text) <= 40 else text[:40] + "…")


class Column:
    """A column whose cells speak for themselves."""

    def survey(self, cells: pa.Array, lines: pa.Array) -> None:
        """Look at some more of the column."""

    def settle(self) -> str | None:
        """Decide how to read the column, now that all of it was seen. Return what the user may want to know."""
        return None


class Ids(Column):
    def __init__(self, role: str, zero_is_empty: bool = False) -> None:
        self._role, self._zero_is_empty = role, zero_is_empty
        self._all_whole = self._all_floats = True
        self._any_number = False

    def survey(self, cells: pa.Array, lines: pa.Array) -> None:
        if self._all_whole:
            values = pc.unique(cells)
            values = values.filter(pc.invert(pc.is_in(values, pa.array(["", *_NULL_NUMBERS]))))
            self._any_number |= len(values) > 0
            self._all_whole = _all_match(values, r"^\d+([.,]0+)?$")
            self._all_floats &= self._all_whole and _all_match(values, r"[.,]0{1,2}$")

    def settle(self) -> str | None:
        return f"{self._role} ids lose their '.0'" if self._all_floats and self._any_number else None

    def read(self, text: str) -> str:
        """Give the id, or "" for none."""
        if text in (_NULL_NUMBERS if self._all_whole else _NULLS):
            return ""
        if self._all_floats:
            text = text.rstrip("0")[:-1]
        elif not text.isalnum():
            if protected := _KEPT_AS_TEXT.fullmatch(text):
                text = protected[1] or protected[2] or ""
            elif _ROUNDED.fullmatch(text):
                raise InvalidInputError(f"a spreadsheet has rounded the {self._role} id to {quoted(text)}")
        return "" if self._zero_is_empty and text == "0" else check_id(f"the {self._role} id", text)


class Numbers(Column):
    def __init__(self, role: str, stated: str | None, implied: str | None) -> None:
        self._role, self._mark, self._implied = role, stated, implied
        self._evidence = Evidence()

    def survey(self, cells: pa.Array, lines: pa.Array) -> None:
        for text in () if self._mark else pc.unique(cells).to_pylist():
            readings = {mark: _number(text, mark) for mark in _MARKS}
            self._evidence.add(text, {mark: n for mark, n in readings.items() if n is not None}, cells, lines)

    def settle(self) -> str | None:
        """A file separated by commas may hold 1.250 without further proof, but not 1,250."""
        implied = self._implied if "," not in self._evidence.doubt[0] else None
        advice = "say whether decimals follow a point or a comma with --decimal . or --decimal ,"
        self._mark = self._mark or self._evidence.verdict(self._role, advice, implied) or "."
        return f"{self._role} has {_MARKS[self._mark]}" if self._mark == "," else None

    def read(self, text: str) -> float | None:
        number = _number(text, self._mark or ".")
        if number is None and not is_empty(text):
            raise InvalidInputError(f"{self._role} {quoted(text)} is not a number")
        return number


class Evidence:
    """Finds which of two ways to read a column its cells allow."""

    def __init__(self) -> None:
        self.doubt = "", 0  # the first cell, with its line, that the two ways read differently
        self._proofs: dict[str, tuple[str, int]] = {}  # for each way, the first cell that it alone can read

    def add(self, text: str, readings: Mapping[str, object], cells: pa.Array, lines: pa.Array) -> None:
        """Take in one of `cells`, with its value in each way that can read it."""
        if len(readings) == 1 and (way := next(iter(readings))) not in self._proofs:
            self._proofs[way] = text, lines[cells.index(text).as_py()].as_py()
        elif not self.doubt[0] and len(set(readings.values())) > 1:
            self.doubt = text, lines[cells.index(text).as_py()].as_py()

    def verdict(self, role: str, advice: str, default: str | None = None) -> str | None:
        """Give the one way that fits, or None if it makes no difference."""
        if len(self._proofs) > 1:
            clash = " and ".join(f"{quoted(text)} on line {line}" for text, line in self._proofs.values())
            raise InvalidInputError(f"the {role} column is written in two ways, {clash}: {advice}")
        if self.doubt[0] and not self._proofs and not default:
            text, line = self.doubt
            raise InvalidInputError(
                f"{role} {quoted(text)} on line {line} can be read in two ways, and no row settles it: {advice}"
            )
        return next(iter(self._proofs), default)


def _all_match(values: pa.Array, pattern: str) -> bool:
    return bool(pc.all(pc.match_substring_regex(values, pattern), min_count=0).as_py())


def _number(text: str, mark: str) -> float | None:
    """Read 1234.5, 1,234.5, 1 234.5, $1234.50, (3) or 3-, with `mark` in the place of the point."""
    if len(text) > 64 or not (dressed := _DRESSED.fullmatch(text)) or bool(dressed[1]) != (dressed[4] == ")"):
        return None
    separator = r"[,'’\s]" if mark == "." else r"[.'’\s]"
    whole = rf"\d*|[1-9]\d{{0,2}}(?:(?:{separator}\d\d)*{separator}\d{{3}})+"
    digits = re.fullmatch(rf"(?=\D?\d)({whole})(?:[{mark}](\d*))?([eE].+)?", dressed[3])
    if not digits:
        return None
    size = float(f"0{re.sub(separator, '', digits[1])}.{digits[2] or 0}{digits[3] or ''}")
    return -size if dressed[2] in ("-", "−") or dressed[4] else size
