"""Keeping OpenTofu's own JSON of a plan. It is cleaned when read, so no plan waits for that."""

from takosumi.base.errors import Conflict
from takosumi.ledger import access, runs
from takosumi.ledger.access import Action, Caller
from takosumi.ledger.capsules import configs
from takosumi.ledger.tables.runs import PlanRow, RunRow
from takosumi.runner.masking import Masker
from takosumi.runner.masking.plan_json import without_secrets
from takosumi.secrecy import net
from takosumi.workflows.execution.secrets import KnownSecrets, keep_with_plan, kept_with_plan
from takosumi.workflows.services import Services

_ITS_OWN = ("attribute", "output")


def store(s: Services, document: bytes, masker: Masker) -> str:
    """With its secrets. Those that it was given are kept only if it holds them."""
    public = masker.public
    secrets = [it for it in masker.secrets if it.unmarked or it.text not in public]
    given = [it for it in secrets if it.origin not in _ITS_OWN and len(it.text) >= net.SHORTEST]
    held = Masker(given).held_by(document.decode(errors="replace")) if given else set()
    absent = {it.text for it in given} - held
    kept = KnownSecrets(secrets=[it for it in secrets if it.text not in absent])
    return keep_with_plan(s, kept, document)


def read(s: Services, caller: Caller, run_id: str) -> bytes:
    with s.database.read() as db:
        run = access.load(db, caller, Action.READ, RunRow, run_id)
        plan = db.find(PlanRow, run.id)
        names = configs.settings_of(db, run).secret_names if plan else set()
    if run.plan_pruned:
        raise runs.plan_removed(run)
    if plan is None or plan.json_ref is None:
        message = f"Run {run.id} has no plan in OpenTofu's format. See its status, or plan again."
        raise Conflict(message, reason="plan_not_ready")
    known, document = kept_with_plan(s, plan.json_ref)
    return without_secrets(document, known.masker(), names)
