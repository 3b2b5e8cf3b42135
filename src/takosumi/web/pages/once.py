"""Every form is safe to send twice: the second click gets the answer of the first.

A browser drops the first answer when the button is pressed again, and with it a session's cookie or
a secret that is shown once. So each page marks its forms with a random key, by which that answer is
found again.
"""

import asyncio
import re
import secrets
from collections.abc import Awaitable, Callable
from contextlib import suppress

from fastapi import Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.datastructures import FormData

from takosumi.base.errors import Conflict
from takosumi.base.retry import TRANSIENT
from takosumi.workflows.people.form_answers import Answer, Submission
from takosumi.workflows.services import Services

FIELD = "_once"
_FORM = re.compile(r'<form\b[^>]*\bmethod="post"[^>]*>')
_PAUSE, _PAUSES = 0.2, 300


def mark_forms(html: str) -> str:
    """Users' text is escaped, so whatever reads as a form here is one of ours."""
    return _FORM.sub(
        rf'\g<0><input type="hidden" name="{FIELD}" value="{secrets.token_urlsafe(24)}">', html
    )


def without_key(form: FormData) -> FormData:
    return FormData([item for item in form.multi_items() if item[0] != FIELD])


def _replayed(answer: Answer) -> Response:
    response = Response(answer.body, answer.status)
    response.raw_headers = [(k.encode("latin-1"), v.encode("latin-1")) for k, v in answer.headers]
    return response


async def answer_once(
    s: Services,
    request: Request,
    form: FormData,
    account_id: str | None,
    handle: Callable[[], Awaitable[Response]],
) -> Response:
    if not isinstance(key := form.get(FIELD), str) or len(key) < 32:
        return await handle()
    fields = [[n, v if isinstance(v, str) else [v.filename, v.size]] for n, v in form.multi_items()]
    request_digest = s.vault.fingerprint([account_id, request.url.query, fields])
    sent = Submission(s, f"{key} {request.url.path}", request_digest)
    for _ in range(_PAUSES):
        if isinstance(found := await run_in_threadpool(sent.claim), Answer):
            return _replayed(found)
        if found == "mine":
            break
        await asyncio.sleep(_PAUSE)
    else:
        raise Conflict(
            "This form was already sent, and is still being carried out. Look again shortly."
        )
    kept = None
    try:
        response = await handle()
        if response.status_code < 400:  # a refusal has changed nothing, so it can be tried again
            body = bytes(response.body).decode()
            kept = Answer(status=response.status_code, headers=response.headers.items(), body=body)
        return response
    finally:
        with suppress(*TRANSIENT):
            await run_in_threadpool(sent.settle, kept)
