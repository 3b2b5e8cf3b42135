"""Signing in at an upstream OIDC provider: the code flow, with PKCE, a nonce and a state.

All three derive from one secret in the browser's cookie. So the database holds none of them, and
an answer is of use only in the browser that asked for it.
"""

import hmac
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import timedelta
from string import punctuation
from typing import Any
from urllib.parse import quote, quote_plus, urlsplit

import httpx2
import structlog

from takosumi.base.errors import Forbidden, NotFound, Refusal
from takosumi.base.network import Guard, is_loopback
from takosumi.base.settings import UpstreamProvider
from takosumi.ledger.accounts import tickets
from takosumi.ledger.accounts.identities import Person
from takosumi.ledger.tables.signin import TicketFacts, TicketRow
from takosumi.workflows.services import Services

CALLBACK = "/oauth/upstream/callback"
LIFE = timedelta(minutes=15)
_ALGORITHMS = [
    *(family + size for family in ("RS", "PS", "ES") for size in ("256", "384", "512")),
    *("EdDSA", "Ed25519"),
]
log = structlog.get_logger()


class ProviderFailed(Refusal):
    status, code = 502, "upstream_failed"


def provider_of(s: Services, provider_id: str | None) -> UpstreamProvider:
    if provider_id not in s.settings.upstream_providers:
        raise NotFound("There is no such provider. Choose one on the sign-in page.")
    return s.settings.upstream_providers[provider_id]


def _derive(secret: str, purpose: str) -> str:
    return hmac.digest(secret.encode(), purpose.encode(), "sha256").hex()


@contextmanager
def _provider_errors(provider: UpstreamProvider) -> Iterator[None]:
    """The cause is for the operator: a stranger is not told about the server's network."""
    from joserfc.errors import JoseError

    try:
        yield
    except (
        httpx2.HTTPError,
        httpx2.InvalidURL,
        JoseError,
        Refusal,
        ValueError,
        KeyError,
        TypeError,
    ) as error:
        cause = f"{type(error).__name__}: {error}"[:300]
        log.warning("Sign-in through a provider failed", issuer=provider.issuer, cause=cause)
        raise ProviderFailed(
            "The provider could not be reached, or its answer was not valid. "
            "Try again, or ask an operator to read the server's log."
        ) from None


