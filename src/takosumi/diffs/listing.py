"""A plan, as lines for a terminal or a comment."""

from collections.abc import Iterator

from rich.text import Text

from takosumi.diffs.plain_text import text
from takosumi.diffs.text import Line, entered, fields, inline, shown, visible
from takosumi.schemas.diff import Element, PlanDiff, ResourceChange, ValueChange

_MARKS = {
    "create": ("+", "green", "will be created"),
    "update": ("~", "yellow", "will be updated in place"),
    "replace": ("-/+", "magenta", "will be replaced"),
    "delete": ("-", "red", "will be destroyed"),
    "forget": (".", "red", "will be dropped from the state, and not destroyed"),
    "import": ("<-", "cyan", "will be imported"),
    "move": ("->", "cyan", "will be moved"),
    "read": ("<=", "cyan", "will be read during the apply"),
}
_SIGNS = {"same": (" ", "dim"), "removed": ("-", "red"), "added": ("+", "green")}
_AROUND = 60  # characters of a long line that are kept on each side of what differs
_OLD_LINES = 10
_INDENT = " " * 8


def _mark(action: str) -> tuple[str, str, str]:
    """A newer server may know more actions."""
    return _MARKS.get(action, ("?", "yellow", f"has the action {visible(action)}"))


def _line(line: Line, unchanged: bool) -> Text:
    if line.kind == "gap":
        return Text(f"{_INDENT}  ({line.skipped} unchanged lines)", "dim")
    if line.kind == "moved":
        return Text(f"{_INDENT}~ {line.text}# moved: was [{line.was}]", "yellow")
    sign, style = (" ", "") if unchanged else _SIGNS[line.kind]
    start, end = line.marked or (0, len(line.text))
    head, tail = line.text[:start], line.text[end:]
    if len(head) > 2 * _AROUND:
        head = f"({len(head) - _AROUND} unchanged characters) {head[-_AROUND:]}"
    if len(tail) > 2 * _AROUND:
        tail = f"{tail[:_AROUND]} ({len(tail) - _AROUND} unchanged characters)"
    middle = text(line.text[start:end], "bold" if line.marked else "")
    return Text.assemble(f"{_INDENT}{sign} ", text(head), middle, text(tail), style=style)


def _element(element: Element) -> Text:
    was = "" if element.was is None else f" (was [{element.was}])"
    identity = f": {fields(element.identity)}" if element.identity else ""
    return text(f"    # in {visible(element.path)}{was}{identity}", "dim")


def _value(change: ValueChange, colour: str) -> tuple[Text, list[Text]]:
    """What stands beside its path, and what stands below."""
    if change.moves:
        moves = (f"[{m.before}] -> [{m.after}]: {inline(m.element)}" for m in change.moves)
        return Text("(reordered)", "dim"), [text(_INDENT + move) for move in moves]
    if change.sensitive:
        what = "only whether it is sensitive changes" if change.only_mark else "sensitive"
        return Text(f"({what})", "dim"), []
    value = shown(change)
    after = Text("(known after apply)", "dim") if change.unknown else text(value.after)
    if value.lines:
        note = after if change.unknown else Text("(JSON)" if value.is_json else "", "dim")
        below = [_line(line, bool(change.unchanged)) for line in value.lines]
        if change.unknown and len(below) > 2 * _OLD_LINES:  # there is nothing to compare them with
            more = len(below) - _OLD_LINES
            below[_OLD_LINES:] = [Text(f"{_INDENT}  ({more} more lines of the old value)", "dim")]
        return note, below
    if change.action == "update":
        return text(value.before) + Text(" -> ", colour) + after, []
    return after if change.action == "create" else text(value.before), []


def value_lines(changes: list[ValueChange]) -> Iterator[Text]:
    width = min(max((len(change.path) for change in changes), default=0), 40)
    for elements, change in entered(changes):
        yield from map(_element, elements)
        mark, colour, _ = (" ", "", "") if change.unchanged else _mark(change.action)
        beside, below = _value(change, colour)
        path = text(visible(change.path).ljust(width))
        line = Text.assemble("    ", (mark, colour), " ", path, " = ", beside)
        line.rstrip()
        line += Text("  # a secret in it changes" if change.secret_differs else "", "yellow")
        yield line + Text("  # forces replacement" if change.forces_replacement else "", "red")
        yield from below


def resource_lines(
    change: ResourceChange, *, drift: bool = False, done: bool = False
) -> Iterator[Text]:
    mark, colour, fate = _mark(change.action)
    fate = fate.replace("will be", "was") if done else fate
    if drift:
        fate = f"was {'deleted' if change.action == 'delete' else 'changed'} outside OpenTofu"
    notes = [
        change.previous_address and f"moved from {visible(change.previous_address)}",
        change.deposed and f"deposed object {change.deposed}",
        change.importing and change.action != "import" and "imported first",
        change.import_id and f"id {inline(change.import_id)}",
        change.actions[0] == "create" and change.action == "replace" and "the new one first",
        change.reason in ("replace_because_tainted", "replace_by_request", "replace_by_triggers")
        and (change.reason or "").removeprefix("replace_").replace("_", " "),
    ]
    remarks = ", ".join(note for note in notes if isinstance(note, str))
    yield Text.assemble(
        (f"{mark} ", f"bold {colour}"),
        text(visible(change.address), "bold"),
        text(f" {fate}", colour),
        text(f" ({remarks})" if remarks else "", "dim"),
    )
    yield from value_lines(change.attributes)
    yield Text()


def lines(plan: PlanDiff) -> Iterator[Text]:
    for change in plan.drift:
        yield from resource_lines(change, drift=True)
    for change in plan.resources:
        yield from resource_lines(change)
    if plan.outputs:
        yield Text("Outputs", "bold")
        yield from value_lines(plan.outputs)
        yield Text()
    counts = plan.changes.in_words()
    yield Text(f"Plan: {counts}." if counts else "No changes to make.", "bold")
