"""What a model found wrong with a value, in words. They never hold the value or a pattern."""

from collections.abc import Mapping
from typing import Any

_FORMS = {
    r"^[a-z0-9-]+$": "use only lower-case letters, digits and hyphens",
    r"^[a-z0-9][a-z0-9-]*$": "use lower-case letters, digits and inner hyphens",
    r"^[a-z0-9][a-z0-9-]{1,38}$": "use 2 to 39 lower-case letters, digits and inner hyphens",
    r"^[a-z0-9][a-z0-9-]{0,62}$": "use up to 63 lower-case letters, digits and inner hyphens",
    r"^[^\W\d][\w-]*$": "use letters, digits, underscores and hyphens, and start with a letter",
    r"^[A-Z_][A-Z0-9_]*$": "use capitals, digits and underscores, and do not start with a digit",
    r"^[A-Za-z][A-Za-z0-9_.-]{0,127}$": "use up to 128 letters, digits, dots, underscores and "
    "hyphens, and start with a letter",
    r"^[\w.~$&+=:@-]{1,128}$": "use up to 128 letters, digits and the signs _ . ~ $ & + = : @ -",
    r"^[\x21\x23-\x5b\x5d-\x7e]{1,256}$": "use up to 256 ASCII characters, without spaces, double "
    "quotes or backslashes",
    r"^[0-9a-f]{40}$": "give the commit's whole id of 40 characters",
    r"^(/([^~/]|~[01])*)*$": "give a JSON pointer, such as /urls/0",
    r"^[^-]": "do not start with a hyphen",
    r"^$|^.+:[A-Z_][A-Z0-9_]*$": "write CONNECTION:KEY, with the key in capitals",
    r"^$|^(s3|gcs|azurerm|https?|local|pg|remote)://\S": "start with s3://, gcs://, azurerm://, "
    "http://, https://, local://, pg:// or remote://",
    r"^[a-z][a-z0-9+.-]*:[!-~]+$": "give a URI, such as https://example.com",
    r"^https?://[^\s/@$]+(/[^\s$]*)?$": "give an HTTP or HTTPS URL without a user name",
    r"^\d+\.\d+(\.\d+)?$": "give a version, such as 1.11 or 1.11.5",
}
UNKNOWN_FORM = "is not in the form that this field takes"


def describe(problem: Mapping[str, Any]) -> str:
    """For one of a ValidationError's errors."""
    if problem["type"] == "string_pattern_mismatch":
        return _FORMS.get(problem["ctx"]["pattern"], UNKNOWN_FORM)
    return str(problem["msg"]).removeprefix("Value error, ")
