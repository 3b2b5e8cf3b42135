"""What a provider's schema calls sensitive. A state that came from elsewhere may not say."""

from pathlib import Path
from typing import Any

import msgspec

from takosumi.base import files
from takosumi.base.errors import Failure
from takosumi.diffs.marks import Sensitive, Value
from takosumi.runner import sandbox
from takosumi.runner.sandbox import Sandbox
from takosumi.runner.tofu.providers import Providers
from takosumi.runner.tofu.workdir import DATA, Workdir
from takosumi.runner.tree import Tree
from takosumi.schemas import codec


class _Attribute(msgspec.Struct):
    sensitive: bool = False
    nested_type: "Block | None" = None


class _Nested(msgspec.Struct):
    block: "Block"
    nesting_mode: str = "single"


class Block(msgspec.Struct):
    attributes: dict[str, _Attribute] = {}
    block_types: dict[str, _Nested] = {}
    nesting_mode: str = "single"


class _Provider(msgspec.Struct):
    resource_schemas: dict[str, _Nested] = {}


class _Schemas(msgspec.Struct):
    provider_schemas: dict[str, _Provider] = {}


def read(box: Sandbox, source: str, providers: Providers, scratch: Path) -> dict[str, Block]:
    """Each resource type's. The provider starts without credentials or a network."""
    with files.scratch(scratch) as work:
        workdir = Workdir(
            box, work, "schema", Tree(root=".", modules={}, links={}, obstacles={}), "."
        )
        wanted = {"terraform": {"required_providers": {"it": {"source": source}}}}
        workdir.write(f"{workdir.module_name}/main.tf.json", codec.dumps(wanted))
        workdir.link(providers)
        workdir.clear(f"{workdir.module_name}/{DATA}/terraform.tfstate")
        result = sandbox.run(workdir.tofu("providers", "schema", "-json", network=False), scratch)
    if result.code:
        raise Failure.of("schema_unavailable", f"The provider {source} did not give its schema.")
    found = msgspec.json.decode(result.stdout, type=_Schemas).provider_schemas.values()
    return {name: it.block for provider in found for name, it in provider.resource_schemas.items()}


def _nested(value: Value, block: Block, mode: str) -> Value:
    if isinstance(value, dict) and mode == "map":
        return {key: marked(item, block) for key, item in value.items()}
    if not isinstance(value, list):
        return marked(value, block)
    return [marked(item, block) for item in value]


def marked(value: Value, block: Block) -> Value:
    """What the schema does not know is hidden too: another version may have written it."""
    if not isinstance(value, dict):
        return value if value is None or isinstance(value, Sensitive) else Sensitive(value)

    def inner(name: str, item: Any) -> Value:
        if nested := block.block_types.get(name):
            return _nested(item, nested.block, nested.nesting_mode)
        attribute = block.attributes.get(name)
        if attribute is None or attribute.sensitive:
            return item if item is None or isinstance(item, Sensitive) else Sensitive(item)
        kind = attribute.nested_type
        return _nested(item, kind, kind.nesting_mode) if kind else item

    return {name: inner(name, item) for name, item in value.items()}
