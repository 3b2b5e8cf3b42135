import json

import pytest

from tests.support.interfaces import spec


@pytest.mark.slow
def test_an_interface_is_declared_bound_proved_and_retired(cli, api, tmp_path):
    document = tmp_path / "spec.json"
    document.write_bytes(json.dumps(spec(), indent=2).replace("\n", "\r\n").encode("utf-8-sig"))

    assert "tools is Resolved" in cli("interface", "declare", "tools", document).out
    assert cli("interface", "declare", "tools", document, "--json").json.metadata.generation == 1
    assert (
        "takosumi-host-proof="
        in cli("interface", "bind", "tools", api.email, "mcp.invoke", "--oauth2").out
    )
    refused = cli("interface", "prove", "tools", code=1).err
    assert "address guard" in refused and "TAKOSUMI_GIT_ALLOWED_HOSTS" in refused
    cli("interface", "prove", "tools", "--grant")
    assert "oauth2    Ready" in cli("interface", "show", "tools").out
    (revoked,) = cli("interface", "revoke", "tools", api.email, "--json").json
    assert revoked.status.phase == "Revoked"
    assert api.email in cli("interface", "show", "tools").out
    cli("interface", "retire", "tools")
    assert cli("interface", "list", "--json").json == cli("interface", "retry", "--json").json == []
