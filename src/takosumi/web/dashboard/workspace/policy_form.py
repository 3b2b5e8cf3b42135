"""Reading the policy's form."""

import re

from takosumi.web.pages.routing import Visit
from takosumi.workflows.dashboard.forms.policy_fields import (
    ACTIONS,
    ALLOWED,
    COUNTS,
    FLAGS,
    REQUIRED,
    Fields,
)


def parse(visit: Visit) -> Fields:
    def words(path: str) -> list[str]:
        return visit.field(path).replace(",", " ").split()

    def count(path: str) -> int | str | None:
        text = visit.field(path).strip()
        return int(text) if re.fullmatch(r"[0-9]{1,12}", text) else text or None

    rules: Fields = {path: bool(visit.field(path)) for path in (*FLAGS, ACTIONS)}
    rules |= {path: words(path) if visit.field(f"{path}.only") else None for path in ALLOWED}
    return rules | {path: count(path) for path in COUNTS} | {REQUIRED: words(REQUIRED)}
