"""A recipe's pre-run action: the Run gets a token from our issuer in place of a stored key."""

from collections.abc import Mapping
from string import Template
from typing import Any, Literal

from pydantic import Field, PositiveInt

from takosumi.base.settings import Section
from takosumi.schemas import codec
from takosumi.schemas.connections import EnvName, PreRunAction
from takosumi.secrecy.credentials import leaves

RUN_FACTS = {"token_file", "run_id"}


def _filled(template: Any, values: Mapping[str, str]) -> Any:
    if isinstance(template, dict):
        return {key: _filled(item, values) for key, item in template.items()}
    return Template(template).substitute(values) if isinstance(template, str) else template


class PreRun(Section):
    type: Literal["oidc_token"]
    # No client id has a colon, so no app that signs people in is ever the audience.
    audience: str = Field(pattern=r"^[a-z][a-z0-9+.-]*:[!-~]+$", max_length=255)
    lifetime_seconds: PositiveInt = 3600
    read_once: bool = False  # the provider never looks for a newer token
    env: dict[EnvName, str | dict[str, Any]] = Field(min_length=1)  # a table becomes JSON
    plan_values: dict[EnvName, EnvName] = {}  # each replaces another while planning
    arguments: dict[EnvName, str] = {}  # over the recipe's

    @property
    def placeholders(self) -> set[str]:
        templates = [Template(text) for _, text in leaves(self.env) if isinstance(text, str)]
        if not all(template.is_valid() for template in templates):
            raise ValueError("write a placeholder as ${NAME}, and a dollar sign as $$")
        return {name for template in templates for name in template.get_identifiers()}

    def values(
        self, stored: dict[str, str], *, planning: bool, token_file: str, run_id: str
    ) -> dict[str, str]:
        """What the provider is given. The names are the same in both phases."""
        values = {name: text for name, text in stored.items() if name not in self.plan_values}
        if planning:
            values |= {to: stored[name] for name, to in self.plan_values.items() if name in stored}
        known, consumed = values | {"token_file": token_file, "run_id": run_id}, self.placeholders
        made = {name: _filled(template, known) for name, template in self.env.items()}
        return {name: text for name, text in values.items() if name not in consumed} | {
            name: item if isinstance(item, str) else codec.dumps(item).decode()
            for name, item in made.items()
        }

    def view(self) -> PreRunAction:
        inputs = {"audience": self.audience}
        return PreRunAction(type=self.type, inputs=inputs, plan_values=self.plan_values)
