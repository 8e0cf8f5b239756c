"""Findings: in brief above the table, and in full."""

from collections.abc import Sequence
from typing import NamedTuple

from gputop.findings import SEVERITIES
from gputop.findings.wording import CODE_INDENT, code_blocks
from gputop.model import Finding, Snapshot
from gputop.view.ink import SEVERITY_INKS, Line, fit, gap, paragraph, spread

INDENT = 2


class Alert(NamedTuple):
    """`host` is given only where several are shown."""

    finding: Finding
    host: str = ""

    def summary(self) -> str:
        return f"{self.host}: {self.finding.summary}" if self.host else self.finding.summary

    def label(self) -> Line:
        return [(self.finding.severity, SEVERITY_INKS[self.finding.severity]), gap(1)]


def alerts_of(snapshots: Sequence[Snapshot]) -> list[Alert]:
    alerts = [Alert(finding, s.host * (len(snapshots) > 1)) for s in snapshots for finding in s.findings]
    return sorted(alerts, key=lambda alert: SEVERITIES.index(alert.finding.severity))


def with_fix(alert: Alert, cells: int) -> list[Line]:
    """The whole summary, and the first line of the fix."""
    lines = paragraph(alert.summary(), cells, lead=alert.label())
    advice, blocks = alert.finding.fix.partition("\n")[0], code_blocks(alert.finding.fix)
    lead: Line = [("fix: ".rjust(len(alert.finding.severity) + 1), "good")]
    if not blocks or not alert.finding.fix.startswith(f"{advice}\n{CODE_INDENT}") or "\n" in blocks[0]:
        return [*lines, [*lead, (advice, "dim")]]
    said = f"{advice} " if len(advice) + len(blocks[0]) + len(lead[0][0]) < cells else ""
    return [*lines, [*lead, (said, "dim"), (blocks[0], "accent")]]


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


def in_full(alert: Alert, cells: int, *, wrap_code: bool = True) -> list[Line]:
    finding = alert.finding
    lines = [[*alert.label(), (f"{finding.id}, {finding.confidence}", "dim")]]
    lines += paragraph(alert.summary(), cells, "strong", [gap(INDENT)])
    for fact in finding.evidence:
        lines += paragraph(fact, cells, lead=[gap(INDENT), ("- ", "dim")])
    for number, part in enumerate(finding.fix.split("\n")):
        if not part.startswith(CODE_INDENT):
            lines += paragraph(part, cells, lead=[gap(INDENT), ("Fix: " if number == 0 else "     ", "good")])
        elif wrap_code:
            lines += paragraph(part.removeprefix(CODE_INDENT), cells, "accent", [gap(INDENT + 7)])
        else:
            lines.append([gap(INDENT + 7), (part.removeprefix(CODE_INDENT), "accent")])
    return lines
