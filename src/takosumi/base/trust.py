"""A company's own certificate authorities, beside the public ones, for all we start or call."""

import os
import ssl
from pathlib import Path

import certifi
import platformdirs

from takosumi.base import files
from takosumi.base.errors import SetupError
from takosumi.base.ids import digest

# Each names the whole list for some program: OpenSSL and Go, git, curl, Python, Node.js.
VARIABLES = (
    "SSL_CERT_FILE",
    "GIT_SSL_CAINFO",
    "CURL_CA_BUNDLE",
    "REQUESTS_CA_BUNDLE",
    "NODE_EXTRA_CA_CERTS",
)


def _folder() -> Path:
    return platformdirs.user_cache_path("takosumi") / "authorities"


def extend(ca_file: Path | None) -> None:
    """Points this process's environment at one file that has them all."""
    if ca_file is None:
        return
    try:
        own = ca_file.read_text("utf-8-sig", "replace").encode("ascii", "ignore").decode()
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=own)
    except (OSError, ValueError) as error:
        cause = getattr(error, "filename", None) and getattr(error, "strerror", None)
        raise SetupError(
            f"ca_file {ca_file}: {cause or 'it holds no certificate in PEM form'}."
        ) from None
    public = [
        ssl.get_default_verify_paths().cafile or certifi.where(),
        os.environ.get("GIT_SSL_CAINFO"),
    ]
    lists = [
        Path(name).read_bytes() for name in dict.fromkeys(public) if name and Path(name).is_file()
    ]
    content = b"\n".join([*lists, own.encode()])
    bundle = _folder() / f"{digest(content)[-16:]}.pem"
    if not bundle.exists():
        bundle.parent.mkdir(parents=True, exist_ok=True)
        files.write_durably(bundle, content)
    os.environ.update(dict.fromkeys(VARIABLES, str(bundle)))


def environment() -> dict[str, str]:
    """For a child that starts with none of our environment."""
    found = {
        name: os.environ[name] for name in ("SSL_CERT_FILE", "SSL_CERT_DIR") if os.environ.get(name)
    }
    bundle = found.get("SSL_CERT_FILE", "")
    return found | (dict.fromkeys(VARIABLES, bundle) if Path(bundle).parent == _folder() else {})
