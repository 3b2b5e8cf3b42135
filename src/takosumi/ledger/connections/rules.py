"""What a new Connection must look like. No message repeats a value."""

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.serialization import load_pem_private_key, load_ssh_private_key

from takosumi.base.errors import Invalid
from takosumi.base.git_url import GitUrl
from takosumi.ledger.connections.catalog import GENERIC, PARTITION, Recipe, is_reserved
from takosumi.schemas.connections import ConnectionCreate, RecipeUse, ScopeHints
from takosumi.schemas.modules import provider_source
from takosumi.secrecy.credentials import find_credential

ANY_PROVIDER = "*"
GIT_VALUES = {
    "source_git_https_token": "GIT_HTTPS_TOKEN",
    "source_git_ssh_key": "GIT_SSH_PRIVATE_KEY",
}
_LONGEST_VALUE = 100_000  # Linux refuses an environment entry above 128 KiB
# Arguments that would change which provider configuration is meant.
_META_ARGUMENTS = {"alias", "for_each", "count", "version", "source", "depends_on"}


def check(request: ConnectionCreate, recipes: dict[str, Recipe]) -> tuple[str, RecipeUse | None]:
    """Returns its provider, and how it uses its recipe. A Git credential has no recipe."""
    if not (request.values or request.files):
        raise Invalid("A Connection needs values or files.")
    for name, value in request.values.items():
        if not 0 < len(value.encode()) <= _LONGEST_VALUE:
            raise Invalid(f"values.{name} must be 1 to {_LONGEST_VALUE} bytes long.")
    hints = request.scope_hints or ScopeHints()
    _check_hints(hints)
    if request.kind:
        _check_git(request, GIT_VALUES[request.kind], hints.provider_settings or {})
        return "git", None
    try:
        provider = provider_source(request.provider) if request.provider else ANY_PROVIDER
    except ValueError as error:
        raise Invalid(f"provider {error}.") from None
    recipe_id = request.credential_recipe.id if request.credential_recipe else GENERIC
    if recipe_id not in recipes:
        raise Invalid(f'There is no recipe "{recipe_id}". Choose one of {", ".join(recipes)}.')
    recipe = recipes[recipe_id]
    if recipe.providers and provider == ANY_PROVIDER:
        provider = recipe.providers[0]
    if recipe.providers and provider not in recipe.providers:
        raise Invalid(f'The recipe "{recipe.id}" is for {recipe.providers[0]}, not {provider}.')
    return provider, _recipe_use(request, recipe)


def _check_hints(hints: ScopeHints) -> None:
    for key, values in (
        ("providerConfig", hints.provider_config),
        ("moduleInputDefaults", hints.module_input_defaults),
        ("providerSettings", hints.provider_settings),
    ):
        if place := find_credential(values, by_name=True):
            raise Invalid(
                f"scopeHints.{key}.{place} looks like a credential, and hints are not secret. "
                "Put it in the Connection's values or files."
            )
    if meta := _META_ARGUMENTS.intersection(hints.provider_config or {}):
        raise Invalid(f"scopeHints.providerConfig cannot set {min(meta)}.")


def _check_git(request: ConnectionCreate, name: str, settings: dict[str, str]) -> None:
    if list(request.values) != [name] or request.files or request.credential_recipe:
        raise Invalid(f"A {request.kind} Connection takes only values.{name}, and no recipe.")
    if "repositoryUrl" in settings:
        GitUrl.parse(settings["repositoryUrl"])
    if request.kind == "source_git_ssh_key":
        _check_ssh_key(name, request.values[name])
        if not settings.get("knownHostsEntry", "").strip():
            raise Invalid(
                "scopeHints.providerSettings.knownHostsEntry is required for SSH. "
                "`ssh-keyscan HOST` prints it; compare it with the key that the host publishes."
            )


