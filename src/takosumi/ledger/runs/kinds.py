"""What each kind of Run does. Code that treats kinds differently asks here."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from takosumi.ledger.tables.documents import (
    Empty,
    PendingEdit,
    PlanOptions,
    RunOptions,
    SyncOptions,
)
from takosumi.ledger.tables.runs import Kind, RunRow
from takosumi.schemas.runs import RunType


@dataclass(frozen=True, kw_only=True)
class RunKind:
    wire_type: RunType  # until it is applied
    options: type[RunOptions] = Empty
    list_filters: tuple[str, ...]  # the dashboard's filters that show it. "" is the default one.

    job: str | None = None  # without one, it is done within its request
    queue: str | None = None  # without one, that of its runner profile's pool
    # Runs with the same key are worked on one at a time, in order.
    queue_key: Callable[[RunRow], str | None] = lambda run: run.id

    can_be_applied: bool = False
    is_trial: bool = False  # of code that need not be deployable
    supersedes: bool = False  # the Capsule's older open Runs that do the same
    can_be_repeated: bool = False
    judged_by_rules: bool = False
    # What it tells about its Capsule's health, and so which alerts it raises and clears.
    health_signal: Literal["deployment", "drift"] | None = None
    notifies: bool = False
    # Retention deletes a scheduled one that found nothing. Of any other, only its log and plan.
    forgotten_if_idle: bool = False

    @property
    def plans(self) -> bool:
        """It runs `tofu plan`, and has a saved plan once that has ended."""
        return self.options is PlanOptions

    @property
    def only_looks(self) -> bool:
        """Its plan can never be applied, so it changes nothing about its Capsule."""
        return self.plans and not self.can_be_applied

    @property
    def deploys(self) -> bool:
        """OpenTofu can apply its saved plan."""
        return self.plans and self.can_be_applied


KINDS: dict[Kind, RunKind] = {
    "source_sync": RunKind(
        wire_type="source_sync",
        options=SyncOptions,
        list_filters=("source",),
        job="sync",
        queue="sources",
        queue_key=lambda run: run.source_id,
        notifies=True,
        forgotten_if_idle=True,
    ),
    "compatibility_check": RunKind(wire_type="compatibility_check", list_filters=("source",)),
    "plan": RunKind(
        wire_type="plan",
        options=PlanOptions,
        list_filters=("", "plan"),
        job="plan",
        queue_key=lambda run: run.capsule_id,  # it waits for the state that an apply is making
        can_be_applied=True,
        supersedes=True,
        can_be_repeated=True,
        judged_by_rules=True,
        health_signal="deployment",
        notifies=True,
    ),
    "drift_check": RunKind(
        wire_type="drift_check",
        options=PlanOptions,
        list_filters=("", "drift_check"),
        job="plan",
        can_be_repeated=True,
        health_signal="drift",
        notifies=True,
        forgotten_if_idle=True,
    ),
    # Of a pull request, a working tree or any ref. It stands in nothing's way.
    "trial": RunKind(
        wire_type="plan",  # the spec has no other type for it
        options=PlanOptions,
        list_filters=("", "pull_request"),
        job="pull_request_plan",
        # One slot for a pull request, however many Capsules it touches.
        queue_key=lambda run: run.pull_request.id if run.pull_request else None,
        is_trial=True,
        judged_by_rules=True,
    ),
    "backup": RunKind(wire_type="backup", list_filters=("backup",)),
    # The state is replaced by hand, at once.
    "restore": RunKind(wire_type="restore", list_filters=("backup",), notifies=True),
    # The same, where approval rules make it wait for review.
    "state_edit": RunKind(
        wire_type="restore",
        options=PendingEdit,
        list_filters=("", "backup"),
        can_be_applied=True,
        notifies=True,
    ),
}


def of(run: RunRow) -> RunKind:
    return KINDS[run.kind]


def where(holds: Callable[[RunKind], object]) -> list[Kind]:
    return [name for name, kind in KINDS.items() if holds(kind)]


DEPLOYING = where(lambda kind: kind.deploys)
TRIALS = where(lambda kind: kind.is_trial)
REPORTING_DRIFT = where(lambda kind: kind.health_signal == "drift")
