"""Which Interface a Capsule calls under each of its aliases."""

from typing import Annotated

from pydantic import Field

from takosumi.schemas.blueprints import InterfaceType
from takosumi.schemas.common import Name, Printable, Wire

InterfaceChoices = Annotated[
    dict[Name, Annotated[str, Field(max_length=400), Printable]], Field(max_length=64)
]


class OfferedInterface(Wire):
    id: str
    name: str
    capsule: str | None = Field(None, description="NAME@ENVIRONMENT. Absent: the Workspace's own.")

    @property
    def label(self) -> str:
        return f"{self.capsule or ''}/{self.name}"

    def is_called(self, text: str, owner: str) -> bool:
        return text in (owner, f"{owner}/{self.name}")


def named(text: str, environment: str, offers: list[OfferedInterface]) -> list[OfferedInterface]:
    """By id, or as CAPSULE[@ENVIRONMENT][/NAME]. A bare name means that environment first."""
    exact = [it for it in offers if text == it.id or it.is_called(text, it.capsule or "")]
    bare = [it for it in offers if it.is_called(text, (it.capsule or "").partition("@")[0])]
    return (
        exact or [it for it in bare if (it.capsule or "").partition("@")[2] == environment] or bare
    )


class OfferedInterfaces(Wire):
    offers: list[OfferedInterface]


class ConsumedInterface(Wire):
    key: str = Field(description="The alias.")
    interface: InterfaceType
    permissions: list[str]
    chosen: OfferedInterface | None = None
    available: bool = Field(description="False if none is chosen, or it is gone or no longer fits.")
    changed: bool | None = Field(None, description="In a plan: applying it makes this choice.")
    previous: OfferedInterface | None = Field(None, description="The one that it then replaces.")


class ConsumedInterfaces(Wire):
    consumed_interfaces: list[ConsumedInterface]
