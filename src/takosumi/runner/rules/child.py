"""The process that evaluates rules. It reads one request, and writes a line for each rule."""

import json
import re
import resource
import sys
from typing import Any

import cel

VARIABLES = {"resource": {"resource", "plan", "capsule"}, "plan": {"resources", "plan", "capsule"}}
# The library only parses, and looks a name up when it gets there. These are the ones that it knows.
_TYPES = {"bool", "bytes", "double", "int", "list", "map", "null_type", "string", "type", "uint"}
_FUNCTIONS = re.compile(
    r"size|contains|startsWith|endsWith|matches|type|dyn|bytes|double|int|uint|string|duration"
    r"|timestamp|get(FullYear|Month|Date|DayOf(Year|Month|Week)|Hours|Minutes|Seconds|Milliseconds)"
)
_BOUND = re.compile(r"\b(?:all|exists|exists_one|existsOne|filter|map)\s*\(\s*(\w+)")


def _cause(error: Exception) -> str:
    if isinstance(error, KeyError):
        return f"there is no value for {error}: it is absent, sensitive or known only after apply"
    text = str(error).partition("ERROR: <input>:")[2] or str(error)
    return text.partition("\n")[0].partition(". ")[0].partition(" expecting {")[0][:300]


def _check(rule: dict[str, str]) -> dict[str, Any]:
    try:
        program = cel.compile(rule["when"])
    except ValueError as error:
        return {"error": _cause(error)}
    known = VARIABLES[rule["scope"]] | _TYPES | {*_BOUND.findall(rule["when"])}
    if wrong := [name for name in program.variables() if name not in known]:
        return {"error": f'a rule with the scope "{rule["scope"]}" has no `{wrong[0]}`'}
    called = (name for name in program.functions() if name[0].isalpha())  # the rest are operators
    if wrong := [name for name in called if not _FUNCTIONS.fullmatch(name)]:
        return {"error": f"there is no function `{wrong[0]}` that takes these arguments"}
    return {}


def _for_each(program: Any, subject: dict[str, Any]) -> dict[str, Any]:
    shared = {name: subject[name] for name in ("plan", "capsule")}
    matched, broken, cause = [], [], None
    for item in subject["resources"]:
        try:
            result = program.execute(shared | {"resource": item})
            if not isinstance(result, bool):
                raise TypeError("it must give true or false")
        except Exception as error:
            broken.append(item["address"])
            cause = cause or _cause(error)
        else:
            matched += [item["address"]] * result
    return {"holds": bool(matched), "addresses": broken or matched, "error": cause}


def _once(program: Any, subject: dict[str, Any]) -> dict[str, Any]:
    result = program.execute(subject)
    if isinstance(result, bool):
        return {"holds": result}
    known = {item["address"] for item in subject["resources"]}
    if isinstance(result, list) and all(isinstance(a, str) and a in known for a in result):
        return {"holds": bool(result), "addresses": result}
    raise TypeError("it must give true, false or a list of addresses from the plan")


def _evaluate(rule: dict[str, str], subject: dict[str, Any]) -> dict[str, Any]:
    try:
        judge = _for_each if rule["scope"] == "resource" else _once
        return judge(cel.compile(rule["when"]), subject)
    except Exception as error:
        return {"error": _cause(error)}


def main() -> None:
    seconds, memory = map(int, sys.argv[1:])
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds))
    if sys.platform == "linux":  # macOS refuses it
        resource.setrlimit(resource.RLIMIT_DATA, (memory, memory))
    rules, subject = json.load(sys.stdin.buffer)
    for rule in rules:
        answer = _check(rule) if subject is None else _evaluate(rule, subject)
        sys.stdout.write(json.dumps(answer) + "\n")
        sys.stdout.flush()


if __name__ == "__main__":
    main()
