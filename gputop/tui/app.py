"""Joins the dashboard to Textual's events."""

from textual import events
from textual.app import ComposeResult
from textual.message import Message

from gputop.tui.canvas import Canvas
from gputop.tui.feed import Feed
from gputop.tui.internals import TerminalApp
from gputop.tui.terminal import Terminal
from gputop.view.dashboard import Dashboard


class Changed(Message):
    """There is something new to show."""

    def can_replace(self, message: Message) -> bool:
        return isinstance(message, Changed)


class GputopApp(TerminalApp):
    CSS = "Screen { overflow: hidden; }"
    ALLOW_SELECT = False
    ENABLE_COMMAND_PALETTE = False

    def __init__(self, terminal: Terminal, dashboard: Dashboard, feed: Feed) -> None:
        super().__init__(terminal)
        self._dashboard = dashboard
        self._feed = feed
        self._canvas = Canvas()

    def compose(self) -> ComposeResult:
        yield self._canvas

    def on_mount(self) -> None:
        self._feed.on_change = lambda: self.post_message(Changed())
        self._redraw()

    def on_changed(self) -> None:
        self._redraw()

    def on_resize(self, event: events.Resize) -> None:
        self._canvas.show(self._dashboard.draw(*event.size))

    def on_key(self, event: events.Key) -> None:
        event.prevent_default()
        if event.key == "ctrl+z":
            self.suspend_job()
        elif event.key != "ctrl+c":
            self._dashboard.press(event.character if event.character and event.is_printable else event.key)
        if event.key == "ctrl+c" or self._dashboard.wants_to_quit:
            self.exit()
        else:
            self._redraw()

    def _redraw(self) -> None:
        self._dashboard.update(self._feed.latest())
        self._canvas.show(self._dashboard.draw(*self.size))
