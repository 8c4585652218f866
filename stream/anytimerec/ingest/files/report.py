"""How a file was understood, and what became of its rows."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from operator import itemgetter

LISTED_REJECTIONS = 1_000
SAMPLE_ROWS = 5

Progress = Callable[[str, float, float | None], None]  # what, done, total


@dataclass
class Report:
    on_reject: Callable[[int, str], object] = lambda line, reason: None
    progress: Progress = lambda what, done, total: None
    format: str = ""
    kind: str = ""  # "orders", "events" or "catalogue"
    columns: dict[str, str] = field(default_factory=dict)  # role -> header
    notes: list[str] = field(default_factory=list)
    sample: list[dict[str, object]] = field(default_factory=list)
    accepted: int = 0
    rejected: int = 0
    skipped: Counter[str] = field(default_factory=Counter)  # rows that are sound but hold nothing to keep, by reason
    _rejections: list[tuple[int, str]] = field(default_factory=list)

    @property
    def rejections(self) -> list[tuple[int, str]]:
        """The first rejected lines of the file, with their reasons. Rows are not checked in the file's order."""
        return sorted(self._rejections)[:LISTED_REJECTIONS]

    def reject(self, line: int, reason: str) -> None:
        self.on_reject(line, reason)
        self.rejected += 1
        self._rejections.append((line, reason))
        if len(self._rejections) > 2 * LISTED_REJECTIONS:
            self._rejections = self.rejections

    def show(self, rows: list[dict[str, object]]) -> None:
        """Offer accepted rows for the sample, which keeps those nearest the top of the file."""
        self.sample = sorted(self.sample + rows, key=itemgetter("line"))[:SAMPLE_ROWS]

    def summary(self) -> dict[str, object]:
        """Give the report as plain JSON values."""
        plain = ("kind", "format", "columns", "notes", "sample", "accepted", "skipped", "rejected")
        rejections = [{"line": line, "reason": reason} for line, reason in self.rejections]
        return {name: getattr(self, name) for name in plain} | {"rejections": rejections}
