"""Builds a page that needs nothing but itself, and that may run and load nothing else."""

from base64 import b64encode
from collections.abc import Sequence
from hashlib import sha256
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from securelearn_guard.report.escape import visible

FOLDER = Path(__file__).parent


def page(template: str, styles: Sequence[str], scripts: Sequence[str], **values: Any) -> str:
    """Fill in a template of this folder that extends `base.html`."""
    environment = Environment(
        loader=FileSystemLoader(FOLDER),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        finalize=lambda value: visible(value) if type(value) is str else value,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    style, script = _join(styles), _join(scripts)
    policy = (
        f"default-src 'none'; style-src {_digest(style)}; script-src {_digest(script)}; "
        "img-src data:; base-uri 'none'; form-action 'none'"
    )
    html = environment.get_template(template).render(style=style, script=script, policy=policy, **values)
    # ASCII survives whatever encoding a redirected stdout has.
    return html.encode("ascii", "xmlcharrefreplace").decode()


def _join(names: Sequence[str]) -> str:
    return "\n".join((FOLDER / name).read_text(encoding="ascii") for name in names)


def _digest(source: str) -> str:
    return f"'sha256-{b64encode(sha256(source.encode()).digest()).decode()}'"
