"""Asks before a signal is sent."""

from collections.abc import Sequence
from signal import SIGINT, SIGKILL, SIGTERM

from gputop.base.commands import short_command
from gputop.base.text import clip
from gputop.findings.wording import who
from gputop.view.draw.ink import Line, fit, gap, inked, joined, paragraph
from gputop.view.parts.process_rows import Row
from gputop.view.state import DashboardState, Hint, Page

SIGNALS = {
    "t": (SIGTERM, "asks it to end."),
    "i": (SIGINT, "is what Ctrl-C would send it."),
    "k": (SIGKILL, "ends it at once, with nothing saved."),
}
WARNINGS = {
    "client": "This is an MPS client. If it has work in flight, the other clients of its server may hang or fail. "
    "Where the daemon can, it is told to release this client first.",
    "server": "This is an MPS server. All its clients lose their GPU with it.",
}
WIDEST = 76


def ask_to_signal(state: DashboardState, row: Row) -> None:
    if state.read_only:
        state.say("No signal: gputop runs read-only.", "warning")
    elif state.machine is None:
        state.say("No signal: this is not a live process on this machine.", "warning")
    elif row.process.user is None:
        state.say(f"No signal: pid {row.process.pid} is gone, or is one of another namespace.", "warning")
    else:
        state.open(SignalDialog(state, row))


class SignalDialog(Page):
    """It holds on to the process that it was opened for, whatever happens to the table."""

    def __init__(self, state: DashboardState, row: Row) -> None:
        super().__init__(state)
        self._process = row.process
        self._behind = state.pages[-1]
        self._choice = "t"

    def hints(self) -> Sequence[Hint]:
        return [("y", "send"), ("Esc", "cancel"), ("t i k", "choose")]

    def press(self, key: str) -> bool:
        letters = list(SIGNALS)
        if step := {"right": 1, "down": 1, "tab": 1, "left": -1, "up": -1, "shift+tab": -1}.get(key):
            self._choice = letters[(letters.index(self._choice) + step) % len(letters)]
        elif key in SIGNALS:
            self._choice = key
        elif key != "q":
            self.state.back()
            if key == "y":
                self._send()
        return key != "q"

    def draw(self, width: int, height: int) -> list[Line]:
        inner = max(min(width, WIDEST) - 4, 1)
        margin = gap(max(width - inner - 4, 0) // 2)
        box: list[Line] = [
            [margin, (f"╭{'─' * (inner + 2)}╮", "warning")],
            *([margin, ("│ ", "warning"), *fit(line, inner), (" │", "warning")] for line in self._question(inner)),
            [margin, (f"╰{'─' * (inner + 2)}╯", "warning")],
        ]
        if len(box) > height:
            return [line for line in self._question(width) if line and line[0][1] != "dim"]
        lines = [inked(line, "dim") for line in self._behind.draw(width, height)][:height]
        lines += [[]] * (height - len(lines))
        top = (height - len(box)) // 2
        return [*lines[:top], *box, *lines[top + len(box) :]]

    def _question(self, cells: int) -> list[Line]:
        number, effect = SIGNALS[self._choice]
        choices: list[Line] = [
            [(f" {letter} {each.name[3:]} ", "selected" if letter == self._choice else "plain")]
            for letter, (each, _) in SIGNALS.items()
        ]
        warning = WARNINGS.get(self._process.mps_role or "")
        return [
            *paragraph(f"Send {number.name} to {who(self._process)}?", cells, "strong"),
            [(clip(short_command(self._process.command or ""), cells), "dim")],
            *(paragraph(warning, cells, "warning") if warning else []),
            [],
            joined([*choices, [(f"{number.name[3:]} {effect}", "dim")]]),
            [],
            [("y", "strong"), (" sends it. Any other key cancels.", "plain")],
        ]

    def _send(self) -> None:
        number, target = SIGNALS[self._choice][0], who(self._process)

        def report(outcome: str | OSError) -> None:
            if isinstance(outcome, ProcessLookupError):
                self.state.say(f"No signal: {target} has already ended.", "warning")
            elif isinstance(outcome, OSError):
                self.state.say(f"{outcome.strerror}: the system refused to signal {target}.", "critical")
            else:
                self.state.say(f"Sent {number.name} to {target}. {outcome}", "warning" if outcome else "good")

        assert self.state.machine
        self.state.say(f"Sending {number.name} to {target}…")
        self.state.machine.send_signal(self._process, number, report)
