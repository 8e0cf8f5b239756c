"""Findings: in brief above the table, and in full."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from gputop.findings import SEVERITIES
from gputop.findings.wording import fix_parts
from gputop.model import Finding, Snapshot
from gputop.view.draw.ink import SEVERITY_INKS, Line, fit, gap, paragraph, spread, width

INDENT, CODE_MARGIN = 2, 9


class Passage(NamedTuple):
    """Lines of a page, and the text to copy if they show code."""

    lines: list[Line]
    code: str = ""


class Alert(NamedTuple):
    """`host` is given only where several are shown."""

    finding: Finding
    host: str = ""

    def summary(self) -> str:
        return f"{self.host}: {self.finding.summary}" if self.host else self.finding.summary

    def label(self) -> Line:
        return [(self.finding.severity, SEVERITY_INKS[self.finding.severity]), gap(1)]


def alerts_of(snapshots: Sequence[Snapshot]) -> list[Alert]:
    alerts = [Alert(finding, s.host if len(snapshots) > 1 else "") for s in snapshots for finding in s.findings]
    return sorted(alerts, key=lambda alert: SEVERITIES.index(alert.finding.severity))


def with_fix(alert: Alert, cells: int) -> list[Line]:
    """The whole summary, and the first line of the fix."""
    lines = paragraph(alert.summary(), cells, lead=alert.label())
    lead: Line = [("fix: ".rjust(len(alert.finding.severity) + 1), "good")]
    (advice, _), (code, is_code), *_ = (*fix_parts(alert.finding.fix), ("", False), ("", False))
    if not is_code or "\n" in code:
        return [*lines, [*lead, (advice, "dim")]]
    said = f"{advice} " if len(advice) + len(code) + width(lead) < cells else ""
    return [*lines, [*lead, (said, "dim"), (code, "accent")]]


def in_brief(alerts: Sequence[Alert], cells: int, height: int) -> list[Line]:
    """The worst that fit, a line each. Spare lines go to the fixes, from the top."""
    shown = alerts[:height]
    spare = height - len(shown)
    lines: list[Line] = []
    for alert in shown:
        longer = with_fix(alert, cells) if spare else []
        if 0 < len(longer) <= spare + 1:
            lines += longer
            spare -= len(longer) - 1
        else:
            lines.append(fit([*alert.label(), (alert.summary(), "plain")], cells))
    if lines and (left_out := len(alerts) - len(shown)):
        lines[-1] = spread(lines[-1], [(f" +{left_out} more", "accent")], cells)
    return lines


def in_full(alert: Alert, cells: int) -> Iterator[Passage]:
    finding = alert.finding
    yield Passage([[*alert.label(), (f"{finding.id}, {finding.confidence}", "dim")]])
    yield Passage(paragraph(alert.summary(), cells, "strong", [gap(INDENT)]))
    yield Passage(bullets(finding.evidence, cells))
    yield from fix_passages(finding.fix, cells)


def bullets(facts: Iterable[str], cells: int) -> list[Line]:
    return [line for fact in facts for line in paragraph(fact, cells, lead=[gap(INDENT), ("- ", "dim")])]


def fix_passages(fix: str, cells: int) -> Iterator[Passage]:
    lead: Line = [gap(INDENT), ("Fix: ", "good")]
    for words, is_code in fix_parts(fix):
        if is_code:
            wrapped = (paragraph(line, cells, "accent", [gap(CODE_MARGIN)]) for line in words.split("\n"))
            yield Passage([line for lines in wrapped for line in lines], words)
        else:
            yield Passage(paragraph(words, cells, lead=lead))
        lead = [gap(width(lead))]
