"""Installing each stack with its state, and applying its plan if that changes no resource."""

import io
import re
from dataclasses import dataclass
from pathlib import Path

from takosumi.cli import review, values
from takosumi.cli.estate.converge import Estate
from takosumi.cli.terminal import Stop, say
from takosumi.client import ApiError
from takosumi.runner.estate import stacks as finding
from takosumi.runner.estate.roots import Clone
from takosumi.runner.estate.stacks import Stack
from takosumi.runner.tofu.lockfile import LOCK_FILE
from takosumi.runner.tofu.state import read_state
from takosumi.schemas.capsules import Capsule, PlanRequest
from takosumi.schemas.runs import Run
from takosumi.schemas.workspace_file import CapsuleEntry


@dataclass(frozen=True)
class Verdict:
    capsule: str
    adopted: bool
    detail: str = ""
    run_id: str | None = None


def is_adopted(capsule: Capsule | None) -> bool:
    return bool(capsule and capsule.adopted_source_revision)


def _one_line(said: object) -> str:
    return " ".join(str(getattr(said, "message", said)).split())[:600]


class Adoption:
    def __init__(self, estate: Estate, clone: Clone, stacks: dict[str, Stack]) -> None:
        self._estate, self._api, self._clone, self._stacks = estate, estate.api, clone, stacks
        self.verdicts: dict[str, Verdict] = {}

    def _note(
        self,
        entry: CapsuleEntry,
        detail: str = "",
        run: Run | None = None,
        *,
        adopted: bool = False,
    ) -> None:
        self.verdicts[entry.label] = Verdict(entry.label, adopted, detail, run.id if run else None)
        count = f"{len(self.verdicts)} of {len(self._estate.file.capsules)}"
        say(f"[{count}] {entry.label}: {'adopted' if adopted else 'not adopted'}", "dim")

    def _obstacle(self, entry: CapsuleEntry) -> str | None:
        stack = self._stacks.get(entry.label)
        if stack is None:
            return "It has no `adopt` table, or its module is not in this clone."
        if stack.root.remote_sources:
            return (
                f"It calls {stack.root.remote_sources[0]}. Run `takosumi vendor`, commit and push."
            )
        if stack.pulled is None:
            advice = (
                "Check your credentials, and adopt.backendConfig and tofuWorkspace in the file."
            )
            return f"{(stack.problem or 'There is no state.').rstrip('.')}. {advice}"
        producer = self._estate.awaited(entry)
        return producer and f"It waits for {producer}."

    def _plan(self, entry: CapsuleEntry) -> Run:
        estate, stack = self._estate, self._stacks[entry.label]
        assert stack.pulled and entry.adopt
        entry.former_state = entry.former_state or stack.pulled.place
        secrets = values.read_var_files(
            stack.root.folder / name for name in entry.adopt.local_var_files
        )
        if (capsule := estate.live.find(entry)) is None:
            return estate.install(entry, stack.pulled.file, secrets)
        self._catch_up(capsule, stack.pulled.file, stack.pulled.lineage, stack.pulled.serial)
        request = PlanRequest(compatibility_report_id=estate.newest(entry).report.id)
        return estate.update(entry, capsule.id, secrets) or self._api.plan(capsule.id, request)

    def _catch_up(self, capsule: Capsule, state: Path, lineage: str, serial: int) -> None:
        """The old backend is the truth until a plan is applied here, or the state is edited."""
        versions = list(self._api.state_versions(capsule.id))
        if any(it.origin not in ("import", "push") for it in versions):
            return
        if capsule.current_state_version_id:
            self._api.download_state(capsule.current_state_version_id, held := io.BytesIO())
        here = read_state(held.getvalue() if versions else None)
        if here.lineage != lineage or here.serial < serial:
            with state.open("rb") as document:
                pushed = self._api.push_state(
                    capsule.id, document, generation=capsule.current_state_generation
                )
            if isinstance(pushed, Run):
                raise Stop(f"Its old state has moved on. {review.missing_approvals(pushed)}")

    def _cause(self, entry: CapsuleEntry, run: Run) -> str:
        root, diff = self._stacks[entry.label].root, self._api.plan_diff(run.id)
        unused = [n for n in finding.candidates(self._clone, root) if n not in entry.var_files]
        for it in self._api.logs(run.id).diagnostics:
            if it.code == "output_withheld":
                return f"it needs consent. {it}"
        if any(it.type.startswith("local_") for it in diff.resources):
            return "a local_file lies only in your clone, and one apply here makes it anew"
        if {it.address for it in diff.drift} & {it.address for it in diff.resources}:
            return "they were changed outside OpenTofu"
        if re.search(r"\bpath\.cwd|\babspath\(", root.text):
            return "the code uses an absolute path, which is another here"
        if unused and not entry.var_files:
            return f"a variable file such as {unused[0]} is missing from varFiles"
        hint = "a commit was never applied, or a variable had another value"
        has_lock = f"{root.path}/{LOCK_FILE}".removeprefix("./") in self._clone.tracked
        return (
            hint
            if has_lock or not root.providers
            else f"{hint}, or providers are newer for want of a lock file"
        )

    def _judge(self, entry: CapsuleEntry, run: Run) -> Run | None:
        """Returns its apply, if that has begun."""
        run = review.wait(self._estate.session, run, gives_up=True)
        if run.in_progress:
            raise Stop(review.no_worker(run.waiting_for_pool or ""))
        self._estate.close_install(run)
        if run.status not in ("succeeded", "waiting_approval"):
            self._note(entry, _one_line(run.error or f"Its plan was {run.status}."), run)
        elif run.changes and run.changes.kinds.keys() - {"outputs"}:
            first = ", ".join(it.address for it in self._api.plan_diff(run.id).resources[:3])
            self._note(
                entry,
                f"{run.changes.in_words()} ({first}). Likely, {self._cause(entry, run)}.",
                run,
            )
        elif run.lifecycle_actions:
            self._note(
                entry, f"Applying it would run actions. Review it: takosumi apply {run.id}", run
            )
        elif run.status == "waiting_approval":
            self._note(entry, f"It changes nothing. {review.missing_approvals(run)}", run)
        else:
            return self._api.apply(run.id, plan_digest=run.plan_digest)
        return None

    def _open_plan(self, entry: CapsuleEntry) -> Run | None:
        """One that has been approved since the last time."""
        capsule = self._estate.live.find(entry)
        run = capsule and self._estate.session.latest_run(capsule, review.is_open)
        return run if run and run.approvals and not self._estate.changes(entry) else None

    def _layer(self, entries: list[CapsuleEntry]) -> None:
        """The server works on all of them at once."""
        plans, applies = [], []
        for entry in entries:
            try:
                if is_adopted(self._estate.live.find(entry)):
                    self._note(entry, adopted=True)
                elif obstacle := self._obstacle(entry):
                    self._note(entry, obstacle)
                else:
                    plans.append((entry, self._open_plan(entry) or self._plan(entry)))
            except (Stop, ApiError) as error:
                self._note(entry, _one_line(error))
        for entry, run in plans:
            try:
                applies += [(entry, it) for it in [self._judge(entry, run)] if it]
            except ApiError as error:
                self._note(entry, _one_line(error), run)
        for entry, run in applies:
            run = review.wait(self._estate.session, run)
            self._note(entry, _one_line(run.error or ""), run, adopted=run.status == "succeeded")

    def carry_out(self) -> list[Verdict]:
        self._estate.make_common_changes()
        for layer in self._estate.layers:
            self._layer(layer)
        return [self.verdicts[entry.label] for entry in self._estate.file.capsules]
