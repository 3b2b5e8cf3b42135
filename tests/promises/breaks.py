"""What a program that was written against one surface would find broken in another."""

import operator
import re

from jsonpointer import resolve_pointer

LOWER = ("minimum", "exclusiveMinimum", "minLength", "minItems", "minProperties")
UPPER = ("maximum", "exclusiveMaximum", "maxLength", "maxItems", "maxProperties")
STRICTER = (
    dict.fromkeys(LOWER, operator.gt)
    | dict.fromkeys(UPPER, operator.lt)
    | dict.fromkeys(("pattern", "format"), operator.ne)
)


def _parts(named, required):
    return {"type": "object", "properties": named, "required": required}


def _operation(operation):
    takes = {f"{p['in']} {p['name']}": p["schema"] for p in operation.get("parameters", [])}
    needs = [f"{p['in']} {p['name']}" for p in operation.get("parameters", []) if p.get("required")]
    body = operation.get("requestBody", {})
    for kind, content in body.get("content", {}).items():
        takes[kind] = content.get("schema", {})
    needs += ["a body"] * body.get("required", False) + ["a token"] * ("security" in operation)
    gives = {
        f"{status} {kind}".strip(): content.get("schema", {})
        for status, answer in operation["responses"].items()
        for kind, content in answer.get("content", {"": {}}).items()
    }
    gives[f"the name {operation['operationId']}"] = {}  # generated clients call it by that
    return {"takes": _parts(takes, needs), "gives": _parts(gives, [])}


def _entries(document):
    if "paths" not in document:
        return document["entries"]
    return {
        f"{method.upper()} {path}": _operation(operation)
        for path, methods in document["paths"].items()
        for method, operation in methods.items()
    }


def _alternatives(document, schema):
    if "$ref" in schema:
        return _alternatives(document, resolve_pointer(document, schema["$ref"][1:]))
    if inner := schema.get("anyOf") or schema.get("oneOf"):
        shared = {key: value for key, value in schema.items() if key in STRICTER}
        return [one | shared for item in inner for one in _alternatives(document, item)]
    return [schema]


def _values(schema):
    return [schema["const"]] if "const" in schema else schema.get("enum")


class _Comparison:
    """An input must still take all that it took. An output must give nothing of another kind."""

    def __init__(self, old, new, is_input):
        self.old, self.new, self.is_input, self.open = old, new, is_input, set()

    def of(self, old, new, place):
        pair = old.get("$ref"), new.get("$ref")
        if all(pair) and pair in self.open:  # a schema that contains itself
            return []
        self.open.add(pair)
        olds, news = _alternatives(self.old, old), _alternatives(self.new, new)
        if self.is_input:
            found = [min((self._one(a, b, place) for b in news), key=_weight) for a in olds]
            was, now = old.get("default"), new.get("default")
            if isinstance(was, dict) and isinstance(now, dict):  # a new key has a default too
                now = {name: now.get(name) for name in was} if was else now
            if "default" in old and was != now:
                found.append([f"{place} has another default"])
        else:
            found = [min((self._one(a, b, place) for a in olds), key=_weight) for b in news]
        self.open.discard(pair)
        return [problem for problems in found for problem in problems]

    def _one(self, old, new, place):
        if re.search(r"argument \d+$", place) and new.get("type") == "list" != old.get("type"):
            return self.of(old, new["items"], place)  # where several words may stand, one may
        narrow, wide = (old, new) if self.is_input else (new, old)
        if "type" in wide and wide["type"] != narrow.get("type"):
            return [f"{place} has another type"]
        found = list(self._refusals(old, new, place) if self.is_input else ())
        for name in set(wide.get("required", [])) - set(narrow.get("required", [])):
            found.append(f"{place}: {name} is now {'required' if self.is_input else 'optional'}")
        for name, inner in old.get("properties", {}).items():
            if name in new.get("properties", {}):
                found += self.of(inner, new["properties"][name], f"{place}: {name}")
            else:
                found.append(f"{place}: {name} is gone")
        for key in ("items", "additionalProperties", "propertyNames"):
            before, after = (s[key] if isinstance(s.get(key), dict) else {} for s in (old, new))
            found += self.of(before, after, f"{place}[]") if before or after else []
        return found

    def _refusals(self, old, new, place):
        for key, is_stricter in STRICTER.items():
            if key in new and (key not in old or is_stricter(new[key], old[key])):
                yield f"{place} has a stricter {key}"
        if (now := _values(new)) and any(value not in now for value in _values(old) or [...]):
            yield f"{place} takes fewer values"
        if new.get("additionalProperties") is False is not old.get("additionalProperties"):
            yield f"{place} refuses unknown keys"


def _weight(problems):
    """The nearest alternative explains a break best."""
    return any(problem.endswith("another type") for problem in problems), len(problems)


def breaks(old, new):
    found, now = [], _entries(new)
    for name, entry in _entries(old).items():
        if name not in now:
            found.append(f"{name} is gone")
            continue
        for side, schema in entry.items():
            comparison = _Comparison(old, new, is_input=side == "takes")
            found += comparison.of(schema, now[name][side], f"{name} {side}")
    return sorted(set(found))
