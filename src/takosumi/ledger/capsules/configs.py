"""InstallConfigs: what a Capsule is planned with. Variable values are sealed."""

from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any

from takosumi.base.database import Session
from takosumi.base.ids import digest, new_id
from takosumi.base.paging import Window, page
from takosumi.base.vault import Vault
from takosumi.ledger import access, snapshot_files
from takosumi.ledger.access import Action, Caller
from takosumi.ledger.tables.capsules import CapsuleRow, ConfigRow
from takosumi.ledger.tables.runs import RunRow
from takosumi.ledger.tables.sources import ReportRow
from takosumi.schemas import codec
from takosumi.schemas.capsules import (
    DEFAULT_CONFIG_ID,
    CapsuleSettings,
    InstallConfig,
    InstallConfigPage,
    ProviderBindingSet,
)
from takosumi.schemas.modules import VariableDeclaration
from takosumi.secrecy import REDACTED
from takosumi.secrecy.credentials import without_credentials

_EPOCH = datetime.fromtimestamp(0, UTC)
DEFAULT = InstallConfig(
    id=DEFAULT_CONFIG_ID,
    name="opentofu-capsule",
    variable_mapping={},
    created_at=_EPOCH,
    updated_at=_EPOCH,
)


def variable_contract(declared: Iterable[VariableDeclaration]) -> str:
    facts = sorted((item.name, item.type, item.has_default) for item in declared)
    return digest(codec.dumps(facts))


def contract_of(report: ReportRow) -> str:
    return variable_contract(report.facts.root_module_variable_declarations)


def create(
    db: Session,
    vault: Vault,
    name: str,
    report: ReportRow,
    settings: CapsuleSettings,
    variables: dict[str, Any],
    hidden: list[str],
    state_generation: int = 0,
    fallback_id: str | None = None,
) -> ConfigRow:
    """`report` is the module that the variables were checked against."""
    snapshot_files.take_up(db, report.source_snapshot_id)
    config_id = new_id("icfg")
    return db.insert(
        ConfigRow,
        id=config_id,
        workspace_id=report.workspace_id,
        name=name,
        compatibility_report_id=report.id,
        variable_contract=contract_of(report),
        state_generation=state_generation,
        settings=settings,
        sealed_variables=vault.seal(variables, config_id),
        hidden_variables=hidden,
        fallback_id=fallback_id,
    )


def hide(db: Session, vault: Vault, config_id: str, names: set[str]) -> None:
    """For variables that a later commit marks sensitive."""
    config = db.get(ConfigRow, config_id)
    if new := (names - {*config.hidden_variables}) & variables_of(vault, config).keys():
        db.update(ConfigRow, config.id, hidden_variables=sorted({*config.hidden_variables, *new}))


def settings_of(db: Session, owner: CapsuleRow | RunRow) -> CapsuleSettings:
    """A Capsule's as they are now, or a Run's as they were when it was asked for."""
    return db.get(ConfigRow, owner.install_config_id).settings


def variables_of(vault: Vault, config: ConfigRow) -> dict[str, Any]:
    return dict(vault.open(config.sealed_variables, config.id))


def content_digest(vault: Vault, config: ConfigRow) -> str:
    return vault.fingerprint([config.settings, variables_of(vault, config)])


def _view(vault: Vault, config: ConfigRow) -> InstallConfig:
    settings = config.settings.model_copy(deep=True)
    hidden = dict.fromkeys([*config.hidden_variables, *settings.secret_variables], REDACTED)
    if settings.manifest:
        settings.manifest.consumes = None
    return InstallConfig.of(
        config,
        **dict(settings) | {"required_interfaces": None, "interface_ids": None},
        variable_mapping=without_credentials(variables_of(vault, config)) | hidden,
        updated_at=config.created_at,
    )


def get(db: Session, caller: Caller, vault: Vault, config_id: str) -> InstallConfig:
    if config_id == DEFAULT.id:
        return DEFAULT
    return _view(vault, access.load(db, caller, Action.READ, ConfigRow, config_id))


def list_configs(
    db: Session, caller: Caller, vault: Vault, workspace_id: str | None, window: Window
) -> InstallConfigPage:
    """A Workspace's own, or without one the shared default."""
    if workspace_id is None:
        return InstallConfigPage(install_configs=[DEFAULT])
    access.require(db, caller, Action.READ, workspace_id)
    rows, cursor = page(db, ConfigRow, window, ConfigRow.workspace_id == workspace_id)
    return InstallConfigPage(install_configs=[_view(vault, r) for r in rows], next_cursor=cursor)


def provider_bindings(db: Session, caller: Caller, capsule_id: str) -> ProviderBindingSet | None:
    """The set is part of the InstallConfig, so the two can only change together."""
    capsule = access.load(db, caller, Action.READ, CapsuleRow, capsule_id)
    config = db.get(ConfigRow, capsule.install_config_id)
    return ProviderBindingSet.of(
        config,
        id=config.id.replace("icfg_", "dpf_"),
        capsule_id=capsule.id,
        environment=capsule.environment,
        bindings=config.settings.provider_bindings,
        updated_at=config.created_at,
    )
