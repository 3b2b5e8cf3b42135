"""What counts as a secret, by name, by shape and by where it came from."""

import base64

import pytest

from takosumi.runner.masking import Masker
from takosumi.secrecy import net
from takosumi.secrecy.credentials import find_credential, without_credentials
from tests.support.interfaces import Declared, spec
from tests.support.leaks import leaks_in
from tests.support.repository import echo, thing, variable

SCHEMA = {
    "type": "object",
    "required": ["password"],
    "properties": {
        "password": {"type": "string", "minLength": 8, "description": "Your password"},
        "apiKey": {"$ref": "#/definitions/key", "title": "API key", "pattern": "^k[0-9a-f]{8}$"},
    },
}
ORDINARY = [
    {"auth": {"type": "oauth2", "scopes": ["mcp.invoke"], "header": "X-Api-Key"}},
    {"auth": "oauth2", "authorization": "Bearer", "credentials": "include", "secret": False},
    {"auth_domain": "login.example.test", "authMode": "oidc", "token_type": "access"},
    {"password_length": 2048, "max_tokens": 4096, "token_ttl": "3600s", "tokenizer": "bpe"},
    {
        "secret_name": "prod/db-a1B2c3",
        "secret": "arn:aws:secretsmanager:eu-west-1:1:secret:a-x1Y2z3",
    },
    {"secrets": ["db-password", "api-token"], "partition_key": "id", "key": "network/state"},
    {"public_key": "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIOMq", "kms_key_id": "9f8e7d6c5b4a"},
    {"token_url": "https://login.example.test/9f8e7d6c-5b4a/token", "token": "${TOKEN}"},
    {"endpoints": {"secretsmanager": "http://127.0.0.1:1"}, "skip_credentials": True},
    {"password": "Enter your password", "url": "postgres://user:password@host/db"},
    {"client_key": "~/.certs/client.pem", "note": "Use Bearer authentication-tokens here"},
    {"ssh_key": "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIOMq", "private_key": "~/.ssh/id_ed25519"},
    {"auth": "kerberos", "authorization": "COGNITO_USER_POOLS", "routing_key": "orders.created"},
    {"image_pull_secret": "regcred", "existingSecret": "db", "tls_secret": "shop-tls"},
    {"kms_master_key": "alias/aws/s3", "credentials": "creds.json", "secret_id": "prod/db-a1B2c3"},
    {"/oauth/token": "POST", "read:secrets": "read secrets", "output_tokens": 8192},
    {"version_pin": "1.2.3", "jsonwebtoken": "^9.0.0", "s3_key": "builds/3f9a8b7c6d5e.zip"},
    {"flags": "--require-password=true DB_PASSWORD=$secret ROOT_PASSWORD=/run/secrets/db"},
    {"api_keys": [{"name": "ci-a1B2c3", "scope": "read"}], "policy": '{"Action": "ssm:GetSecret"}'},
    SCHEMA,
]


@pytest.mark.parametrize("value", ORDINARY)
def test_a_name_that_only_speaks_of_a_credential_is_not_one(value):
    assert find_credential(value, by_name=True) is None
    assert without_credentials(value) == value


@pytest.mark.parametrize(
    ("value", "place"),
    [
        ({"client_key": "9f8e7d6c5b4a"}, "client_key"),
        ({"token": 123456}, "token"),
        ({"PGPASSWORD": "hunter"}, "PGPASSWORD"),
        ({"login": [{"accessKey": "abc"}]}, "login.0.accessKey"),
        ({"APIKeys": ["abc"]}, "APIKeys.0"),
        ({"db_password_2": "abc"}, "db_password_2"),
        ({"secret_key_base": "abc"}, "secret_key_base"),
        ({"db_passwords": {"app": "abc"}}, "db_passwords.app"),
        ({"password": {"value": "abc"}}, "password.value"),
        ({"env": [{"name": "DB_PASS", "value": "abc"}]}, "env.0.value"),
        ({"secrets": {"stripe": "x7Kq2Lp9Zw"}}, "secrets.stripe"),
        ({"datadog_key": "9f8e7d6c5b4a"}, "datadog_key"),
        ({"auth_url": "https://example.test/?code=abc"}, "auth_url"),
        ({"db_password": "Correct horse battery staple"}, "db_password"),
        ({"dbpass": "abc"}, "dbpass"),
        ({"create_user_password": "x7Kq2Lp9Zw"}, "create_user_password"),
        ({"secret_id": "6a174c20-f6de-a53c-74d2-6018fcceff64"}, "secret_id"),
        ({"passwords": {"database": "x7Kq2Lp9Zw"}}, "passwords.database"),
        ({"config": '{"db": {"password": "abc"}}'}, "config"),
        ({"script": "export PGPASSWORD=hunter22"}, "script"),
        ({"url": "postgres://a:$ecr3tXy9@db"}, "url"),
        ({"url": f"https://{'9f8e7' * 8}@git.example.test/a"}, "url"),
        ({"storage": f"AccountName=a;AccountKey={'Ab1+' * 10}=="}, "storage"),
        ({"header": "Basic dXNlcjpodW50ZXIyMjIy"}, "header"),
        ({"hub": "hf_" + "aB" * 17}, "hub"),
        ({"url": "https://me:hunter22@example.test"}, "url"),
        ({"url": "https://example.test/a?sig=0123456789abcdefg"}, "url"),
    ],
)
def test_a_credential_is_found_by_its_name_or_its_shape(value, place):
    assert find_credential(value, by_name=True) == place


