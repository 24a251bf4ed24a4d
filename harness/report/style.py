"""The presentation choices that every section of a report shares."""

from dataclasses import dataclass, field

from harness.report.reader_styles import ReaderStyles
from harness.report.spread import Spread


@dataclass(frozen=True)
class ReportStyle:
    spread: Spread = Spread.INTERVAL
    readers: ReaderStyles = field(default_factory=ReaderStyles)
