"""Other people's text, for a terminal."""

import re

from rich.text import Text

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def text(content: object, style: str = "") -> Text:
    """Repositories write much of what is shown, so none of it may steer the terminal."""
    return Text(_CONTROL.sub(lambda match: ascii(match[0])[1:-1], str(content)), style)