@pytest.mark.parametrize(
    ("name", "value", "is_secret"),
    [
        ("AWS_REGION", "eu-west-1", False),
        ("PGUSER", "boss", False),
        ("OS_AUTH_URL", "https://keystone.example.test/v3", False),
        ("ARM_ENVIRONMENT", "public", False),
        ("TIMEOUT", "3600", False),
        ("PGPASSWORD", "eu-west-1", True),
        ("PGPASSWORD", "4711", True),
        ("PGPASSWORD", "required", True),
        ("API_KEY_FOR_CLOUD", "abcdefgh", True),
        ("DB_PASSWORD_APP_USER", "abcdefgh", True),
        ("HOOK_ENDPOINT", "https://example.test/?sig=abcdefgh", True),
        ("APP_DATABASE", "postgres://app:abcdefgh@db/app", True),
    ],
)
def test_only_the_settings_of_a_connection_stay_readable(name, value, is_secret):
    assert (value not in Masker(net.of_credential(name, value)).text(f"<{value}>")) is is_secret


def masker(value, name="it", in_clear="", **how):
    return Masker(net.of_variable(name, value, **{"marked": True} | how), in_clear)


def test_a_word_is_searched_for_as_a_word_and_not_once_it_stands_in_clear():
    text = r"postgres14, postgres.local, a\npostgres"

    assert masker("postgres").text(text) == r"postgres14, [REDACTED].local, a\n[REDACTED]"
    assert masker("postgres", in_clear="postgresql").text("postgres") == "[REDACTED]"
    assert masker("postgres", in_clear='engine = "postgres"').text(text) == text


def test_a_variable_that_nothing_marks_is_hidden_as_a_whole_value_however_ordinary_it_is():
    unmarked = {"marked": False, "given_as_secret": True, "in_clear": "postgres 4711"}

    assert masker("postgres", **unmarked).value(["postgres", "postgres.local"]) == [
        "[REDACTED]",
        "postgres.local",
    ]
    assert masker(4711, **unmarked).value([4711, "i-47110"]) == ["[REDACTED]", "i-47110"]
    assert masker(4711).value(4711) == 4711


def test_a_marked_user_name_is_not_searched_for_even_if_the_commit_lacks_it():
    assert masker("postgres", "db_username").text("postgres://db") == "postgres://db"
    assert masker("postgres", "db_password").text("postgres://db") == "[REDACTED]://db"


def test_a_secret_that_is_only_part_of_a_longer_token_does_not_stand_in_clear():
    for longer in ("summer-holiday-2024", "holiday-2024x"):
        assert masker("holiday-2024", in_clear=longer).text("holiday-2024") == "[REDACTED]"
    assert masker("holiday-2024", in_clear='"holiday-2024"').text("holiday-2024") == "holiday-2024"


def test_each_entry_of_a_secret_map_that_nothing_marks_is_hidden():
    users = {"alice": "Sunshine42", "database": "Xk9fQ2mZp7Lw4Rt8", "bob": "73920184"}
    ordinary = {"port": 5432, "env": "production", "where": "db.example.test"}
    found = masker(users | ordinary, marked=False, given_as_secret=True).value(users | ordinary)
    assert found == dict.fromkeys(users, "[REDACTED]") | ordinary

    mixed = {"url": "postgres://u:hunter22@h/db", "seed": "correct-horse-battery", "team": "a-team"}
    found = masker(mixed, marked=False, given_as_secret=True).value(mixed)
    assert found == {"url": "postgres://u:[REDACTED]@h/db", "seed": "[REDACTED]", "team": "a-team"}


