"""Learning the secrets that an apply makes while it runs, before a provisioner can print them."""

from contextlib import suppress

from takosumi.runner.masking import Masker, marked
from takosumi.runner.supervisor.folder import JobFolder
from takosumi.runner.tofu import events, unsettled
from takosumi.runner.tofu.state import State, read_state
from takosumi.runner.tofu.unsettled import PlannedStep
from takosumi.workflows.execution.follow import LogSecrets

# From either of these on, the resource exists.
_MADE = ("provision_start", "apply_complete", "apply_errored")


class NewSecrets(LogSecrets):
    def __init__(self, masker: Masker, folder: JobFolder, steps: list[PlannedStep]) -> None:
        super().__init__(masker)
        self._folder, self._read_at = folder, 0
        self._unseen = {step.address: step for step in steps if step.makes_secret}
        self._made = set[str | None]()
        for event in events.read_all(folder.events_file, *_MADE) if self._unseen else ():
            self.note(event)  # for a worker that carries on after another

    def note(self, event: events.Event) -> None:
        if event.get("type") in _MADE and events.text(event, "hook", "action") != "delete":
            self._made.add(events.text(event, "hook", "resource", "addr"))

    def catch_up(self) -> bool:
        saved = self._folder.state_file
        written = saved.stat().st_mtime_ns if saved.exists() else 0
        if written != self._read_at:
            self._read_at = written
            with suppress(ValueError, RecursionError):  # module code can write the state too
                self._learn(read_state(saved.read_bytes()))
        return self._made.isdisjoint(self._unseen)

    def _learn(self, state: State) -> None:
        self.masker = self.masker.plus(marked.in_state(state))
        if self._unseen:
            base = self._folder.base_state_file
            before = read_state(base.read_bytes() if base.exists() else None)
            steps = unsettled.unrecorded(list(self._unseen.values()), before, state)
            self._unseen = {step.address: step for step in steps}
