"""Approval rules and policy rules. Each has its own form, which names the rule that it shows."""

from collections.abc import Sequence
from typing import Any

from fastapi import Response

from takosumi.base.paging import Window
from takosumi.ledger.runs import listing
from takosumi.ledger.workspaces import coverage
from takosumi.runner.rules import fields
from takosumi.schemas.policy import Policy
from takosumi.schemas.rules import (
    ApprovalRule,
    ByEnvironment,
    PolicyRule,
    PolicyTest,
    PolicyTestRequest,
)
from takosumi.web.dashboard.frame import FormErrors, WorkspaceContext, context_named, form_errors
from takosumi.web.dashboard.workspace.forms import environments, page
from takosumi.web.pages.rendering import redirect
from takosumi.web.pages.routing import Visit, router
from takosumi.workflows import policy_rules

routes = router()
_SAVED = "rule-"  # begins the key of a form that shows a saved rule


def policy_of(place: WorkspaceContext) -> Policy:
    return place.workspace.policy or Policy()


def number_field(visit: Visit, name: str) -> int | str:
    text = visit.field(name).strip()
    return int(text) if text.isdecimal() and len(text) < 5 else text


def render_rules(
    visit: Visit,
    place: WorkspaceContext,
    tab: str,
    held: Sequence[ByEnvironment],
    problems: FormErrors | None,
    **context: Any,
) -> Response:
    """What was typed over a rule that has gone comes back as a new rule, so it replaces none."""
    rules, opened = {_SAVED + policy_rules.key_of(rule): rule for rule in held}, visit.field("key")
    if opened.startswith(_SAVED) and opened not in rules:
        opened = "" if visit.field("remove") else "new"
    context |= {"rules": rules, "opened": opened, "posted": visit.form}
    context["coverage"] = visit.read(coverage.read, place.workspace.id)
    return page(visit, place, f"settings_{tab}", problems, **context)


def save(
    visit: Visit,
    place: WorkspaceContext,
    tab: str,
    name: policy_rules.RuleList,
    model: type[ByEnvironment],
    /,
    **typed: object,
) -> Response:
    typed["environments"] = environments(visit, place)
    rule, key = None if visit.field("remove") else model.model_validate(typed), visit.field("key")
    seen = key.removeprefix(_SAVED) if key.startswith(_SAVED) else None
    policy_rules.replace_rule(visit.s, visit.caller, place.workspace.id, name, seen, rule)
    return redirect(f"{place.url}/settings/{tab}?done=saved")


@routes.get("/w/{handle}/settings/preview")
def preview_rule(visit: Visit, handle: str) -> Response:
    """What a form says of its rule while it is edited."""
    place = context_named(visit, handle)
    return page(
        visit, place, "rule_preview", coverage=visit.read(coverage.read, place.workspace.id)
    )


@routes.get("/w/{handle}/settings/approvals")
def approvals_page(visit: Visit, handle: str) -> Response:
    place = context_named(visit, handle)
    return render_rules(visit, place, "approvals", policy_of(place).approval_rules or [], None)


@routes.post("/w/{handle}/settings/approvals")
def save_approval_rule(visit: Visit, handle: str) -> Response:
    place = context_named(visit, handle)
    typed = {
        "approvals": number_field(visit, "approvals"),
        "alwaysRequire": bool(visit.field("alwaysRequire")),
        "notByRequester": bool(visit.field("notByRequester")),
        "membersMayPlan": {"yes": True, "no": False}.get(visit.field("membersMayPlan")),
    }
    with form_errors(visit) as problems:
        if not visit.field("preview"):
            return save(visit, place, "approvals", "approval_rules", ApprovalRule, **typed)
    return render_rules(visit, place, "approvals", policy_of(place).approval_rules or [], problems)


def _rules_tab(
    visit: Visit,
    place: WorkspaceContext,
    problems: FormErrors | None = None,
    tried: PolicyTest | None = None,
) -> Response:
    held, plans = policy_of(place).rules or [], listing.Filter(kind="plan")
    recent, _ = visit.read(listing.runs, place.workspace.id, Window(30), plans)
    return render_rules(
        visit,
        place,
        "rules",
        held,
        problems,
        stock=[
            one
            for one in policy_rules.stock_rules().rules
            if all(one.name != own.name for own in held)
        ],
        plans=[entry for entry in recent if entry.run.plan_digest],
        tried=tried,
        faults={rule.name: fields.fault(rule) for rule in held},
        variables=fields.VARIABLES,
    )


@routes.get("/w/{handle}/settings/rules")
def rules_page(visit: Visit, handle: str) -> Response:
    return _rules_tab(visit, context_named(visit, handle))


@routes.post("/w/{handle}/settings/rules")
def save_policy_rule(visit: Visit, handle: str) -> Response:
    place, names = context_named(visit, handle), ("name", "effect", "scope", "when", "message")
    typed = {name: visit.field(name).replace("\r\n", "\n").strip() for name in names}
    with form_errors(visit) as problems:
        if visit.field("try"):
            rule = PolicyRule.model_validate(typed | {"environments": environments(visit, place)})
            request = PolicyTestRequest(rules=[rule])
            tried = policy_rules.dry_run(visit.s, visit.caller, visit.field("run"), request)
            return _rules_tab(visit, place, tried=tried)
        if not visit.field("preview"):
            return save(visit, place, "rules", "rules", PolicyRule, **typed)
    return _rules_tab(visit, place, problems)