def _check_ssh_key(name: str, text: str) -> None:
    if "PRIVATE KEY-----" not in text:
        raise Invalid(f"values.{name} is not a private key. Give the file without `.pub`.")
    load = load_ssh_private_key if "OPENSSH PRIVATE KEY" in text else load_pem_private_key
    try:
        load(text.removeprefix("\ufeff").encode(), None, unsafe_skip_rsa_key_validation=True)
    except TypeError:
        raise Invalid(
            f"values.{name} has a passphrase, which nobody is there to type. "
            "Make a deploy key without one: `ssh-keygen -t ed25519 -N ''`."
        ) from None
    except (ValueError, UnsupportedAlgorithm):
        raise Invalid(
            f"values.{name} is cut short, or of a kind that cannot be used. Give the whole file."
        ) from None


def _recipe_use(request: ConnectionCreate, recipe: Recipe) -> RecipeUse:
    file_names = [file.env_name for file in request.files if file.env_name]
    names, paths = [*request.values, *file_names], [file.path for file in request.files]
    if len({recipe.renamed.get(name, name) for name in names}) < len(names):
        raise Invalid("A variable is given twice among values and files. Keep one.")
    for number, path in enumerate(paths):
        others = paths[:number] + paths[number + 1 :]
        if path == "." or any(f"{other}/".startswith(f"{path}/") for other in others):
            raise Invalid(f"files.{number}.path must name a file, and no other file's folder.")
    for name in names:
        if is_reserved(name):
            raise Invalid(f"{name} is reserved: it would change how OpenTofu itself runs.")
        if not recipe.declared_env and name not in recipe.env_names:
            known = ", ".join(recipe.env_names)
            raise Invalid(f'The recipe "{recipe.id}" has no {name}. It takes {known}.')
    if not recipe.declared_env and any(f.env_name not in recipe.file_env for f in request.files):
        raise Invalid(f'The recipe "{recipe.id}" takes no such file. Use the recipe {GENERIC}.')
    choice = request.credential_recipe
    mode = choice.auth_mode if choice else None
    if mode and mode not in recipe.auth_modes:
        modes = ", ".join(recipe.auth_modes)
        raise Invalid(f'The recipe "{recipe.id}" has no mode "{mode}". Choose one of {modes}.')
    if mode and mode in recipe.pre_run:
        _check_keyless(request, recipe, mode)
    else:
        mode = _stored_mode(recipe, names, mode)
    needed = recipe.mode_arguments.get(mode, {}).keys() & {*recipe.auth_modes.get(mode, [])}
    if missing := needed - request.values.keys():
        raise Invalid(f'The mode "{mode}" needs {", ".join(sorted(missing))}.')
    if choice and choice.secret_partition not in (None, PARTITION):
        raise Invalid(f'credentialRecipe.secretPartition must be "{PARTITION}".')
    return RecipeUse(
        id=recipe.id,
        auth_mode=mode,
        secret_partition=PARTITION,
        env_names=sorted(request.values),
        file_env_names=sorted(file_names),
        required_env_groups=[recipe.auth_modes[mode]]
        if mode in recipe.pre_run
        else recipe.required_groups,
        declared_env=recipe.declared_env,
    )


def _stored_mode(recipe: Recipe, names: list[str], asked: str | None) -> str:
    complete = [mode for mode, group in recipe.stored_modes.items() if set(group) <= set(names)]
    if not complete:
        ways = [*map(", ".join, recipe.required_groups), *(f"the mode {m}" for m in recipe.pre_run)]
        raise Invalid(f'The recipe "{recipe.id}" needs {"; or ".join(ways)}.')
    for mode, action in recipe.pre_run.items():
        if stray := action.plan_values.keys() & names:
            raise Invalid(f'{min(stray)} has an effect only in the mode "{mode}".')
    return asked or max(complete, key=lambda mode: len(recipe.auth_modes[mode]))


def _check_keyless(request: ConnectionCreate, recipe: Recipe, mode: str) -> None:
    """A stored key beside the token would win over it, in plans too."""
    required = recipe.auth_modes[mode]
    if missing := [name for name in required if name not in request.values]:
        raise Invalid(f'The mode "{mode}" needs {", ".join(missing)}.')
    known = [*required, *recipe.pre_run[mode].plan_values, *recipe.optional]
    if request.files or request.values.keys() - known:
        raise Invalid(f'The mode "{mode}" stores no key or file. It takes {", ".join(known)}.')
