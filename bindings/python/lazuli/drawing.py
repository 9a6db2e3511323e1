"""A graph as SVG, which is how a notebook shows it. Data flows downwards, and no other program is needed."""
from collections import defaultdict
from dataclasses import dataclass, field
from html import escape

from ._core import Graph, nodes_of

MAX_NODES = 300
MAX_LABEL = 32
CHARACTER_WIDTH, BOX_HEIGHT, ROW_HEIGHT, GAP = 7, 36, 62, 14
FILLS = {"input": "#d7e8f7", "parameter": "#fbeccb", "result": "#d9f0dc", "operation": "#f4f4f4"}


@dataclass
class Box:
    title: str
    type: str
    role: str
    sources: list["Box"] = field(repr=False)
    row: int = 0
    centre: float = 0

    @property
    def width(self) -> int:
        return CHARACTER_WIDTH * max(len(self.title), len(self.type)) + GAP


def label(text: str) -> str:
    text = "".join(character if character.isprintable() else "?" for character in text)
    return text if len(text) <= MAX_LABEL else text[:MAX_LABEL - 1] + "…"


def make_boxes(graph: Graph) -> tuple[list[Box], int]:
    """The boxes of the first nodes, and the number of those that are left out. Plain numbers get none."""
    nodes = nodes_of(graph)
    results = {tensor.node for tensor in [*graph.outputs, graph.loss] if tensor is not None}
    # A model may list all its weights first, so a parameter counts only once something reads it.
    read = {source for node in nodes for source in node.inputs}
    boxes: dict[int, Box] = {}

    def add(index: int) -> Box:
        if index not in boxes:
            node, tensor = nodes[index], nodes[index].tensor
            role = node.kind if node.kind in ("input", "parameter") else "result" if index in results else "operation"
            title = f"{tensor.name} = {node.kind}" if role == "result" and tensor.name else node.kind
            sources = [add(source) for source in node.inputs if nodes[source].kind != "constant"]
            boxes[index] = Box(label(title if node.kind != role else tensor.name), label(f"{tensor.dtype}{list(tensor.shape)}"),
                               role, sources)
        return boxes[index]

    shown = [index for index, node in enumerate(nodes) if node.kind != "constant"]
    for index in shown:
        if len(boxes) < MAX_NODES and (nodes[index].kind != "parameter" or index not in read):
            add(index)
    return list(boxes.values()), len(shown) - len(boxes)


def lay_out(boxes: list[Box]) -> None:
    """Puts each box below its sources, and as near to them as the others in its row allow."""
    for box in boxes:
        box.row = max((source.row + 1 for source in box.sources), default=0)
    first_reader: dict[int, Box] = {}
    for box in sorted(boxes, key=lambda box: -box.row):
        first_reader.update({id(source): box for source in box.sources})

    rows = defaultdict(list)
    for box in boxes:
        if not box.sources and id(box) in first_reader:
            box.row = first_reader[id(box)].row - 1
        rows[box.row].append(box)

    for _, row in sorted(rows.items()):
        wanted = {id(box): box.sources[0].centre if box.sources else 0 for box in row}
        edge = -float("inf")
        for box in sorted(row, key=lambda box: (not box.sources, wanted[id(box)])):
            box.centre = max(wanted[id(box)], edge + box.width / 2)
            edge = box.centre + box.width / 2 + GAP


def draw(graph: Graph) -> str:
    """The SVG of a graph, or of the start of a large one."""
    boxes, left_out = make_boxes(graph)
    lay_out(boxes)
    left = min((box.centre - box.width / 2 for box in boxes), default=0) - 3 * GAP
    width = max((box.centre + box.width / 2 for box in boxes), default=0) + GAP - left
    height = ROW_HEIGHT * (max((box.row for box in boxes), default=0) + 1) + GAP

    parts = [f'<svg xmlns="http://www.w3.org/2000/svg" width="{width:.0f}" height="{height}" font-family="monospace" font-size="11" '
             f'text-anchor="middle" viewBox="{left:.0f} {-GAP} {width:.0f} {height}">',
             f'<rect x="{left:.0f}" y="{-GAP}" width="{width:.0f}" height="{height}" fill="white"/>']
    for box in boxes:
        for source in box.sources:
            top, bottom = source.row * ROW_HEIGHT + BOX_HEIGHT, box.row * ROW_HEIGHT
            # An edge that skips rows bends around the boxes between.
            bend = min(source.centre, box.centre) - 3 * GAP - box.width / 2 if box.row > source.row + 1 else None
            first, second = (source.centre, box.centre) if bend is None else (bend, bend)
            parts.append(f'<path d="M{source.centre:.0f} {top}C{first:.0f} {top + GAP} {second:.0f} {bottom - GAP} {box.centre:.0f} '
                         f'{bottom}" fill="none" stroke="#888"/>')
    for box in boxes:
        top = box.row * ROW_HEIGHT
        parts += [f'<rect x="{box.centre - box.width / 2:.0f}" y="{top}" width="{box.width}" height="{BOX_HEIGHT}" rx="5" '
                  f'fill="{FILLS[box.role]}" stroke="#888"/>',
                  f'<text x="{box.centre:.0f}" y="{top + 15}" font-weight="bold">{escape(box.title)}</text>',
                  f'<text x="{box.centre:.0f}" y="{top + 29}" fill="#555">{escape(box.type)}</text>']
    if left_out:
        parts.append(f'<text x="{left + width / 2:.0f}" y="{height - 2 * GAP + 4}">and {left_out} more nodes</text>')
    return "\n".join([*parts, "</svg>"])
