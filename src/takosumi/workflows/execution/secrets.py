"""The secrets that a Run knows of when it starts, and those that its state must go on knowing."""

import zlib
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import sqlalchemy as sa
from pydantic import Field

from takosumi.base import files
from takosumi.base.database import Session
from takosumi.base.settings import MiB
from takosumi.ledger import connections, runs, state
from takosumi.ledger.capsules import configs
from takosumi.ledger.state import secrets as stored
from takosumi.ledger.state.secrets import Remembered
from takosumi.ledger.tables.capsules import CapsuleRow, ConfigRow
from takosumi.ledger.tables.connections import ConnectionRow
from takosumi.ledger.tables.runs import PlanRow, RunRow
from takosumi.ledger.tables.state import StateVersionRow
from takosumi.runner.masking import Masker
from takosumi.runner.masking.in_clear import commit_text
from takosumi.runner.scan.graph import ModuleGraph
from takosumi.runner.tofu.workdir import Inputs, Workdir
from takosumi.runner.tools import network_env
from takosumi.schemas import codec
from takosumi.schemas.common import Wire
from takosumi.secrecy import net, shapes
from takosumi.secrecy.net import Secret
from takosumi.workflows.services import Services

_MOST_CONFIGS = 100


class KnownSecrets(Wire):
    secrets: list[Secret] = Field(repr=False)
    in_clear: str = Field("", repr=False)

    def masker(self) -> Masker:
        return Masker(self.secrets, self.in_clear)


def keep_with_plan(s: Services, known: KnownSecrets, document: bytes) -> str:
    """One blob: a line of secrets, and then the plan's JSON."""
    packer, whole = zlib.compressobj(1), memoryview(document)
    with files.scratch(s.settings.scratch_dir) as folder:
        with (folder / "packed").open("wb") as packed:  # in pieces: it holds the state four times
            packed.write(packer.compress(codec.dumps(known) + b"\n"))
            packed.writelines(
                packer.compress(whole[n : n + MiB]) for n in range(0, len(whole), MiB)
            )
            packed.write(packer.flush())
        return s.blobs.put("plans", folder / "packed")


def kept_with_plan(s: Services, ref: str) -> tuple[KnownSecrets, bytes]:
    known, _, document = zlib.decompress(s.blobs.read(ref)).partition(b"\n")
    return KnownSecrets.model_validate_json(known), document


def _of_config(db: Session, s: Services, config: ConfigRow) -> Iterator[Secret]:
    settings, values = config.settings, configs.variables_of(s.vault, config)
    for name, reference in settings.secret_variables.items():
        if connection := db.find(ConnectionRow, reference.connection_id):
            value: Any = connections.secrets_of(s.vault, connection).values.get(reference.key, "")
            with suppress(ValueError):
                value = codec.loads(value) if value.startswith(("{", "[")) else value
            values[name] = value
    for name, value in values.items():
        # What the module marked then is not known. Marks that the state has still hide in place.
        yield from net.of_variable(name, value, marked=name in settings.secret_names)


def _earlier(db: Session, s: Services, base: StateVersionRow | None) -> Remembered:
    """A state that was imported, pushed or edited may hold any secret that the Capsule has had."""
    if base is None:
        return Remembered()
    if remembered := stored.of_apply(s.vault, base):
        return remembered
    used = sa.select(RunRow.install_config_id).filter_by(capsule_id=base.capsule_id)
    own = ConfigRow.id == db.get(CapsuleRow, base.capsule_id).install_config_id
    query = sa.select(ConfigRow).where(ConfigRow.id.in_(used) | own).order_by(ConfigRow.id.desc())
    given = [it for row in db.all(query.limit(_MOST_CONFIGS)) for it in _of_config(db, s, row)]
    return Remembered(secrets=[*stored.of_history(db, s.vault, base.capsule_id), *given])


def address_masker(db: Session, s: Services, *versions: StateVersionRow | None) -> Masker:
    """For the `for_each` keys of stored states. Only an apply records which are secret."""
    keys, others = list[str](), list[Secret]()
    for version in filter(None, versions):
        keys += state.secret_keys(s.vault, version)
        others += [] if stored.of_apply(s.vault, version) else _earlier(db, s, version).secrets
    return Masker.of_texts(keys).plus(it for it in others if shapes.is_distinctive(it.text))


def of_state(
    db: Session, s: Services, capsule: CapsuleRow, version: StateVersionRow
) -> list[Secret]:
    """Those known without a Run: remembered, configured, or shown by the last plan."""
    config = db.get(ConfigRow, capsule.install_config_id)
    found = [*_earlier(db, s, version).secrets, *_of_config(db, s, config)]
    for id in sorted(config.settings.connection_ids):
        if connection := db.find(ConnectionRow, id):
            given = connections.secrets_of(s.vault, connection).values.items()
            found += [secret for name, text in given for secret in net.of_credential(name, text)]
    for run in runs.latest_plans(
        db, capsule.id, 1, RunRow.plan_digest.is_not(None), ~RunRow.plan_pruned
    ):
        if ref := db.get(PlanRow, run.id).secrets_ref:
            found += KnownSecrets(secrets=s.blobs.read_json(ref)).secrets
    return found


def remember_before_rotation(db: Session, s: Services, capsule: CapsuleRow) -> None:
    """A state that no apply has seen is masked by the values that are configured now."""
    version = state.current(db, capsule)
    if version and stored.of_apply(s.vault, version) is None:
        stored.add(db, s.vault, version, of_state(db, s, capsule, version))


def known(
    s: Services,
    workdir: Workdir,
    graph: ModuleGraph,
    inputs: Inputs,
    base: StateVersionRow | None,
    in_state: list[Secret],
) -> KnownSecrets:
    """Call it before any module code has run in the checkout."""
    with s.database.read() as db:
        earlier = _earlier(db, s, base)
    given = [*inputs.secrets, *net.of_environment(network_env() | workdir.box.profile.env)]
    ordinary = {k: v for k, v in inputs.variables.items() if k not in inputs.secret_names}
    readable = set(net.plain_texts(inputs.defaults | ordinary))
    # Giving the same value as an ordinary variable is how a person says that it is no secret.
    kept = [secret for secret in earlier.secrets if secret.text not in readable]
    public = {*earlier.public} - {secret.text for secret in given}
    texts = [commit_text(workdir.source, graph.scans), *readable, *public]
    return KnownSecrets(secrets=[*given, *kept, *in_state], in_clear="\n".join(texts))


def to_remember(masker: Masker, document: bytes, marked: list[Secret]) -> Remembered:
    """`marked` are those that the next Run will find in this state by itself."""
    public, found = masker.public, {secret.text for secret in marked}
    needless = public | found
    others = [it for it in masker.secrets if it.unmarked or it.text not in needless]
    held = Masker(others).held_by(document.decode(errors="replace")) if others else set()
    return Remembered(
        secrets=[secret for secret in others if secret.text in held],
        public=sorted(public & found),
    )