def _endpoint(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme != "https" and not (
        parts.scheme == "http" and is_loopback(parts.hostname or "")
    ):
        raise ValueError(f"{url} must use https")
    return url


def _fetch(method: str, url: str, **options: Any) -> dict[str, Any]:
    Guard(operator=True).resolve(urlsplit(_endpoint(url)).hostname or "")
    answer = httpx2.request(method, url, timeout=10, **options)
    document = answer.json() if "json" in answer.headers.get("content-type", "") else None
    if answer.status_code != 200 or not isinstance(document, dict):
        error = document.get("error") if isinstance(document, dict) else "no JSON object"
        raise ValueError(f"{url} answered {answer.status_code} ({error})")
    return document


def _discover(provider: UpstreamProvider) -> dict[str, Any]:
    issuer = provider.issuer.rstrip("/")
    metadata = _fetch("GET", f"{issuer}/.well-known/openid-configuration")
    if metadata["issuer"] not in (issuer, f"{issuer}/"):
        raise ValueError(f"the provider calls itself {metadata['issuer']}: set `issuer` to that")
    return metadata


def begin(
    s: Services, provider_id: str, back: str, link_to: str | None = None, *, afresh: bool = False
) -> tuple[str, str]:
    """Where to send the browser, and the secret for its cookie."""
    from authlib.oauth2.rfc7636 import create_s256_code_challenge

    provider = provider_of(s, provider_id)
    with _provider_errors(provider):
        url = httpx2.URL(_endpoint(_discover(provider)["authorization_endpoint"]))
    with s.database.write() as db:
        # Sealed, because the way back may be an invitation's link.
        facts = TicketFacts(provider=provider_id, back=s.vault.seal(back, "upstream").hex())
        secret = tickets.issue(db, "upstream", LIFE, link_to, facts)
    query = {
        "response_type": "code",
        "client_id": provider.client_id,
        "redirect_uri": s.public_url + CALLBACK,
        "scope": " ".join(dict.fromkeys(["openid", *provider.scopes])),
        "state": _derive(secret, "state"),
        "nonce": _derive(secret, "nonce"),
        "code_challenge": create_s256_code_challenge(_derive(secret, "verifier")),
        "code_challenge_method": "S256",
    }
    if afresh:  # or the provider's own session would answer, and nobody would be asked anything
        query["prompt"] = "login"
    return str(url.copy_merge_params(query)), secret


def return_path(s: Services, ticket: TicketRow) -> str:
    return str(s.vault.open(bytes.fromhex(ticket.facts.back or ""), "upstream"))


def read_id_token(
    token: str, keys: Any, *, issuer: str, client_id: str, nonce: str
) -> dict[str, Any]:
    from authlib.oidc.core import CodeIDToken
    from joserfc import jwt
    from joserfc.jwk import KeySet
    from joserfc.jws import JWSRegistry

    registry = JWSRegistry(algorithms=_ALGORITHMS, strict_check_header=False)
    signed = jwt.decode(token, KeySet.import_key_set(keys), registry=registry)
    required: Any = {"iss": {"essential": True, "value": issuer}, "sub": {"essential": True}}
    expected = {"client_id": client_id, "nonce": nonce}
    CodeIDToken(signed.claims, signed.header, required, expected).validate(leeway=120)
    return signed.claims


def _redeem(
    s: Services, provider: UpstreamProvider, metadata: dict[str, Any], code: str, secret: str
) -> dict[str, Any]:
    auth = None
    form = {
        "grant_type": "authorization_code",
        "code": code,
        "redirect_uri": s.public_url + CALLBACK,
        "code_verifier": _derive(secret, "verifier"),
        "client_id": provider.client_id,
    }
    if provider.client_secret:
        password = provider.client_secret.get_secret_value()
        # Where both work, the form is safer: providers disagree on how Basic is encoded.
        if "client_secret_post" in metadata.get("token_endpoint_auth_methods_supported", ()):
            form["client_secret"] = password
        else:
            auth = quote_plus(form.pop("client_id")), quote_plus(password)
    return _fetch("POST", metadata["token_endpoint"], data=form, auth=auth)


def _identify(
    s: Services, provider: UpstreamProvider, answer: Mapping[str, str], secret: str
) -> Person:
    metadata = _discover(provider)
    issuer = metadata["issuer"]
    names_itself = "iss" in answer or metadata.get("authorization_response_iss_parameter_supported")
    if names_itself and answer.get("iss") != issuer:  # RFC 9207
        raise ValueError("the answer came from another issuer")
    tokens = _redeem(s, provider, metadata, answer["code"], secret)
    claims = read_id_token(
        tokens["id_token"],
        _fetch("GET", metadata["jwks_uri"]),
        issuer=issuer,
        client_id=provider.client_id,
        nonce=_derive(secret, "nonce"),
    )
    subject = claims["sub"]
    is_enough = {"email", "email_verified"} <= claims.keys() or _is_trusted(
        provider, claims.get("email")
    )
    if not is_enough and "userinfo_endpoint" in metadata:
        # Quoted, because the error about a malformed header would show the token.
        bearer = {"Authorization": f"Bearer {quote(tokens['access_token'], punctuation)}"}
        claims = _fetch("GET", metadata["userinfo_endpoint"], headers=bearer)
    if claims["sub"] != subject or not (isinstance(subject, str) and subject.isprintable()):
        raise ValueError("the subject is malformed, or UserInfo names another")
    email = claims.get("email")
    email = email if isinstance(email, str) and email.isprintable() else None
    is_verified = claims.get("email_verified") in (True, "true") or _is_trusted(provider, email)
    return Person(issuer, subject, email, is_verified)


def _is_trusted(provider: UpstreamProvider, email: object) -> bool:
    """Entra ID never says that an address is verified, and Okta not of its directory's users."""
    if not (isinstance(email, str) and email.isascii() and email.count("@") == 1):
        return False
    return email.partition("@")[2].lower() in map(str.lower, provider.trusted_email_domains)


def finish(s: Services, secret: str, answer: Mapping[str, str]) -> tuple[TicketRow, Person]:
    ticket = None
    if hmac.compare_digest(answer.get("state", "").encode(), _derive(secret, "state").encode()):
        with s.database.write() as db:
            ticket = tickets.redeem(db, "upstream", secret)
    if ticket is None:
        raise Refusal("This sign-in has expired, or was started in another browser. Start again.")
    provider = provider_of(s, ticket.facts.provider)
    if answer.get("error") == "access_denied":
        raise Forbidden("The provider did not sign you in. Try again, or sign in another way.")
    with _provider_errors(provider):
        if "error" in answer:
            raise ValueError(f"the provider answered {answer['error']!r}")
        return ticket, _identify(s, provider, answer, secret)
