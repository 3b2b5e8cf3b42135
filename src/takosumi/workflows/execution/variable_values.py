"""The values that a Run gets: those configured that its code still declares, and a trial's own."""

from dataclasses import dataclass
from itertools import islice
from typing import Any

from takosumi.base.errors import Failure
from takosumi.ledger import runs
from takosumi.ledger.capsules import configs
from takosumi.ledger.tables.capsules import ConfigRow
from takosumi.ledger.tables.runs import RunRow
from takosumi.runner.scan.graph import ModuleGraph
from takosumi.schemas.capsules import CapsuleSettings
from takosumi.schemas.common import Diagnostic
from takosumi.schemas.trials import Overrides
from takosumi.schemas.variable_text import is_expression, read_expression
from takosumi.workflows.configuration import variables
from takosumi.workflows.execution.dependency_inputs import Injected
from takosumi.workflows.services import Services

UNDECLARED = "variable_undeclared"


@dataclass(frozen=True)
class Values:
    values: dict[str, Any]
    settings: CapsuleSettings  # without the secret variables that are not given
    warnings: list[Diagnostic]


def _overrides(s: Services, run: RunRow, graph: ModuleGraph) -> dict[str, Any]:
    if (ref := runs.plan_options(run).overrides_ref) is None:
        return {}
    given = Overrides.model_validate(s.blobs.read_json(ref))
    declared, found = {item.name: item for item in graph.root.variables}, dict(given.variables)
    for name, text in given.variable_texts.items():
        is_read = name in declared and is_expression(text, declared[name])
        try:
            found[name] = read_expression(text, s.evaluate) if is_read else text
        except ValueError:
            message = f'The variable "{name}" must be a value in JSON or HCL.'
            raise Failure.of("variable_type_mismatch", message) from None
    return found


def _warning(name: str, advice: str) -> Diagnostic:
    message = f'The module no longer declares the variable "{name}", so its value is not used.'
    return Diagnostic(severity="warning", code=UNDECLARED, message=message, detail=advice)


def of_run(
    s: Services, run: RunRow, graph: ModuleGraph, config: ConfigRow, injected: Injected
) -> Values:
    """A value cannot be unset before the commit that drops its variable, so that only warns."""
    declared, own = {item.name for item in graph.root.variables}, _overrides(s, run, graph)
    stored, secret = configs.variables_of(s.vault, config), config.settings.secret_variables
    kept = {name: value for name, value in stored.items() if name in declared}
    references = {n: ref for n, ref in secret.items() if n in declared and n not in own}
    masked = sorted(config.settings.secret_names)
    update = {"secret_variables": references, "masked_variables": masked}
    unset = "Once this is deployed, remove it with `takosumi configure --unset`."
    unwire = "A Dependency sets it. No plan can be applied until that Dependency is removed."
    warnings = [_warning(name, unset) for name in sorted({*stored, *secret} - declared)]
    warnings += [_warning(name, unwire) for name in injected.undeclared]
    in_use = {name: value for name, value in kept.items() if name not in injected.values} | own
    found = variables.misfits_of(graph, config.settings, in_use)
    warnings += [
        Diagnostic(severity="warning", code="attribute_unknown", message=variables.sentence(item))
        for item in islice((item for item in found if item.problem == "unknown"), 20)
    ]
    return Values(kept | injected.values | own, config.settings.model_copy(update=update), warnings)
