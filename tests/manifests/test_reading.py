"""From a manifest's bytes to its model, or to problems that name their place."""

import json

import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from takosumi.runner.manifest.read import ParsedManifest, read_manifest
from takosumi.schemas import codec
from takosumi.web.manifest import json_schema
from tests.support.manifests import CONSUME, NOTES, PATH, asks, delivers, document, notes
from tests.support.repository import Link, echo
from tests.support.snapshots import Snapshots

BUILD = {"commands": [{"argv": ["make"]}], "outputs": ["dist"]}
MODULE = ("install", "modules", ".")
TOKEN = "ghp_" + "a1" * 15
SCHEMA = jsonschema.Draft202012Validator(json.loads(json_schema()))


def read(value):
    return read_manifest(json.dumps(value).encode())


def changed(place, value):
    """The full manifest with one value replaced. `...` removes it."""
    node = whole = document({".": NOTES | {"sourceBuild": BUILD}})
    for step in place[:-1]:
        node = node[step]
    if value is ...:
        del node[place[-1]]
    else:
        node[place[-1]] = value
    return whole


def places(value, place=()):
    if isinstance(value, dict | list):
        for step, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield (*place, step)
            yield from places(item, (*place, step))


@pytest.mark.parametrize(
    ("first", "before", "module", "install"),
    [
        ("v2", "v1", {"interfaces": []}, {}),
        ("v2.1", "v2", {}, {"defaultModule": "."}),
        ("v2.2", "v2.1", {"requires": [CONSUME]}, {}),
        ("v2.3", "v2.2", {"sourceBuild": BUILD}, {}),
    ],
)
def test_a_field_of_a_later_version_names_the_version_it_needs(first, before, module, install):
    new, old = (document({".": {"inputs": []} | module}, v, **install) for v in (first, before))
    assert read(new).status == "present" and SCHEMA.is_valid(new)
    (problem,) = read(old).problems
    assert f"takosumi.com/{first} or later" in problem.message and not SCHEMA.is_valid(old)


SECRETS = [delivers("secret.generated", {"value": f"s{n}"}) for n in range(9)]
RESERVED = {"bindings": {"url": "TAKOSUMI_RUN_ID"}}
SPEC = ("interfaces", 0, "spec")


@pytest.mark.parametrize(
    ("place", "value", "said"),
    [
        (("inputs",), ..., ".inputs is required"),
        (("source_build",), BUILD, ".source_build is not a known field"),
        (("inputs",), [asks(f"v{n}") for n in range(129)], ".inputs must have at most 128"),
        (("inputs", 1, "name"), "service", ".inputs[1].name is already used"),
        (("inputs", 1, "role"), "service_name", ".inputs[1].role is already used"),
        (("inputs", 1, "required"), "true", ".inputs[1].required must be a valid boolean"),
        (("inputs", 1, "label", "ja"), ..., ".inputs[1].label.ja is required"),
        (("inputs", 1, "placeholder"), TOKEN, ".inputs[1].placeholder looks like a credential"),
        (("inputs", 1, TOKEN), 1, '.inputs[1]["[REDACTED]"] looks like a credential'),
        (("inputs", 0, "secret"), True, ".inputs[0].secret is only for"),
        (("inputs", 2, "required"), True, ".inputs[2].required is not for"),
        (("inputs", 4, "name"), "env", ".inputs[4].secret is not for env"),
        (("requires", 0, "kind"), "dns", ".requires[0] must have a 'kind' that is one of"),
        (("requires", 0, "deliver", "bindings"), {}, ".requires[0].deliver must have one of"),
        (("requires", 0, "deliver"), RESERVED, ".requires[0].deliver.bindings.url is a reserved"),
        (("requires", 1), delivers("http.endpoint", {}), ".requires[1] is one http.endpoint too"),
        (("requires", 1, "scopes"), ["email"], ".requires[1].scopes must include openid"),
        (("requires", 1, "callbackPath"), "//elsewhere.test", ".requires[1].callbackPath must"),
        (("requires", 1, "callbackPath"), "/a/../b", ".requires[1].callbackPath must"),
        (
            ("requires", 1, "deliver", "variables", "ownerSubject"),
            "owner",
            ".requires[1].deliver.variables.ownerSubject must be 'issuerUrl'",
        ),
        (("requires", 2, "bytes"), 15, ".requires[2].bytes must be greater than or equal to 16"),
        (("requires", 2, "deliver", "variables"), {}, ".requires[2].deliver must name where"),
        (
            ("requires", 2, "deliver", "variables", "value"),
            "issuer",
            ".requires[2].deliver.variables.value already receives",
        ),
        (("requires",), SECRETS, ".requires[8] is one secret.generated too many"),
        (("requires",), [CONSUME, CONSUME], ".requires[1].key is already used"),
        (("features", 0, "inputs"), ["service"], ".features[0].inputs[0] must name one of"),
        (("features", 0, "inputs"), ["title"] * 2, ".features[0].inputs[1] already belongs"),
        ((*SPEC, "access", "visibility"), "public", ".interfaces[0].spec.access.visibility must"),
        ((*SPEC, "access", "policyRef"), "p", ".interfaces[0].spec.access.policyRef is not a"),
        ((*SPEC, "access", "resourceUriInput"), "x", ".interfaces[0].spec.access.resourceUriInput"),
        ((*SPEC, "document", "apiKey"), "k1", ".interfaces[0].spec.document.apiKey looks like a"),
        (
            (*SPEC, "inputs", "url"),
            {"source": "literal", "value": [{"workspace_id": "w"}]},
            ".interfaces[0].spec.inputs.url.value[0].workspace_id names what only",
        ),
        (
            (*SPEC, "inputs", "token"),
            {"source": "literal", "value": "x"},
            ".interfaces[0].spec.inputs.token.value looks like a secret",
        ),
        (("sourceBuild", "outputs"), ["../x"], ".sourceBuild.outputs[0] must be a relative path"),
    ],
)
def test_a_mistake_is_named_by_its_json_path(place, value, said):
    reading = read(changed((*MODULE, *place), value))
    assert (reading.status, reading.reason) == ("invalid", "invalid_document")
    assert str(reading.problems[0]).startswith(f'{PATH}: $.install.modules["."]{said}')
    assert TOKEN.encode() not in codec.dumps(reading)


