"""The Git addresses that a Source may have."""

import re
from dataclasses import dataclass
from urllib.parse import unquote, urlsplit

from takosumi.base.errors import Invalid
from takosumi.base.network import Guard

_PORTS = {"https": 443, "http": 80, "ssh": 22}
_HOST = r"(?:\w[\w.-]*|\[[0-9a-fA-F:.]+\])"
_USER = r"\w[\w.+-]*"
# Stricter than git, so that git, curl and ssh cannot read another host out of it than we do.
_URL = re.compile(rf"(?:https?://|ssh://(?:{_USER}@)?){_HOST}(?::\d{{1,5}})?/[^?#\\]*", re.ASCII)
_SCP = re.compile(rf"{_USER}@(\w[\w.-]*):[^-:][^\\]*", re.ASCII)


@dataclass(frozen=True)
class GitUrl:
    text: str
    scheme: str
    host: str = ""
    port: int | None = None

    @classmethod
    def parse(cls, text: str) -> "GitUrl":
        if not text.isprintable():
            raise Invalid("The URL holds a line break or an invisible character. Type it again.")
        if text.startswith("file:///"):
            return cls(text, "file")
        if re.match(r"https?://[^/]*@|\w+://[^/@]*:[^/]*@", text):
            raise Invalid(
                "The URL holds a user name or password. Put the credential in a Connection "
                "(`takosumi connection add-git`) and give the URL without it."
            )
        if scp := _SCP.fullmatch(text):
            return cls(text, "ssh", scp[1].lower(), 22)
        if _URL.fullmatch(text):
            try:
                parts = urlsplit(text)
                port = parts.port or _PORTS[parts.scheme]
                return cls(text, parts.scheme, parts.hostname or "", port)
            except ValueError:
                pass
        raise Invalid(
            "The URL is not a Git address. Use https://host/path, ssh://user@host/path or "
            "user@host:path, without a query or fragment."
        )

    def check(self, guard: Guard) -> None:
        if self.scheme == "file":
            if not guard.operator:
                raise Invalid("Only an operator can use a file:// URL. Use https or ssh.")
            guard.check_path(unquote(self.text.removeprefix("file://")).replace("\0", ""))
            return
        guard.check_name(self.host, self.port)
        if self.scheme == "http" and not guard.trusts(self.host, self.port):
            raise Invalid(
                f"http:// is not encrypted. Use https, or ask an operator to add {self.host} "
                "to TAKOSUMI_GIT_ALLOWED_HOSTS."
            )
