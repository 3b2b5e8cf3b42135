"""Approval rules and policy rules. Each is a form of its own, which names its place in the list."""

from collections.abc import Sequence
from typing import Annotated, Any, TypeVar

from fastapi import Form, Response

from takosumi.base.paging import Window
from takosumi.ledger.runs import listing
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
Rule = TypeVar("Rule", bound=ByEnvironment)
Index = Annotated[int, Form(ge=0)]


def policy_of(place: WorkspaceContext) -> Policy:
    return place.workspace.policy or Policy()


def number_field(visit: Visit, name: str) -> int | str:
    text = visit.field(name).strip()
    return int(text) if text.isdecimal() and len(text) < 5 else text


def with_rule_at(held: Sequence[Rule], index: int, rule: Rule | None) -> list[Rule]:
    return [*held[:index], *([rule] if rule else []), *held[index + 1 :]]


def render_rules(
    visit: Visit,
    place: WorkspaceContext,
    name: str,
    held: Sequence[Rule],
    problems: FormErrors | None,
    **context: Any,
) -> Response:
    context |= {"rules": held, "version": policy_rules.version(held), "posted": visit.form}
    return page(visit, place, f"settings_{name}", problems, **context)


@routes.get("/w/{handle}/settings/approvals")
def approvals_page(visit: Visit, handle: str) -> Response:
    place = context_named(visit, handle)
    return render_rules(visit, place, "approvals", policy_of(place).approval_rules or [], None)


def _approval_rule(visit: Visit) -> ApprovalRule:
    return ApprovalRule.model_validate(
        {
            "environments": environments(visit),
            "approvals": number_field(visit, "approvals"),
            "alwaysRequire": bool(visit.field("alwaysRequire")),
            "notByRequester": bool(visit.field("notByRequester")),
            "membersMayPlan": {"yes": True, "no": False}.get(visit.field("membersMayPlan")),
        }
    )


@routes.post("/w/{handle}/settings/approvals")
def save_approval_rule(visit: Visit, handle: str, index: Index) -> Response:
    place = context_named(visit, handle)
    held, seen = policy_of(place).approval_rules or [], visit.field("version")
    with form_errors(visit) as problems:
        changed = with_rule_at(
            held, index, None if visit.field("remove") else _approval_rule(visit)
        )
        policy_rules.replace_rules(
            visit.s, visit.caller, place.workspace.id, "approval_rules", changed, seen
        )
        return redirect(f"{place.url}/settings/approvals?done=saved")
    return render_rules(visit, place, "approvals", held, problems)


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
    )


@routes.get("/w/{handle}/settings/rules")
def rules_page(visit: Visit, handle: str) -> Response:
    return _rules_tab(visit, context_named(visit, handle))


def _policy_rule(visit: Visit) -> PolicyRule:
    names = ("name", "effect", "scope", "when", "message")
    typed = {name: visit.field(name).replace("\r\n", "\n").strip() for name in names}
    return PolicyRule.model_validate(typed | {"environments": environments(visit)})


@routes.post("/w/{handle}/settings/rules")
def save_policy_rule(visit: Visit, handle: str, index: Index) -> Response:
    place = context_named(visit, handle)
    held, seen = policy_of(place).rules or [], visit.field("version")
    with form_errors(visit) as problems:
        if visit.field("try"):
            request = PolicyTestRequest(rules=[_policy_rule(visit)])
            tried = policy_rules.dry_run(visit.s, visit.caller, visit.field("run"), request)
            return _rules_tab(visit, place, tried=tried)
        changed = with_rule_at(held, index, None if visit.field("remove") else _policy_rule(visit))
        policy_rules.replace_rules(
            visit.s, visit.caller, place.workspace.id, "rules", changed, seen
        )
        return redirect(f"{place.url}/settings/rules?done=saved")
    return _rules_tab(visit, place, problems)
