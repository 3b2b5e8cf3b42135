"""What a text says about itself: a credential, an ordinary value, or something unguessable."""

import re
from collections.abc import Iterator
from itertools import pairwise

from takosumi.secrecy import REDACTED

Span = tuple[int, int]

_PLACEHOLDER = (
    r"(?![%{<*/\"'(\[]|\$(?:[{(A-Z_\d]|[a-z_]+(?!\w))"
    r"|(?i:password|pass|pwd|secret|token|x+|redacted|true|false|null|none)(?![^\s@;&\"']))"
)
# Each is tried only on a text that holds one of its cues. Group 1, if any, is the secret part.
_CREDENTIALS = [
    (cues.split(), re.compile(pattern))
    for cues, pattern in {
        "PRIVATE": r"-----BEGIN [A-Z ]{0,32}PRIVATE KEY(?: BLOCK)?-----"
        r"(?:[\w\s+/=\\:,]|-(?!----))*+(?:-----END [A-Z ]{0,48}-----)?",
        "eyJ": r"(?<![\w-])eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w-]{8,}",
        "@": rf"://[^\s/:@\"]{{0,256}}:(?:(?=%\w\w)|{_PLACEHOLDER})([^\s/@\"]{{1,256}})@",
        "s://": r"https://([A-Za-z0-9]{40,256})@",
        "Bearer Basic": r"\b(?:Bearer|Basic) "
        r"((?=[A-Za-z_.~+/-]{0,64}\d|[\w.~+/-]{0,64}[a-z][A-Z])[\w.~+/-]{16,})",
        "d= D=": rf"(?i:password|passwd|(?<=;)pwd)={_PLACEHOLDER}([^\s;&\"'\\]{{4,}})",
        "Key=": r"\b(?:Account|SharedAccess)Key=([A-Za-z0-9+/]{32,}=*)",
        "?": r"[?&](?i:sig|signature|x-amz-signature|x-goog-signature|(?:access_)?token|api_?key"
        r"|client_secret)=([\w%+/=.-]{16,})",
        "ghp_ gho_ ghu_ ghs_ ghr_ github_pat_ glpat- glrt- takpat_": r"\b(?:gh[pousr]_\w{20,}"
        r"|github_pat_\w{20,}|gl(?:pat|rt)-[\w-]{20,}|takpat_[\w-]{20,})",
        "tak sess_ whk_": r"\b(?:takat|takrt|taksrv|takcs|sess|whk)_[\w-]{43}(?![\w-])",
        "sk- k_live_": r"(?<![\w-])(?:sk-(?:proj-|ant-)?[\w-]{0,16}[A-Za-z0-9]{20,}[\w-]*"
        r"|[rs]k_live_[A-Za-z0-9]{20,})",
        "AIza xox xapp-": r"\bAIza[\w-]{35}|\b(?:xox[abprs]-|xapp-\d-)[\w-]{10,}",
        "hf_ pypi- SG.": r"\b(?:hf_[A-Za-z]{34}|pypi-AgE[\w-]{50,}|SG\.[\w-]{22}\.[\w-]{43})",
        ".atlasv1. AGE-SECRET-KEY-": r"\b(?:\w{14}\.atlasv1\.[\w-]{40,}|AGE-SECRET-KEY-1\w{58})",
        "hvs. npm_ dop_v1_": r"\b(?:hvs\.[\w-]{24,}|npm_[A-Za-z0-9]{36}|dop_v1_[0-9a-f]{64})",
        "hooks.slack.com": r"hooks\.slack\.com/services/\w{1,32}/\w{1,32}/(\w{20,})",
    }.items()
]
_CUE = re.compile("|".join(re.escape(cue) for cues, _ in _CREDENTIALS for cue in cues))
_ACCESS_KEY_ID = re.compile(r"\b(?:AKIA|ASIA)[A-Z0-9]{16}\b")
_NUMBER = re.compile(r"[+-]?\d+(?:\.\d+)?")
_WORD = re.compile(r"(?:[a-z]{1,15}|[A-Z]{1,15}|[A-Z][a-z]{1,14})\d{0,2}")
_ADDRESS = re.compile(
    r"arn:[\w-]*:[\w-]*:[\w-]*:\w*:\S*"
    r"|(?:projects|/subscriptions)/\S+"
    r"|[a-z]{1,12}(?:-[a-z]{1,12})?-(?:[0-9a-f]{8}|[0-9a-f]{17})"  # vpc-0a1b2c3d
    r"|[a-z]{2,12}(?:-gov)?-(?:north|south|east|west|central){1,2}-?\d-?[a-z]?"
    r"|(?:\d{1,3}\.){3}\d{1,3}(?:[/:]\d{1,5})?"
    r"|(?:[a-z0-9_-]{1,63}\.){1,16}[a-z]{2,12}\.?(?::\d{1,5})?(?:/[a-z_.-]*\d?){0,8}"
    r"|[a-z][a-z._+-]{0,63}@(?:[a-z0-9-]{1,63}\.){1,8}[a-z]{2,12}"
    r"|(?:[0-9a-f]{0,4}:){2,7}[0-9a-f]{0,4}(?:/\d{1,3})?"
    r"|(?:Africa|America|Asia|Atlantic|Australia|Etc|Europe|Pacific)/[A-Za-z_/]+"
    r"|(?:[\d*?/,-]{1,32} ){4,5}[\d*?/,-]{1,32}"  # a cron schedule
)
_URL = re.compile(r"[a-z][a-z0-9+]{0,16}://[^\s/@?#]+(/[^\s?#]*)?(\?\S*)?")
_REFERENCE = re.compile(
    r"\$\{.*\}|\$[A-Z_]+|\{\{.*\}\}|<.*>|\*+|(?:/[a-z_.-]+)+|(?:~|\.{1,2}|alias)(?:/[\w.-]+)+"
    r"|[\w./-]{1,256}\.(?:json|pem|key|crt|p12|ya?ml|txt|zip|jar|gz|tfstate)"
    r"|[\^~]?\d+\.\d+\.\d+|(?:ssh-(?:rsa|ed25519)|ecdsa-sha2-\w+) AAAA.*"
)
_SCHEMES = re.compile(
    r"(?i)true|false|null|none|yes|no|on|off|auto|default|required|optional|enabled|disabled"
    r"|include|omit|same-origin|string|header|query|cookie|basic|bearer|digest|oauth2?|oidc|saml"
    r"|jwt|m?tls|iam|aws_iam|anonymous|custom|token|password|api[_-]?key|client_credentials"
    r"|get|post|put|patch|delete"
)
_RUN = re.compile(r"[A-Za-z0-9+/_=!#$%&*?^~]{8,}")
_CLASS = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+|[!#$%&*?^~]+")


def credential_spans(text: str) -> Iterator[Span]:
    """Where a text holds what is a credential under any name."""
    if _CUE.search(text):
        for cues, pattern in _CREDENTIALS:
            if any(cue in text for cue in cues):
                yield from (found.span(found.lastindex or 0) for found in pattern.finditer(text))


def is_credential(text: str) -> bool:
    """An access key's id opens nothing and is not hidden, but it belongs beside its key."""
    return any(credential_spans(text)) or bool(_ACCESS_KEY_ID.search(text))


def merged(spans: list[Span]) -> list[Span]:
    joined: list[Span] = []
    for start, end in sorted(spans):
        if joined and start <= joined[-1][1]:
            joined[-1] = joined[-1][0], max(end, joined[-1][1])
        else:
            joined.append((start, end))
    return joined


def redact(text: str, spans: list[Span]) -> str:
    edges = [(0, 0), *merged(spans), (len(text), 0)]
    return REDACTED.join(text[left[1] : right[0]] for left, right in pairwise(edges))


def is_number(text: str) -> bool:
    return bool(_NUMBER.fullmatch(text))


def looks_random(text: str) -> bool:
    """Whether a stretch of it changes between letters, capitals and digits as no name does."""
    for run in _RUN.finditer(text[:512]):
        parts = _CLASS.findall(run[0])
        changes = len(parts) - run[0].count("_") - run[0].count("/")
        if changes >= 4 and sum(map(len, parts)) < 3.4 * len(parts):
            return True
    return False


def looks_generated(text: str) -> bool:
    """As a password generator writes it, and no digest or name does."""
    has_all = all(re.search(kind, text) for kind in ("[a-z]", "[A-Z]", "[0-9]"))
    return (
        has_all and 12 <= len(text) <= 128 and not re.search(r"[\s/:]", text) and looks_random(text)
    )


def is_address(text: str) -> bool:
    """A host, an email, an ARN, a region, a cloud's id, or a URL that holds nothing unguessable."""
    if len(text) > 2048:
        return False
    if url := _URL.fullmatch(text):
        return not url[2] and not looks_random(url[1] or "")
    return bool(_ADDRESS.fullmatch(text))


def is_url(text: str) -> bool:
    """Without a user or a query."""
    return bool((url := _URL.fullmatch(text)) and not url[2])


def stands_for_credential(text: str) -> bool:
    """It says how to authenticate, or where the credential is: `oauth2`, `${TOKEN}`, an ARN."""
    is_place = text.startswith(("arn:", "projects/")) and is_address(text)
    return is_place or is_url(text) or bool(_SCHEMES.fullmatch(text) or _REFERENCE.fullmatch(text))


def is_distinctive(text: str) -> bool:
    """Whether meeting it in another text is unlikely to be chance."""
    return len(text) >= 8 and not (is_number(text) or _WORD.fullmatch(text))
