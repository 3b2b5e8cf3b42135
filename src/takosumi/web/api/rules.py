from takosumi.ledger import access
from takosumi.schemas.rules import PolicyTest, PolicyTestRequest, StockRules
from takosumi.web.api.parameters import RunId
from takosumi.web.routing import Call, router
from takosumi.workflows import policy_rules

routes = router("policy")


@routes.get("/policy-rules")
def list_stock_rules(call: Call) -> StockRules:
    """Rules to copy into a Workspace's policy."""
    access.require_scope(call.caller, "read")
    return policy_rules.stock_rules()


@routes.post("/runs/{runId}/policy-tests")
def test_policy(call: Call, id: RunId, body: PolicyTestRequest | None = None) -> PolicyTest:
    """What rules would have said of the Run's plan. It changes nothing."""
    return policy_rules.dry_run(call.s, call.caller, id, body or PolicyTestRequest())
