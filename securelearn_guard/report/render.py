"""The table of report formats. Each is a module with `render(results, context) -> str`, loaded on use."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from typing import TYPE_CHECKING

from securelearn_guard.result import FileResult

if TYPE_CHECKING:
    from securelearn_guard.explain.rows import HtmlData


@dataclass(frozen=True)
class Context:
    """What a report needs beyond the results."""

    program: str = "securelearn-guard"  # how the user can call us; a hook's copy is not on their PATH
    options: tuple[str, ...] = ()  # the user's own, such as ("--label", "y"), repeated in suggested commands
    colour: bool = False
    in_python: bool = False  # the data may be no file, so the HTML page offers no command
    # By `FileResult.path` and `Place.index`. Only a person's terminal gets these, and with them the keys.
    texts: Mapping[str, Mapping[int, str]] = field(default_factory=dict)
    html_data: Mapping[str, HtmlData] = field(default_factory=dict)  # by `FileResult.path`, for the HTML page


FORMATS = ("text", "json", "markdown", "html", "sarif", "github", "junit")


def render(format: str, results: Sequence[FileResult], context: Context | None = None) -> str:
    """The whole report, ending in a newline unless it is empty."""
    module = import_module(f"{__package__}.{format}")
    return module.render(results, context or Context())
