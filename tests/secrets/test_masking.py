import base64
import json
import string
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import given
from hypothesis import strategies as st

from takosumi.runner.masking import Masker
from takosumi.runner.masking.search import Search
from takosumi.runner.tofu import events
from takosumi.schemas.common import Diagnostic
from takosumi.secrecy import REDACTED, net

texts = st.text(st.characters(codec="utf-8"), max_size=30)
# The `~` keeps a secret from being part of the placeholder, or an ordinary word.
secrets = st.text(string.printable + "é鍵", min_size=8, max_size=40).map(lambda s: f"~{s}~")


def given_as(texts):
    return Masker(secret for text in texts for secret in net.of_credential("KEY", text))


def marked(texts):
    return Masker(net.of_marked("attribute", "a.b.c", texts, ()))


@given(st.lists(secrets, min_size=1, max_size=4), texts, st.booleans())
def test_no_spelling_of_a_secret_survives(hidden, between, is_given):
    masker = given_as(hidden) if is_given else marked(hidden)
    for spell in (str, quote, quote_plus, lambda text: json.dumps(text)[1:-1]):
        masked = masker.text(between.join(["said:", *map(spell, hidden), "end"]))

        assert not any(spell(secret) in masked for secret in hidden)
        assert masked.startswith("said:")
        assert masked.endswith("end")


@given(
    secrets, st.binary(max_size=7), st.sampled_from([base64.b64encode, base64.urlsafe_b64encode])
)
def test_base64_is_masked_wherever_the_secret_lies_in_it(secret, prefix, encode):
    masked = marked([secret]).text(encode(prefix + secret.encode()).decode())

    before, _, after = masked.partition(REDACTED)
    assert len(before) <= len(prefix) * 4 // 3 + 1
    assert len(after.rstrip("=")) <= 1


@given(secrets, st.text("ghijk \n", max_size=40))
def test_other_text_is_left_alone(secret, text):
    assert given_as([secret + "0" * 16, "0" * 8]).text("#".join(text)) == "#".join(text)


def test_overlapping_secrets_leave_no_rest():
    assert given_as(["ab-cd", "cd-ef"]).text("<ab-cd-ef>") == f"<{REDACTED}>"


def test_a_secret_that_jsonencode_escaped_is_masked():
    assert given_as(["a<b&c>d"]).text(r'{"p":"a\u003cb\u0026c\u003ed"}') == f'{{"p":"{REDACTED}"}}'


def test_a_long_secret_is_masked_to_its_end():
    secret = "".join(f"{number:x}." for number in range(15_000))

    assert given_as([secret]).text(f"<{secret}>") == f"<{REDACTED}>"


def test_base64_that_is_wrapped_into_lines_is_masked():
    secret = "".join(f"{number:x}." for number in range(60))
    lines = base64.encodebytes(secret.encode()).decode().splitlines()

    assert [given_as([secret]).text(line)[:10] for line in lines] == [REDACTED] * 3


def test_a_keys_lines_are_masked_but_not_what_every_key_starts_with():
    masker = given_as(["-----BEGIN KEY-----\r\nMIIEvQIBADANBgkqhkiG9w0B\r\n-----END KEY-----"])

    assert masker.text("> MIIEvQIBADANBgkqhkiG9w0B") == f"> {REDACTED}"
    assert masker.text("-----BEGIN KEY-----") == "-----BEGIN KEY-----"


@pytest.mark.parametrize(
    "holder",
    [
        "postgres://app:inner%2Dvalue@db/app",
        '{"type": "service_account", "client_secret": "inner-value"}',
        "users:\r\n- user:\r\n    token: inner-value\r\n",
        "[default]\naws_secret_access_key = inner-value\n",
        'export DB_PASSWORD="inner-value"\nexport DB=app\n',
    ],
)
def test_the_secret_inside_a_url_or_a_file_is_known_on_its_own(holder):
    assert given_as([holder]).text("bad inner-value for app") == f"bad {REDACTED} for app"


@given(st.sets(st.text("abé", min_size=1, max_size=9), max_size=12), st.text("abé", max_size=40))
def test_the_search_finds_every_pattern_at_every_place(patterns, text):
    plainly = {(at, it) for it in patterns for at in range(len(text)) if text.startswith(it, at)}

    assert sorted(Search(patterns).matches(text)) == sorted(plainly)


def test_a_secret_is_found_wherever_it_lies_in_a_long_text():
    for before in range(2**16 - 12, 2**16 + 2):
        assert given_as(["a-secret-1"]).text("." * before + "a-secret-1")[before:] == REDACTED


def test_an_instance_key_is_masked_and_the_rest_of_the_address_is_not():
    masker, address = given_as(["postgres"]), 'postgresql_role.a["postgres"]'
    event = {"type": "apply_start", "hook": {"resource": {"addr": address}, "action": "create"}}
    shown = f'postgresql_role.a["{REDACTED}"]'

    line = events.log_line(event, "apply", masker)

    assert (line.address, line.message) == (shown, f"{shown}: Creating")
    assert masker.diagnostic(Diagnostic(message="No", address=address)).address == shown


def test_the_log_repeats_neither_ids_nor_outputs_nor_half_a_line():
    hook = {"resource": {"addr": "a.b"}, "action": "create", "elapsed_seconds": 1, "id_value": "X"}
    raw = [
        json.dumps({"@message": "done [id=X]", "type": "apply_complete", "hook": hook}),
        json.dumps({"@message": "X", "type": "outputs", "outputs": {"a": {"value": "X"}}}),
        '{"@message": "X',
    ]

    lines = [events.log_line(events.parse(line.encode()), "apply", Masker()) for line in raw]

    assert [line and line.message for line in lines] == ["a.b: Created (1s)", None, None]