@pytest.mark.parametrize("key", ["./a", "a/", "a/../b", "a\\b", "/a", "a//b"])
def test_a_module_is_named_by_its_canonical_path(key):
    (problem,) = read(document({key: {"inputs": []}})).problems
    assert problem.address == f"$.install.modules[{json.dumps(key)}]"


def test_a_manifest_saved_on_windows_reads_the_same():
    text = notes()[PATH]
    saved = read_manifest(text.replace("\n", "\r\n").encode("utf-8-sig"))
    assert saved.status == "present" and saved.document == read_manifest(text.encode()).document


@pytest.mark.parametrize(
    ("content", "reason", "said"),
    [
        (notes()[PATH].encode("utf-16"), "invalid_utf8", "Save it as UTF-8"),
        (notes()[PATH].encode("shift_jis"), "invalid_utf8", "Save it as UTF-8"),
        ("{}".encode("utf-16-le"), "invalid_utf8", "Save it as UTF-8"),
        (b" " * (128 * 1024 + 1), "too_large", "128 KiB"),
        (b"", "invalid_document", f"{PATH}:1: It is not JSON"),
        (b'{\n"a": 1\n"b": 2}', "invalid_document", f"{PATH}:3: It is not JSON"),
        (b"[]", "invalid_document", "$ must be an object"),
        (b'{"kind": 1, "kind": 2}', "invalid_document", "$.kind is given twice"),
        (b"[" * 33 + b"]" * 33, "invalid_document", "more than 32 deep"),
        (b"[" * 100_000, "invalid_document", "more than 32 deep"),
        (b"[" + b"9" * 100_000 + b"]", "invalid_document", "400 digits"),
        (b"[NaN]", "invalid_document", "$[0] must be a number"),
        (b'{"\\ud800": 1}', "invalid_document", "surrogate"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_file_that_cannot_be_read_says_why(content, reason, said):
    reading = read_manifest(content)
    assert reading.reason == reason and said in str(reading.problems[0])
    assert codec.dumps(reading)


def test_a_snapshot_takes_only_a_regular_file_from_the_top(repository):
    repo = repository({"infra/main.tf": echo(), f"infra/{PATH}": "not the top"})
    snapshots = Snapshots(repo)
    assert snapshots.take("infra").tree.manifest.status == "absent"
    for content, reason in [
        (notes()[PATH], None),
        (Link("../infra/main.tf"), "not_regular_file"),
        ("x" * 200_000, "too_large"),
    ]:
        repo.commit({PATH: content})
        manifest = snapshots.take("infra").tree.manifest
        assert (manifest.status, manifest.reason) == ("invalid" if reason else "present", reason)


ANY_JSON = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.text(max_size=8)
    | st.sampled_from(["seed", "/"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=4), inner),
    max_leaves=4,
)


@settings(max_examples=80)
@given(st.sampled_from(list(places(changed(("kind",), "Repository")))), st.just(...) | ANY_JSON)
def test_any_edit_is_either_placed_or_accepted_as_the_schema_accepts_it(place, value):
    edited = changed(place, value)
    reading = read(edited)
    assert ParsedManifest.model_validate(codec.loads(codec.dumps(reading))) == reading
    if reading.status == "present":
        SCHEMA.validate(edited)
    else:
        assert reading.problems and all(item.address.startswith("$") for item in reading.problems)


def test_an_editor_fetches_the_schema_without_signing_in(api):
    url = f"{api.url}/.well-known/takosumi.schema.json"
    schema = api.http.get(url, headers={"Authorization": ""}).json()
    jsonschema.validate(json.loads(notes()[PATH]), schema)
    with pytest.raises(jsonschema.ValidationError, match="providers"):
        jsonschema.validate(changed((*MODULE, "providers"), []), schema)
