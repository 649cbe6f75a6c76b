"""How the setting `encoder` names a model, and which extras run one."""

import re
from typing import Literal

Extra = Literal["text", "images"]
EXTRAS: tuple[Extra, ...] = ("text", "images")

# A name of this form is on the hub even if a folder has that path, which a change could add.
HUB_NAME = re.compile(r"(?P<model>\w[\w.-]*/\w[\w.-]*)(@(?P<revision>\w[\w./-]*))?", re.ASCII)
