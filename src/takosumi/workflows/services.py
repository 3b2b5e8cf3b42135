"""What the composition root hands to every use case."""

import threading
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from takosumi.base.blobs import Blobs
from takosumi.base.database import Database
from takosumi.base.errors import Conflict, Invalid
from takosumi.base.ids import new_id
from takosumi.base.jobs import Jobs
from takosumi.base.settings import RunnerProfile, Settings
from takosumi.base.vault import Vault
from takosumi.ledger.accounts.usage import TokenUsage
from takosumi.ledger.connections.catalog import Recipe
from takosumi.runner.sandbox import Sandbox
from takosumi.runner.supervisor.folder import JobFolder
from takosumi.runner.tofu import tfvars
from takosumi.runner.tofu.providers import ProviderStore
from takosumi.runner.tools import Tofu
from takosumi.schemas.capsules import DEFAULT_RUNNER


@dataclass(frozen=True)
class Services:
    settings: Settings
    public_url: str
    node_id: str
    database: Database
    vault: Vault
    blobs: Blobs
    jobs: Jobs
    recipes: dict[str, Recipe]
    base_sandbox: Sandbox
    sandbox_problem: str | None  # set if nothing may run
    network_problem: str | None = None  # set if nothing may run on a network of its own
    works: bool = True  # False in a server without a worker, which needs no pasta
    # Tells this process from an earlier one with the same data folder.
    process_id: str = field(default_factory=lambda: new_id("proc"))
    runner_tofus: dict[str, Tofu] = field(default_factory=dict)  # where a profile names its own
    interrupting: threading.Event = field(default_factory=threading.Event)

    def profile(self, runner_id: str) -> RunnerProfile:
        profiles = self.settings.runner_profiles
        if runner_id not in profiles:
            raise Invalid(
                f'There is no runner profile "{runner_id}". Choose one of {", ".join(profiles)}.',
                reason="runner_capability_missing",
            )
        return profiles[runner_id]

    def sandbox(self, runner_id: str = DEFAULT_RUNNER) -> Sandbox:
        if self.sandbox_problem:
            raise Conflict(self.sandbox_problem, reason="runner_capability_missing")
        tofu = self.runner_tofus.get(runner_id, self.base_sandbox.tofu)
        return replace(self.base_sandbox, profile=self.profile(runner_id), tofu=tofu)

    @property
    def own_sandbox(self) -> Sandbox:
        """With the product's own OpenTofu, whatever Capsules run."""
        return replace(self.sandbox(), tofu=self.base_sandbox.tofu)

    def evaluate(self, expression: str) -> Any:
        """A constant in HCL. Raises ValueError if it is none."""
        return tfvars.evaluate(self.own_sandbox, self.settings.scratch_dir, expression)

    @cached_property
    def token_usage(self) -> TokenUsage:
        return TokenUsage(self.database)

    @property
    def providers(self) -> ProviderStore:
        return ProviderStore(self.base_sandbox.tofu, self.settings)

    def job_folder(self, run_id: str) -> JobFolder:
        """Plan and apply use one path in turn, so frozen paths hold even without a sandbox."""
        return JobFolder(self.settings.jobs_dir / run_id)
