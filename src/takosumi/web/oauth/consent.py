"""The page that asks before a Capsule's app may make changes in a person's name."""

from dataclasses import dataclass

from fastapi import Request, Response

from takosumi.web.pages.rendering import render
from takosumi.web.pages.routing import visit_of


@dataclass(frozen=True)
class ConsentRequest:
    email: str
    capsule: str
    workspace: str
    role: str
    scopes: list[str]
    parameters: dict[str, str]


def respond(request: Request, answer: Response | ConsentRequest) -> Response:
    if isinstance(answer, Response):
        return answer
    visit_of(request)
    back = answer.parameters["redirect_uri"]
    return render(request, "consent.html", form_action=[back], question=answer, back=back)
