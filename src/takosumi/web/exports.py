"""An audit trail as a file of JSON lines."""

import itertools
from collections.abc import Callable

from fastapi.responses import StreamingResponse

from takosumi.base.paging import Window, every_page
from takosumi.schemas import codec
from takosumi.schemas.activity import AccountEventPage, ActivityPage
from takosumi.web.errors import NO_STORE

MEDIA_TYPE = "application/x-ndjson"


def as_lines(read: Callable[[Window], ActivityPage | AccountEventPage]) -> StreamingResponse:
    pages = every_page(read)
    first = next(pages)  # while a refusal can still be the answer
    chunks = (
        b"".join(codec.dumps(event) + b"\n" for event in page.events)
        for page in itertools.chain([first], pages)
    )
    headers = NO_STORE | {"Content-Disposition": 'attachment; filename="activity.jsonl"'}
    return StreamingResponse(chunks, media_type=MEDIA_TYPE, headers=headers)
