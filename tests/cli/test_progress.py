import io
import threading

import pytest

from securelearn_guard.cli import console


class Screen(io.StringIO):
    def __init__(self, is_terminal):
        super().__init__()
        self.isatty = lambda: is_terminal
        self.painted = threading.Event()

    def write(self, text):
        if "reading" in text:
            self.painted.set()
        return super().write(text)


def shown(monkeypatch, *, is_terminal, patience, wait):
    screen = Screen(is_terminal)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr("sys.stderr", screen)
    monkeypatch.setattr(console, "PATIENCE", patience)
    with console.progress() as tell:
        tell("reading \x1b[2J.csv")
        screen.painted.wait(wait)
    return screen.getvalue()


def test_long_work_is_shown_on_a_terminal_and_then_erased(monkeypatch):
    text = shown(monkeypatch, is_terminal=True, patience=0, wait=30)
    assert "reading \\x1b[2J.csv" in text
    assert text.endswith("\r\x1b[K")


@pytest.mark.parametrize(("is_terminal", "patience"), [(False, 0), (True, 60)])
def test_nothing_is_shown_in_a_log_or_for_quick_work(monkeypatch, is_terminal, patience):
    assert shown(monkeypatch, is_terminal=is_terminal, patience=patience, wait=0.3) == ""
