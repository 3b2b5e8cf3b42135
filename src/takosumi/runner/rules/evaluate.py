"""Evaluating rules in a process of their own: CEL always ends, but it may take all there is."""

import subprocess
import sys
from collections.abc import Sequence
from typing import Any

from takosumi.base.settings import MiB
from takosumi.runner.rules import fields
from takosumi.schemas import codec
from takosumi.schemas.rules import Finding, PolicyRule

SECONDS, MEMORY = 20, 1024 * MiB
_ADDRESSES = 100


def _ask(rules: Sequence[PolicyRule], subject: bytes, seconds: int) -> list[dict[str, Any]]:
    """An answer for each rule, up to the one that ended the process."""
    if not rules:
        return []
    argv = [sys.executable, "-P", "-m", "takosumi.runner.rules.child", str(seconds), str(MEMORY)]
    request = b"[%b,%b]" % (codec.dumps(list(rules)), subject)
    done = subprocess.run(argv, input=request, capture_output=True, env={}, check=False)
    answers = [codec.loads(line) for line in done.stdout.splitlines()]
    if len(answers) < len(rules):
        limits = f"{seconds} seconds of processor time or {MEMORY // MiB} MiB"
        answers.append({"error": f"the rules need more than {limits}"})
    return answers


def compile_errors(rules: Sequence[PolicyRule]) -> dict[str, str]:
    """What is wrong with each rule that could never work as it is written, by name."""
    answers = zip(rules, _ask(rules, b"null", SECONDS), strict=False)
    found = {rule.name: answer.get("error") or fields.fault(rule) for rule, answer in answers}
    return {name: why for name, why in found.items() if why}


def findings(rules: Sequence[PolicyRule], subject: bytes, seconds: int = SECONDS) -> list[Finding]:
    return [
        Finding(
            rule=rule.name,
            effect="deny" if answer.get("error") else rule.effect,
            message=rule.message,
            addresses=answer.get("addresses", [])[:_ADDRESSES] or None,
            more=len(answer.get("addresses", [])[_ADDRESSES:]) or None,
            error=answer.get("error"),
        )
        for rule, answer in zip(rules, _ask(rules, subject, seconds), strict=False)
        if answer.get("holds") or answer.get("error")
    ]
