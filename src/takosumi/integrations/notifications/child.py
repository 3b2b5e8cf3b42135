"""The process that sends. It reads an OutgoingMessage, and writes an Outcome."""

import resource
import signal
import sys

from takosumi.base.errors import Invalid
from takosumi.integrations.notifications import OutgoingMessage
from takosumi.integrations.notifications.outcomes import refusal
from takosumi.schemas import codec

_MEMORY = 512 * 1024 * 1024


def main() -> None:
    signal.alarm(int(sys.argv[1]))
    if sys.platform == "linux":  # macOS refuses it
        resource.setrlimit(resource.RLIMIT_DATA, (_MEMORY, _MEMORY))
    message = OutgoingMessage.model_validate_json(sys.stdin.buffer.read())
    if message.kind == "webhook":  # each is slow to load
        from takosumi.integrations.notifications.webhook import send
    else:
        from takosumi.integrations.notifications.chat import send
    try:
        outcome = send(message)
    except Invalid as error:
        outcome = refusal(error)
    sys.stdout.buffer.write(codec.dumps(outcome))


if __name__ == "__main__":
    main()
