import pytest

from tests.support.markup import MARKUP
from tests.support.oauth import refusal, static_client

BROWSER = {"Accept": "text/html,application/xhtml+xml,*/*;q=0.8", "Sec-Fetch-Dest": "document"}


@pytest.mark.parametrize(
    ("changes", "status", "said"),
    [
        ({"workspace_id": "ws_other"}, 403, "Ask one of its owners to add you."),
        ({"client_id": "unknown"}, 400, "The app is not registered here"),
        ({"redirect_uri": f"https://elsewhere.example.test/{MARKUP}"}, 400, "invalid_request"),
        ({"state": ["one", "two"]}, 400, "only once"),
    ],
)
def test_a_person_is_refused_with_a_page_and_a_program_with_json(server, changes, status, said):
    client, person = static_client(server), server.sign_up(session=True)

    page = client.authorize(person, BROWSER, **changes)

    assert (page.status_code, page.headers["content-type"]) == (status, "text/html; charset=utf-8")
    assert said in page.text and person.email in page.text and MARKUP not in page.text
    assert "location" not in page.headers and 'href="https://' not in page.text
    japanese = client.authorize(None, BROWSER | {"Accept-Language": "ja"}, client_id="unknown")
    assert "サインインできません" in japanese.text
    assert refusal(client.authorize(person, **changes))[0] == status
    framed = client.authorize(person, BROWSER | {"Sec-Fetch-Dest": "iframe"}, **changes)
    assert refusal(framed)[0] == 400
