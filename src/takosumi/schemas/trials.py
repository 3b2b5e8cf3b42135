"""Plans that only try a change, and can never be applied."""

from typing import Annotated, Any

from pydantic import Field

from takosumi.schemas.common import Closed, Flag, Id, Wire
from takosumi.schemas.state import Address

WORKING_TREE = "working tree"  # in place of a ref. No ref has a space.


class Overrides(Closed):
    variables: dict[str, Any] = Field(default_factory=dict, description="For this plan only.")
    variable_texts: dict[str, str] = Field(
        default_factory=dict, description="The same, as `tofu -var` reads them. They win."
    )


class TrialRequest(Overrides):
    source_snapshot_id: Id | None = Field(None, description="Without it, the Capsule's newest.")
    target: Annotated[list[Address], Field(max_length=100)] | None = None
    replace: Annotated[list[Address], Field(max_length=100)] | None = None
    upgrade_providers: Flag = False
    generate_config: Flag = Field(False, description="For `import` blocks that have none.")


class TrialBase(Wire):
    """The snapshot that a working tree is sent as a difference from."""

    source_snapshot_id: str
    path: str
    files: dict[str, str] = Field(description="`644 SHA256`, `755 SHA256` or `link TARGET`.")
    most_bytes: int
    most_files: int


class WorkingTree(Wire):
    source_snapshot_id: str


class GeneratedConfig(Wire):
    text: str
