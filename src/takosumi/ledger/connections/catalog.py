"""Credential Recipes. Each is a TOML file: ours in `recipes/`, the operator's in recipes_dir."""

import re
from pathlib import Path
from typing import Any, Self

from pydantic import Field, ValidationError, model_validator

from takosumi.base.errors import SetupError
from takosumi.base.settings import Section, explain, read_toml
from takosumi.ledger.connections.pre_run import RUN_FACTS, PreRun
from takosumi.schemas.connections import AuthMode, CredentialRecipe, EnvName, EnvSource
from takosumi.schemas.modules import ProviderSource

GENERIC = "generic-env"
PARTITION = "provider-credentials"
_RESERVED = re.compile(
    r"PATH|HOME|PWD|OLDPWD|SHELL|USER|LOGNAME|HOSTNAME|TMP|TEMP|TMPDIR|SSH_AUTH_SOCK"
    r"|SSL_CERT_(DIR|FILE)|REQUESTS_CA_BUNDLE|(ALL|HTTP|HTTPS|NO)_PROXY"
    r"|GIT_(ALLOW_PROTOCOL|ASKPASS|EDITOR|EXTERNAL_DIFF|PAGER|PROXY_COMMAND|SEQUENCE_EDITOR|SSH"
    r"|SSH_COMMAND|SSL_CAINFO|SSL_NO_VERIFY|TERMINAL_PROMPT)"
    r"|(BUN_|DYLD_|GIT_CONFIG|LD_|NODE_|NPM_|OPENTOFU_|TAKOSUMI_|TF_(?!HTTP_)|TOFU_).*"
    r"|AWS_EC2_METADATA_DISABLED|GCE_METADATA_HOST|ARM_USE_MSI"
)


def is_reserved(env_name: str) -> bool:
    return bool(_RESERVED.fullmatch(env_name))


class Probe(Section):
    """A GET request that the service answers with 401 if the credential is wrong."""

    url: str = Field(pattern=r"^https?://[^\s/@$]+(/[^\s$]*)?$")
    headers: dict[str, str]  # ${NAME} stands for the Connection's value


class Recipe(Section):
    id: str = Field(pattern=r"^[a-z0-9][a-z0-9-]*$")
    display_name: str
    providers: list[ProviderSource] = []  # none: any provider
    auth_modes: dict[str, list[EnvName]] = Field(min_length=1)  # what each mode requires
    optional: list[EnvName] = []
    declared_env: bool = False  # the user names the variables
    file_env: list[EnvName] = []  # may be given as a file, whose path becomes the value
    renamed: dict[EnvName, EnvName] = {}  # the name that the provider really reads
    arguments: dict[EnvName, str] = {}  # the provider argument that does what the variable does
    mode_arguments: dict[str, dict[EnvName, str]] = {}  # for what no variable can say
    # By mode: a file for scripts, by the variable that names it. Its values leave the environment.
    mode_files: dict[str, dict[EnvName, str]] = {}
    provider_config: dict[str, Any] = {}  # arguments, unless the module or the Connection sets them
    pre_run: dict[str, PreRun] = {}  # by mode
    probe: Probe | None = None

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        known = {*self.env_names, *self.renamed.values()}.union(*self.mode_files.values())
        used = {*self.file_env, *self.renamed, *self.arguments}.union(*self.mode_arguments.values())
        if reserved := sorted(filter(is_reserved, known)):
            raise ValueError(f"{reserved[0]} is reserved")
        if not self.declared_env and (unknown := used - known):
            raise ValueError(f"{min(unknown)} is in neither auth_modes nor optional")
        for part, by_mode in (
            ("mode_arguments", self.mode_arguments),
            ("mode_files", self.mode_files),
        ):
            if modes := by_mode.keys() - self.auth_modes.keys():
                raise ValueError(f"{part}.{min(modes)} is not one of auth_modes")
        for mode, action in self.pre_run.items():
            self._check_pre_run(mode, action)
        return self

    def _check_pre_run(self, mode: str, action: PreRun) -> None:
        if mode not in self.auth_modes:
            raise ValueError(f"pre_run.{mode} is not one of auth_modes")
        if reserved := sorted(filter(is_reserved, [*action.env, *action.plan_values])):
            raise ValueError(f"{reserved[0]} is reserved")
        used = {*action.placeholders - RUN_FACTS, *action.plan_values.values()}
        if unknown := used - {*self.auth_modes[mode]}:
            raise ValueError(f"pre_run.{mode} uses {min(unknown)}, which the mode does not require")

    @property
    def stored_modes(self) -> dict[str, list[str]]:
        """Those that keep a credential. Any other is used only if it is asked for by name."""
        return {mode: names for mode, names in self.auth_modes.items() if mode not in self.pre_run}

    @property
    def required_groups(self) -> list[list[str]]:
        """The least that will do: a mode that only adds to another is left out."""
        groups = dict.fromkeys(map(tuple, filter(None, self.stored_modes.values())))
        return [list(g) for g in groups if not any(set(other) < set(g) for other in groups)]

    @property
    def env_names(self) -> list[str]:
        required = [name for group in self.auth_modes.values() for name in group]
        for_plans = [name for action in self.pre_run.values() for name in action.plan_values]
        return list(dict.fromkeys([*required, *self.optional, *for_plans]))

    def view(self) -> CredentialRecipe:
        def source(name: str) -> EnvSource:
            return EnvSource.model_validate({"from": "secret", "name": name})

        return CredentialRecipe(
            id=self.id,
            display_name=self.display_name,
            secret_partition=PARTITION,
            terraform_source=self.providers or "*",
            env_names=self.env_names,
            required_env_groups=self.required_groups,
            declared_env=self.declared_env,
            auth_modes={
                mode: AuthMode(
                    env={self.renamed.get(name, name): source(name) for name in names},
                    pre_run=self.pre_run[mode].view() if mode in self.pre_run else None,
                )
                for mode, names in self.auth_modes.items()
            },
        )


def load_recipes(operator_folder: Path | None) -> dict[str, Recipe]:
    """An operator's recipe replaces ours of the same id."""
    if operator_folder and not operator_folder.is_dir():
        raise SetupError(f"TAKOSUMI_RECIPES_DIR names {operator_folder}, which is not a folder.")
    recipes = {}
    for folder in filter(None, (Path(__file__).with_name("recipes"), operator_folder)):
        for path in sorted(folder.glob("*.toml")):
            try:
                recipe = Recipe.model_validate(read_toml(path))
            except ValidationError as error:
                raise SetupError(f"The recipe {path} is wrong: {explain(error)}.") from None
            recipes[recipe.id] = recipe
    return recipes
