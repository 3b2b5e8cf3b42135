"""Approval rules and policy rules, and what they find in a plan."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from takosumi.schemas.common import Closed, Flag, Id, Name, Printable, RelativePath, Slug, Wire

Effect = Literal["deny", "require_approval", "warn"]
PolicyStatus = Literal["pass", "warn", "deny"]


def covers(environments: Sequence[str] | None, environment: str) -> bool:
    """A space at either end cannot be seen, so it must not lead out of a rule."""
    name = environment.strip().casefold()
    patterns = (re.sub(r"[?\[]", r"[\g<0>]", text) for text in environments or ["*"])
    return any(fnmatchcase(name, pattern.strip().casefold()) for pattern in patterns)


class ByEnvironment(Closed):
    environments: Annotated[list[Name], Field(min_length=1, max_length=50)] | None = Field(
        None, description="Names, or patterns with `*`, in any case. Without it, all."
    )

    def covers(self, environment: str) -> bool:
        return covers(self.environments, environment)


class ApprovalRule(ByEnvironment):
    always_require: Flag = Field(False, description="Also for a plan that destroys nothing.")
    approvals: Annotated[int, Field(strict=True, ge=1, le=20)] = 1
    not_by_requester: Flag = False
    members_may_plan: Flag | None = None


class PolicyRule(ByEnvironment):
    name: Slug
    effect: Effect
    scope: Literal["resource", "plan"] = Field(
        "resource", description="Evaluate it for each changed resource, or once."
    )
    when: Annotated[str, Field(min_length=1, max_length=2000, description="A CEL expression.")]
    message: Annotated[str, Field(max_length=500), Printable]


class CheckRules(Closed):
    source_snapshot_id: Id
    path: RelativePath = Field(".", description="A folder of that snapshot.")


class Check(ByEnvironment):
    """A program that judges the checkout and the plan."""

    name: Slug
    effect: Effect
    program: Slug | None = Field(None, description="One that comes with Takosumi.")
    command: (
        Annotated[list[Annotated[str, Field(max_length=4096)]], Field(min_length=1, max_length=64)]
        | None
    ) = Field(None, description="`{plan}`, `{rules}` and `{module}` stand for those paths.")
    rules: CheckRules | None = None

    @model_validator(mode="after")
    def _runs_something(self) -> Self:
        if not (self.program or self.command):
            raise ValueError("must have a program or a command")
        return self


def _named_once(rules: list[PolicyRule] | list[Check]) -> list[PolicyRule] | list[Check]:
    if len({rule.name for rule in rules}) < len(rules):
        raise ValueError("must give each rule its own name")
    return rules


PolicyRules = Annotated[list[PolicyRule], Field(max_length=100), AfterValidator(_named_once)]
Checks = Annotated[list[Check], Field(max_length=20), AfterValidator(_named_once)]


class Finding(Wire):
    rule: str
    effect: Effect
    message: str
    addresses: list[str] | None = Field(None, description="The first 100 that offend.")
    more: int | None = Field(None, description="How many addresses are left out.")
    error: str | None = Field(None, description="Why it could not be evaluated. It then denies.")
    check: Literal[True] | None = Field(None, description="`rule` names a check.")
    path: str | None = Field(None, description="From the top of the repository.")
    line: int | None = None

    @property
    def place(self) -> str | None:
        return f"{self.path}:{self.line}" if self.path and self.line else self.path

    @property
    def lacks_value(self) -> bool:
        return (self.error or "").startswith("there is no value")

    def __str__(self) -> str:
        shown, rest = (self.addresses or [])[:5], len((self.addresses or [])[5:]) + (self.more or 0)
        places = ", ".join([*shown, *([f"and {rest} more"] if rest else [])])
        text = f"It could not be evaluated: {self.error}" if self.error else self.message
        places = ", ".join(filter(None, [self.place, places]))
        text = text.replace("\n", "\n    ")  # so that no line passes for another finding
        return f"{self.rule}: {text}" + (f" ({places})" if places else "")


def status_of(findings: list[Finding]) -> PolicyStatus:
    is_denied = any(item.effect == "deny" for item in findings)
    return "deny" if is_denied else "warn" if findings else "pass"


class Review(Wire):
    """The approvals that a plan needs before it can be applied."""

    required: int
    given: int
    not_by_requester: bool
    reasons: list[Literal["destructive", "environment", "rule", "state_edit"]]


class PolicyTestRequest(Closed):
    rules: PolicyRules | None = Field(None, description="Without it, the Workspace's own.")


class PolicyTest(Wire):
    run_id: str
    status: PolicyStatus
    evaluated: list[str] = Field(description="The rules that cover the Run's environment.")
    findings: list[Finding]


class StockRules(Wire):
    rules: list[PolicyRule]
