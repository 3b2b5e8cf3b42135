"""What a name says about its value. The last word decides: `db_password`, but `password_length`."""

import re
from functools import lru_cache
from typing import Literal

# `related` is a name such as `password_admin`, whose value may or may not be the password.
Meaning = Literal["credential", "related", "plain", "unknown"]

_WORD = re.compile(r"[A-Z]+s?(?![a-z])|[A-Z]?[a-z]+")
_KEY_KINDS = (
    "access|account|admin|api|app|application|auth|client|consumer|decryption|deploy|encryption"
    "|hmac|integration|licen[cs]e|master|private|secret|session|shared|signing|storage"
)
_CREDENTIAL = re.compile(
    r"(?:passw(?:or)?d|passphrase|passcode|secret|token|credential|authorization"
    rf"|(?:{_KEY_KINDS}) ?key|session ?id|connection ?string|kubeconfig|mnemonic)s?$"
    r"|(?:admin|bind|db|ftp|ldap|mail|mysql|pg|redis|root|smtp|user)(?:pass|pwd?)$"
    r"|\b(?:pass|pw|pwd|pin|psk|pat|auth|creds|dsn)$"
)
_SECRET_WORD = re.compile(r"passw|passphrase|secret|token|credential|\b(?:auth|keys?|salt)\b")
# These say in which form or for which stage a value is meant, and not what it is.
_QUALIFIER = re.compile(
    r"(?: ?\b(?:values?|default|const|data|string|text|plain|plaintext|raw|content|json|b|base|hex"
    r"|pem|hash|wo|v|old|new|current|previous|primary|secondary|prod|production|staging|dev))+$"
)
_SWITCH = re.compile(
    r"(?:max|min|num|is|has|use|enable|disable|create|manage|require|allow|skip|rotate) "
)
# These name a secret that is kept elsewhere, or a permission.
_POINTER = re.compile(r"(?:existing|pull|tls) secrets?$|^(?:read|write) secrets$")
_PLAIN = re.compile(
    r"\b(?:id|identifier|arn|name|username|user|owner|email|host|hostname|domain|fqdn|address|ip"
    r"|port|region|zone|location|env|environment|stage|project|namespace|bucket|database|engine"
    r"|type|mode|sslmode|timezone|schedule|method|version|length|size|count|ttl|path|file|prefix|suffix|ref|scope|audience"
    r"|issuer|header|description|title|label|pattern|format|fingerprint|public key|kms key"
    r"|image|digest|sha|commit|revision|tag|checksum|etag)s?$"
)
_IDENTIFIER = re.compile(
    r"\b(?:id|identifier|arn|name|host|hostname|domain|fqdn|address|ip|bucket|url|uri|endpoint|link)$"
)
_SETTING = re.compile(
    r"(?:REGION|REGION_NAME|ZONE|HOST|HOSTNAME|PORT|USER|USERNAME|EMAIL|DATABASE|SSLMODE|PROFILE"
    r"|ENVIRONMENT|LOCATION|NAMESPACE|ORGANIZATION|ADDR|DEFAULT_OUTPUT"
    r"|PROJECT|PROJECT_NAME|DOMAIN_NAME|CLOUD|OWNER|ARN|ENDPOINT|ENDPOINT_URL\w*|AUTH_URL"
    r"|(?:ACCOUNT|ZONE|PROJECT|TENANT|SUBSCRIPTION|ORGANIZATION|CLIENT)_ID)$"
)


def _words(name: str) -> str:
    return " ".join(_WORD.findall(name[-128:])).lower()


@lru_cache(4096)
def meaning(name: str) -> Meaning:
    words = _words(name)
    stem = _QUALIFIER.sub("", words)
    if _CREDENTIAL.search(words) or _CREDENTIAL.search(stem):
        return "related" if _SWITCH.match(words) or _POINTER.search(words) else "credential"
    if _PLAIN.search(words) or _PLAIN.search(stem):
        return "plain"
    return "related" if _SECRET_WORD.search(words) else "unknown"


def mentions_secret(name: str) -> bool:
    return meaning(name) == "credential" or bool(_SECRET_WORD.search(_words(name)))


@lru_cache(4096)
def is_transparent(name: str) -> bool:
    """Such as `value`, or a list's index: the name above it is the one that counts."""
    return not _QUALIFIER.sub("", _words(name))


def is_collection(name: str) -> bool:
    """Each entry of `db_passwords` is a password. Those of `secrets` are as often just names."""
    return meaning(name) == "credential" and _words(name).endswith(("passwords", "tokens", "keys"))


@lru_cache(4096)
def identifies(name: str) -> bool:
    """Whether a resource's attribute of this name says what or where the resource is."""
    return bool(_IDENTIFIER.search(_words(name))) and not mentions_secret(name)


def is_setting(env_name: str) -> bool:
    """All of a Connection is secret but for these, which would be masked out of every ARN."""
    return bool(_SETTING.search(env_name)) and not re.search("KEY|PASS|SECRET|TOKEN", env_name)
