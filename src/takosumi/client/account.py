"""Sessions and personal access tokens. Managing tokens needs a session as the client's token."""

from collections.abc import Iterator

from takosumi.client.transport import Transport, path
from takosumi.schemas import tokens as t
from takosumi.schemas.people import SessionList, SignIn


class AccountRoutes(Transport):
    """Tokens and sessions"""

    def tokens(self) -> Iterator[t.Token]:
        page = self._call(t.TokenPage, "GET", "/account/tokens")
        yield from page.tokens
        while page.next_cursor:
            page = self._call(t.TokenPage, "GET", "/account/tokens", cursor=page.next_cursor)
            yield from page.tokens

    def token_scopes(self) -> list[t.Scope]:
        return self._call(t.ScopeCatalog, "GET", "/account/tokens/scopes").scopes

    def create_token(self, request: t.TokenCreate) -> t.TokenCreated:
        return self._call(t.TokenCreated, "POST", "/account/tokens", request)

    def revoke_token(self, token_id: str) -> t.Token:
        return self._call(
            t.TokenEnvelope, "POST", path("/account/tokens/{}/revoke", token_id)
        ).token

    def current_token(self) -> t.TokenAuthority:
        return self._call(t.TokenAuthority, "GET", "/account/tokens/current")

    def sessions(self) -> list[SignIn]:
        return self._call(SessionList, "GET", "/account/sessions").sessions

    def end_session(self, session_id: str) -> None:
        self._do("DELETE", path("/account/sessions/{}", session_id))
