from typing import IO

from takosumi.client.transport import Transport, path
from takosumi.schemas import trials as t
from takosumi.schemas.runs import Run, RunEnvelope


class TrialRoutes(Transport):
    """Trials"""

    def trial_base(self, capsule_id: str) -> t.TrialBase:
        return self._call(t.TrialBase, "GET", path("/capsules/{}/trial-base", capsule_id))

    def send_working_tree(self, capsule_id: str, base_id: str, archive: IO[bytes]) -> str:
        """The id of the snapshot that it makes."""
        route, tar = (
            path("/capsules/{}/working-trees", capsule_id),
            {"Content-Type": "application/x-tar"},
        )
        return self._call(
            t.WorkingTree, "POST", route, archive, tar, base=base_id
        ).source_snapshot_id

    def plan_trial(self, capsule_id: str, request: t.TrialRequest | None = None) -> Run:
        return self._call(RunEnvelope, "POST", path("/capsules/{}/trials", capsule_id), request).run

    def generated_config(self, run_id: str) -> str:
        return self._call(t.GeneratedConfig, "GET", path("/runs/{}/generated-config", run_id)).text
