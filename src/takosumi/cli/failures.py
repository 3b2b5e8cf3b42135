"""Turning an error into a message and an exit code."""

import os
import sys

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from takosumi.base.errors import Failure, Refusal, SetupError, Unavailable
from takosumi.cli import terminal
from takosumi.cli.profile import URL
from takosumi.cli.terminal import Exit, Stop, advice, err, text
from takosumi.client import ApiError, Unreachable
from takosumi.schemas.problems import describe


def _problem(item: ErrorDetails) -> str:
    """Without the value, which may be secret."""
    message = describe(item)
    place = ".".join(map(str, item["loc"])).replace("_", " ")
    return f"The {place} is not valid: {message.rstrip('.')}." if place else message


def _explain(error: BaseException) -> tuple[Exit, str]:
    match error:
        case Stop():
            return error.code, str(error)
        case ApiError(code="invalid_session"):
            step = "Run `takosumi login` first, or use the dashboard's Account page."
            return Exit.DENIED, f"You must be signed in for this: a token is not enough. {step}"
        case ApiError(status=401 | 403):
            return Exit.DENIED, error.message
        case ApiError(status=502 | 503 | 504):
            return Exit.UNREACHABLE, error.message
        case ApiError(status=500, request_id=str()):
            return Exit.FAILED, f"{error.message} (request {error.request_id})"
        case ApiError():
            return Exit.FAILED, error.message
        case Unreachable():
            other = f"check {URL}" if os.environ.get(URL) else "`takosumi login` to another"
            return Exit.UNREACHABLE, f"{error}. Start it with `takosumi serve`, or {other}."
        case ValidationError():
            return Exit.USAGE, " ".join(map(_problem, error.errors()))
        case SetupError() | Refusal() | Failure() | Unavailable():
            return Exit.FAILED, str(error)
        case OSError():
            cause = error.strerror or str(error)
            return Exit.FAILED, f"{error.filename}: {cause}." if error.filename else cause
        case KeyboardInterrupt() | EOFError():
            return Exit.INTERRUPTED, "Interrupted."
    raise error


def report(error: BaseException) -> int:
    code, message = _explain(error)
    if "--json" in sys.argv and not (isinstance(error, Stop) and error.reported):
        name = error.code if isinstance(error, ApiError) else code.name.lower()
        terminal.print_json({"error": {"code": name, "message": message}})
    label = "" if code in (Exit.NOT_APPLIED, Exit.INTERRUPTED) else "Error: "
    err.print(text("") + text(label, "bold red") + advice(message))
    return code
