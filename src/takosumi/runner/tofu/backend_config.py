"""Telling OpenTofu where a job's state backend is, as `init -backend-config` would.

TF_HTTP_* variables would also reach `terraform_remote_state`, and any OpenTofu that a script runs.
"""

import io
import re
import zipfile

from takosumi.runner.supervisor.folder import BackendAddress
from takosumi.schemas import codec

_URL = "http://127.0.0.1:{port}/takosumi-state"
_USER = "job"
# Each is set, or a Connection's TF_HTTP_* variable for another server would set it for ours.
_FIXED = {"username": _USER, "update_method": "POST", "retry_max": 2}
_FIXED |= {"retry_wait_min": 1, "retry_wait_max": 30, "lock_address": "", "unlock_address": ""}
_FIXED |= dict.fromkeys(
    ("client_ca_certificate_pem", "client_certificate_pem", "client_private_key_pem"), ""
)
_HASH_OF_THE_EMPTY_BLOCK = 2984870146  # if another backend wins over ours, plan refuses
# In MessagePack: from the address to the password, with the settings that sort between them.
_IN_PLAN = re.compile(
    rb"(address..http://127\.0\.0\.1:)\d{5}(/takosumi-state.{1,200}?password..)[0-9a-f]{48}",
    re.DOTALL,
)


def record(address: BackendAddress) -> bytes:
    config = _FIXED | {"address": _URL.format(port=address.port), "password": address.password}
    backend = {"type": "http", "config": config, "hash": _HASH_OF_THE_EMPTY_BLOCK}
    return codec.dumps({"version": 3, "serial": 1, "backend": backend})


def readdressed(plan_file: bytes, address: BackendAddress) -> bytes | None:
    """The same plan, for this job's backend. None if it names none, as in format 1."""
    with zipfile.ZipFile(io.BytesIO(plan_file)) as plan:
        body = plan.read("tfplan")
        if (found := _IN_PLAN.search(body)) is None:
            return None
        ours = b"%b%d%b%b" % (found[1], address.port, found[2], address.password.encode())
        if ours == found[0]:
            return plan_file
        copy = io.BytesIO()
        with zipfile.ZipFile(copy, "w") as new:
            for name in plan.namelist():
                new.writestr(
                    name, body.replace(found[0], ours) if name == "tfplan" else plan.read(name)
                )
    return copy.getvalue()
