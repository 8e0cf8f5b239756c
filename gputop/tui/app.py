"""Joins the dashboard to Textual's events."""

from textual import events
from textual.app import ComposeResult
from textual.message import Message

from gputop.tui.canvas import Canvas
from gputop.tui.feed import Feed
from gputop.tui.internals import TerminalApp
from gputop.tui.terminal import Terminal
from gputop.view.dashboard import Dashboard

LEFT_BUTTON = 1
WHEEL_LINES = 3


class Changed(Message):
    """There is something new to show. Any thread may post it, and none waits for the screen."""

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
        self._feed.on_change = self._dashboard.board.redraw = lambda: self.post_message(Changed())
        self._dashboard.board.copy = self.copy_to_clipboard
        self.set_interval(1, self._draw_if_aged)
        self.on_changed()

    def on_changed(self) -> None:
        self._dashboard.update(self._feed.latest())
        self._draw()

    def on_resize(self, event: events.Resize) -> None:
        self._canvas.show(self._dashboard.draw(*event.size))

    def on_key(self, event: events.Key) -> None:
        event.prevent_default()
        if own_action := {"ctrl+c": self.exit, "ctrl+z": self.suspend_job, "ctrl+l": self.repaint}.get(event.key):
            own_action()
            return
        self._dashboard.press(event.character if event.character and event.is_printable else event.key)
        if self._dashboard.wants_to_quit:
            self.exit()
        self._draw()

    def on_paste(self, event: events.Paste) -> None:
        self._dashboard.paste(event.text)
        self._draw()

    def on_mouse_down(self, event: events.MouseDown) -> None:
        if event.button == LEFT_BUTTON:
            self._dashboard.click(*event.screen_offset)
            self._draw()

    def on_mouse_scroll_down(self, event: events.MouseScrollDown) -> None:
        self._dashboard.wheel(*event.screen_offset, WHEEL_LINES)
        self._draw()

    def on_mouse_scroll_up(self, event: events.MouseScrollUp) -> None:
        self._dashboard.wheel(*event.screen_offset, -WHEEL_LINES)
        self._draw()

    def _draw_if_aged(self) -> None:
        if self._dashboard.changes_by_itself:
            self._draw()

    def _draw(self) -> None:
        self._canvas.show(self._dashboard.draw(*self.size))
