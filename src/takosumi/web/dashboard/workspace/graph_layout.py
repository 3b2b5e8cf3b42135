"""Where the boxes and lines of a dependency graph go. Producers stand left of their consumers."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from graphlib import TopologicalSorter
from itertools import pairwise
from statistics import fmean

Edge = tuple[str, str]
BOX_WIDTH, BOX_HEIGHT = 196, 56
_COLUMN, _ROW, _MARGIN = BOX_WIDTH + 88, BOX_HEIGHT + 20, 24


@dataclass
class Drawing:
    boxes: dict[str, tuple[int, int]] = field(default_factory=dict)  # top left corners
    lines: dict[Edge, str] = field(default_factory=dict)  # SVG path data
    width: int = 0
    height: int = _MARGIN
    box_width: int = BOX_WIDTH
    box_height: int = BOX_HEIGHT


def _islands(edges: list[Edge]) -> Iterator[list[Edge]]:
    while edges:
        nodes = set(edges[0])
        while more := {end for edge in edges if nodes & set(edge) for end in edge} - nodes:
            nodes |= more
        yield [edge for edge in edges if edge[0] in nodes]
        edges = [edge for edge in edges if edge[0] not in nodes]


def _columns(edges: list[Edge]) -> dict[str, int]:
    producers = defaultdict[str, list[str]](list)
    for producer, consumer in edges:
        producers[consumer].append(producer)
    column: dict[str, int] = {}
    for node in TopologicalSorter(producers).static_order():
        column[node] = max((column[other] + 1 for other in producers.get(node, ())), default=0)
    for node in column.keys() - producers.keys():  # a root stands next to its first consumer
        column[node] = min(column[consumer] for producer, consumer in edges if producer == node) - 1
    return column


def _rows(column: dict[str, int], steps: list[Edge]) -> dict[str, float]:
    """Each column is sorted by where its neighbours stand, to and fro, so that few lines cross."""
    stacks = [[n for n in column if column[n] == at] for at in range(max(column.values()) + 1)]
    tallest = max(map(len, stacks))
    row: dict[str, float] = {}

    def place(stack: list[str]) -> None:
        row.update({node: at + (tallest - len(stack)) / 2 for at, node in enumerate(stack)})

    left, right = defaultdict[str, list[str]](list), defaultdict[str, list[str]](list)
    for start, end in steps:
        right[start].append(end)
        left[end].append(start)
    for stack in stacks:
        place(stack)
    for beside, order in ((left, stacks), (right, stacks[::-1]), (left, stacks)):
        for stack in order:
            pull = {node: fmean(row[n] for n in beside[node] or [node]) for node in stack}
            stack.sort(key=pull.__getitem__)
            place(stack)
    return row


def _line(corners: list[tuple[int, int]]) -> str:
    stops = [(x, y + BOX_HEIGHT // 2) for x, y in corners]
    parts = [f"M{stops[0][0] + BOX_WIDTH} {stops[0][1]}"]
    for (x, y), (to_x, to_y) in pairwise(stops):
        bend = (x + BOX_WIDTH + to_x) // 2
        parts.append(f"H{x + BOX_WIDTH}C{bend} {y} {bend} {to_y} {to_x - 10} {to_y}h8")
    return "".join(parts)


def draw(edges: Iterable[Edge]) -> Drawing:
    drawing = Drawing()
    for island in _islands(list(dict.fromkeys(edges))):
        column = _columns(island)
        boxes, ways = list(column), dict[Edge, list[str]]()
        for start, end in island:
            # A line takes a place in each column that it crosses, so it runs through no box.
            lanes = {f"{start} {at}": at for at in range(column[start] + 1, column[end])}
            column |= lanes
            ways[start, end] = [start, *lanes, end]
        row = _rows(column, [step for way in ways.values() for step in pairwise(way)])
        corner = {
            node: (_MARGIN + column[node] * _COLUMN, drawing.height + round(row[node] * _ROW))
            for node in column
        }
        drawing.boxes |= {node: corner[node] for node in sorted(boxes, key=corner.__getitem__)}
        drawing.lines |= {edge: _line([corner[n] for n in way]) for edge, way in ways.items()}
        drawing.width = max(drawing.width, *(x + BOX_WIDTH + _MARGIN for x, _ in corner.values()))
        drawing.height = max(y for _, y in corner.values()) + BOX_HEIGHT + _MARGIN
    return drawing
