"""What a well-behaved provider never sends: unverified addresses and wrong ID tokens."""

import time

import pytest
from joserfc import jwt
from joserfc.errors import JoseError
from joserfc.jwk import ECKey, KeySet, OctKey

from takosumi.base.errors import Conflict, Forbidden
from takosumi.ledger import accounts
from takosumi.ledger.access import Caller
from takosumi.ledger.accounts import identities
from takosumi.ledger.accounts.identities import Person
from takosumi.ledger.tables.accounts import AccountRow
from takosumi.workflows.people.upstream import read_id_token
from tests.signin.visitor import address
from tests.support.api import unique

ISSUER = "https://id.example.test"


def test_only_a_verified_address_finds_an_account_and_only_the_first_time(server):
    def recognise(email, verified=True, subject=None, issuer=ISSUER):
        person = Person(issuer, subject or unique(), email, verified)
        return identities.find_or_create_account(db, person, ["example.test"])

    with server.database.write() as db:
        ada, invited = accounts.ensure(db, f"k{address()}"), accounts.ensure(db, address())
        operator, subject = accounts.ensure(db, address(), operator=True), unique()
        db.update(AccountRow, invited.id, email_verified=False)
        for email, verified in (
            (ada.email, False),
            (address(), False),
            (None, True),
            (operator.email, True),
            (invited.email, False),
            (f"\N{KELVIN SIGN}{ada.email[1:]}", True),
            ("ada@notexample.test", True),
        ):
            with pytest.raises(Forbidden):
                recognise(email, verified)

        assert recognise(ada.email.upper(), subject=subject) == ada.id
        assert recognise(operator.email, False, subject) == ada.id
        assert recognise(address(), subject=subject, issuer="https://other.test") != ada.id
        with pytest.raises(Forbidden):
            recognise(ada.email)
        with pytest.raises(Conflict):
            identities.link(db, Caller(operator.id), Person(ISSUER, subject, None, False))


def test_an_id_token_must_be_signed_by_the_provider_for_this_client_and_this_sign_in():
    key, moment = ECKey.generate_key(), int(time.time())
    good = {
        "iss": ISSUER,
        "sub": "1",
        "aud": "us",
        "nonce": "n",
        "iat": moment,
        "exp": moment + 600,
    }

    def read(signer=key, alg="ES256", **changes):
        claims = {name: value for name, value in (good | changes).items() if value is not None}
        keys = KeySet([key]).as_dict(private=False)
        token = jwt.encode({"alg": alg, "kid": key.kid}, claims, signer)
        return read_id_token(token, keys, issuer=ISSUER, client_id="us", nonce="n")

    assert read()["sub"] == "1"
    for changes in (
        {"iss": "https://other.test"},
        {"aud": "them"},
        {"aud": ["us", "them"], "azp": "them"},
        {"nonce": "earlier"},
        {"nonce": None},
        {"sub": ""},
        {"exp": moment - 600},
        {"exp": None},
        {"signer": ECKey.generate_key()},
        {"signer": OctKey.generate_key(), "alg": "HS256"},
    ):
        with pytest.raises(JoseError):
            read(**changes)
