"""The page that asks before a Capsule's app may make changes in a person's name."""

from fastapi import Request, Response
from fastapi.responses import RedirectResponse

from takosumi.web.errors import NO_STORE
from takosumi.web.oauth import refusal_page
from takosumi.web.oauth.protocol import send
from takosumi.web.pages.rendering import render
from takosumi.web.pages.routing import visit_of
from takosumi.workflows.issuer.messages import Answer, ConsentRequest, Redirect


def respond(request: Request, answer: Answer | Redirect | ConsentRequest) -> Response:
    if isinstance(answer, Answer):
        if isinstance(said := answer.body, dict) and refusal_page.is_wanted(request):
            return refusal_page.show(
                request, answer.status, said["error"], said["error_description"]
            )
        return send(answer)
    if isinstance(answer, Redirect):
        return RedirectResponse(answer.url, answer.status, NO_STORE)
    visit_of(request)
    back = answer.parameters["redirect_uri"]
    return render(request, "consent.html", form_action=[back], question=answer, back=back)
