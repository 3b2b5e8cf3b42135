"""A message of the ledger, a Run or OpenTofu, as a page says it.

Messages are written for the API and the terminal, and Runs keep theirs for good. So the rule is
applied when one is shown: no command for what a page can do, and names in place of ids.
"""

import re
from collections.abc import Callable, Mapping

Names = Callable[[list[str]], Mapping[str, str]]

# No page can do these, so advice to run them stays.
ONLY_IN_A_TERMINAL = (
    r"takosumi (?:vendor|login|admin|state push|plan --upgrade|dependency add \S+ --state-of)"
)
_COMMAND = rf"`(?!{ONLY_IN_A_TERMINAL})takosumi [^`]*`"
_INSTEAD = {
    r"then run `takosumi acknowledge \S+`": "then acknowledge the Run on its page",
    r"without it: `takosumi plan [^`]*`": "without it, plan the Capsule on its own page",
    r"update it with `takosumi plan .*? destroys nothing": "or update that one on its page",
    r"take it with a re-adoption plan: .*? makes one": "use Re-adopt on the Capsule's page",
    r"`takosumi plan CAPSULE` shows": "Re-adopt, on the Capsule's page, shows",
    r"remove it with `takosumi configure --unset`": "remove it with Edit variables",
    r"To give one: `takosumi approve \S+`": "Approve it on its page",
    r"`takosumi install --state FILE`, or": "upload it when you add the deployment, or use",
    r"name it in options\.secretVariables; .*? does both": "use it as a secret variable",
    r"your own in options\.secretVariables": "your own as a secret variable",
    r"Give it as options\.endpoint": "Give it in the module's form",
    r'set options\.manifestUse to "ignore"': "choose that in the module's form",
    r'send it as sourceBuild, .*? to "without_build"': "or to go without it, use the module's form",
    r"Choose another with --runner": "Choose another",
    r" and set sensitivePolicy\.allow": " and give a reason",
    r"Read the Interface again, and send its ETag as If-Match": "It has changed. Look at it again",
    r"Reconcile it to its end first": "Wait for it to end",
    r" Use a -var or -var-file command line argument to provide a value for this variable\.": "",
    r"Run run_\w+(?= was interrupted, and| is a newer| moved the| is about to| began to)": (
        "Another Run"
    ),
    # Whatever else: a flag or command in brackets or after a colon, then a sentence with one.
    rf" \((?:--[a-z][^()]*|{_COMMAND})\)(?=[.:,]|$)": "",
    rf": {_COMMAND}(?=\.)": "",
    rf"(?:^|(?<=\.) )[^.`\n]*{_COMMAND}[^.\n]*\.": "",
}
_NOUNS = {
    "cap": "Capsule",
    "caprep": "report",
    "chan": "notification channel",
    "conn": "Connection",
    "dep": "Dependency",
    "frz": "freeze",
    "gip": "install plan",
    "grp": "revision plan",
    "icfg": "InstallConfig",
    "if": "Interface",
    "ifb": "Binding",
    "inv": "invitation",
    "msg": "notification",
    "node": "node",
    "oshare": "OutputShare",
    "pat": "token",
    "prj": "Project",
    "pull": "pull request",
    "rg": "RunGroup",
    "run": "Run",
    "simp": "state import",
    "snap": "SourceSnapshot",
    "src": "Source",
    "state": "StateVersion",
    "tsub": "person",
    "ws": "Workspace",
}
# Only one that stands as a word. In a path or a token's subject it is a value, and must stay.
_ID = re.compile(
    rf"(?P<before>(?:[Tt]he |no |a )?(?i:{'|'.join(_NOUNS.values())}) |(?<![^\s(]))"
    rf'(?P<quote>"?)(?P<id>(?P<prefix>{"|".join(_NOUNS)})_[0-9a-f]{{24}})(?P=quote)'
    r"(?=[.,:)]?(?:\s|$)|\)\.)"
)


def _named(match: re.Match[str], names: Mapping[str, str]) -> str:
    before, noun = match["before"], _NOUNS[match["prefix"]]
    if name := names.get(match["id"]):
        return f'{before}"{name}"'
    if before.startswith("no "):
        return f"no such {noun}"
    starts = match.string[: match.start()].rstrip(" ")[-1:] in ("", ".", "\n")
    return f"{'The' if starts else 'the'} {noun}"


def for_a_page(message: str, names: Names) -> str:
    for advice, instead in _INSTEAD.items():
        message = re.sub(advice, instead, message)
    if ids := [match["id"] for match in _ID.finditer(message)]:
        known = names(ids)
        message = _ID.sub(lambda match: _named(match, known), message)
    return message