@pytest.mark.parametrize(
    "part",
    ["Europe/Berlin", "example.com/v1", "0 3 * * *", "fd00:1234::/48", "on-call@example.test"],
)
def test_an_ordinary_part_of_a_marked_value_is_not_searched_for(part):
    assert masker({"password": "hunter22", "other": part}).text(part) == part


@pytest.mark.parametrize(
    ("secret", "printed"),
    [
        ("a: 1\npassword: swordfish # prod", "swordfish"),
        ('a: 1\n"api_token": "two words"', "two words"),
        ("db: {user: app, password: swordfish}", "swordfish"),
        ("password: |\n  swordfish\nport: 1", "swordfish"),
        ("[db]\r\npassword = sword fish ; old\r\n", "sword fish"),
        ("https://hooks.example.test/in/Xk9fQ2mZp7Lw4Rt8", "Xk9fQ2mZp7Lw4Rt8"),
        ("91g*AK({W9F#", r"91g\*AK\(\{W9F#"),
    ],
)
def test_a_credential_within_a_secret_is_hidden_on_its_own(secret, printed):
    assert masker(secret).text(f"<{printed}>") == "<[REDACTED]>"


def test_a_secrets_own_place_in_the_commit_does_not_make_it_public():
    once = 'default = "in-the-commit"'

    assert masker("in-the-commit", in_clear=once, committed=True).text(once) != once
    assert masker("in-the-commit", in_clear=once * 2, committed=True).text(once) == once
    assert masker("x7Kq2Lp9Zw", "password", "x7Kq2Lp9Zw " * 3).text("x7Kq2Lp9Zw") == "[REDACTED]"


def test_the_lines_that_a_secret_has_from_a_template_stay_readable():
    template = "apt-get install -y nginx\n"
    script = masker(f"{template}login with-a-long-secret\n", in_clear=template)

    assert script.text(template) == template
    assert script.text("> login with-a-long-secret") == "> [REDACTED]"


@pytest.mark.parametrize("url", ["http://me:p%40ss-1@proxy:3128", "me:p%40ss-1@proxy:3128"])
def test_only_the_password_of_a_proxy_is_secret(url):
    proxy = Masker(net.of_environment({"https_proxy": url, "NO_PROXY": "internal.test"}))

    assert proxy.text(f"{url} p@ss-1") == url.replace("p%40ss-1", "[REDACTED]") + " [REDACTED]"
    assert proxy.text("internal.test") == "internal.test"


def test_an_interface_takes_any_json_that_is_not_secret(api):
    assert Declared.new(api, spec(document={"all": ORDINARY})).status.phase == "Resolved"


def test_a_given_value_is_hidden_once_a_commit_marks_its_variable(api, repository):
    code = repository(variable("word") + echo())
    capsule = api.deploy(code, variables={"word": "readable"})
    assert api.config(capsule).variableMapping == {"word": "readable"}

    code.commit({"main.tf": variable("word", sensitive="true") + echo()})
    api.plan(capsule)

    assert api.config(capsule).variableMapping == {"word": "[REDACTED]"}


@pytest.mark.slow
def test_an_imported_state_is_masked_with_a_secret_that_was_rotated_before_any_apply(
    api, repository
):
    code = repository(
        variable("db_password")
        + echo("var.db_password")
        + thing("keyed", for_each="toset([var.db_password])")
    )
    state = api.state(api.deploy(code, name="old", variables={"db_password": "the-first"}).id)
    imported = api.post(f"{api.home}/state-imports", state).stateImport
    run = api.install(code, variables={"db_password": "the-first"}, initialStateId=imported.id)

    rotation = api.configure(api.capsule(run.capsuleId), {"db_password": "the-second"})

    assert rotation.changes["update"] == 1
    assert "the-first" not in f"{api.diff(rotation)} {api.addresses(run.capsuleId)}"


def test_a_secret_is_hidden_wherever_base64_wraps_the_text_around_it():
    secret = masker("swordfish", "password")
    for offset in range(45, 60):
        encoded = base64.encodebytes(b"x" * offset + b"swordfish" + b"y" * 70).decode()
        lines = [secret.text(f"out: {line}") for line in encoded.split()]
        joined = "".join(line.removeprefix("out: ") for line in secret.across_lines(lines))
        assert "[REDACTED]" in joined and not leaks_in({"log": joined.encode()}, ["swordfish"])
        assert joined.startswith("eHh4") and "eXl5" in joined
