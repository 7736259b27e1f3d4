"""The whole state graph as a picture, as GraphML, or as numpy arrays."""

from __future__ import annotations

import io
import json
import textwrap
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from mcheck._report.common import wording
from mcheck._report.common.diff import children, clip_middle
from mcheck._report.common.wording import clip, count, inert
from mcheck._report.diagrams import graphviz_io as g
from mcheck._results.data import Data, show
from mcheck._runtime.errors import UsageError

if TYPE_CHECKING:
    from mcheck._results.graph import StateGraph

FORMAT = 1
PICTURES = ("svg", "png", "pdf")
MOST_DRAWN, _MOST_DRAWN_EDGES = 400, 1_200
_MARKS = ("depth", "initial", "end", "violating")
_WIDTH, _MOST_PARTS = 28, 12

# A browser shows the top left corner of a wide SVG, which is empty. So it opens whole, until clicked.
_FIT_TO_WINDOW = b"""<style>
svg:root { max-width: 100%; height: auto; cursor: zoom-in; }
svg:root.enlarged { max-width: none; cursor: zoom-out; }
</style>
<script>
const root = document.documentElement;
root.addEventListener("click", (event) => {
  const before = root.getBoundingClientRect().width;
  const { pageX, pageY } = event;
  root.classList.toggle("enlarged");
  const growth = root.getBoundingClientRect().width / before;
  scrollTo(pageX * growth - innerWidth / 2, pageY * growth - innerHeight / 2);
});
</script>
</svg>"""


def ending_of(file: str) -> str:
    endings = (*PICTURES, "dot", "graphml", "npz")
    if (ending := file.lower().rpartition(".")[2]) not in endings or "." not in file:
        raise UsageError(f"Cannot tell a format from the name {file}. End it with .{', .'.join(endings)}.")
    return ending


def export(graph: StateGraph, ending: str) -> bytes:
    if ending in PICTURES:
        _refuse_if_large(graph)
        drawn = g.draw(graph_dot(graph), ending)
        return drawn.replace(b"</svg>", _FIT_TO_WINDOW) if ending == "svg" else drawn
    return graph_dot(graph).encode() if ending == "dot" else {"graphml": _graphml, "npz": _npz}[ending](graph)


def _refuse_if_large(graph: StateGraph) -> None:
    if len(graph) <= MOST_DRAWN and len(graph.indices) <= _MOST_DRAWN_EDGES:
        return
    sizes = [int((graph.depth <= depth).sum()) for depth in range(min(int(graph.depth[-1]), MOST_DRAWN))]
    fits = [size for size in sizes if size <= MOST_DRAWN and graph.indptr[size] <= _MOST_DRAWN_EDGES]
    shallower = f"--max-depth {len(fits) - 1} ({count(fits[-1], 'state')})" if fits else "--max-depth"
    raise UsageError(
        f"{graph.protocol} has {'at least ' if graph.stopped else ''}{count(len(graph), 'state')} and "
        f"{count(len(graph.indices), 'edge')}, which is too many to draw. "
        f"Try {shallower} or smaller parameters, or export it as .dot, .graphml or .npz."
    )


def summary(graph: StateGraph) -> str:
    states = count(len(graph), "state") + (" up to symmetry" if graph.symmetry else "")
    return f"{states}, {count(len(graph.indices), 'edge')}" + (
        f", cut at {graph.stopped}" if graph.stopped else ""
    )


def _parts(path: str, value: Data, depth: int = 0) -> Iterator[tuple[str, str]]:
    text = show(value)
    if isinstance(value, dict) and value and depth < 2 and len(path + text) > _WIDTH:
        for key, item in children(value).items():
            yield from _parts(path + key, item, depth + 1)
    else:
        yield path, text


def _lines(path: str, text: str) -> list[str]:
    """A level of the graph is as wide as all its boxes together, so they grow downwards."""
    path = clip_middle(path, _WIDTH)
    return textwrap.wrap(
        inert(f"{path} = {clip(text, 3 * _WIDTH)}"), _WIDTH, subsequent_indent="  ", break_on_hyphens=False
    )


def graph_dot(graph: StateGraph) -> str:
    """Each box has the parts of its state that are not the same in every state."""
    import graphviz

    states = [
        [part for name, value in graph.state(index).items() for part in _parts(name, value)]
        for index in range(len(graph))
    ]
    constant = set(states[0]).intersection(*states) if len(states) > 1 else set()
    font = {"fontname": g.FONT, "fontsize": str(g.SIZE)}
    lines = g.paragraph(wording.protocol_title(graph.protocol, graph.params), 100, bold=True)
    key = g.span("initial", g.BLUE) + g.span(", end (double border), ") + g.span("violating", g.RED)
    notes = [
        summary(graph),
        *(["A box stands for every renaming of its identities."] if graph.symmetry else []),
    ]
    title = g.table([*map(g.row, [*lines, *(g.span(note, g.FAINT) for note in notes), key, " "])])
    drawing = graphviz.Digraph(
        "states",
        graph_attr={"label": title, "labelloc": "t", "labeljust": "l", "pad": "0.25", "bgcolor": g.PAPER}
        | {"nslimit": "4", "mclimit": "0.5", **font},
        node_attr={"shape": "box", "style": "rounded,filled", "margin": "0.06,0.04", **font},
        edge_attr={"color": g.FAINT, "arrowsize": "0.7", **font},
    )
    for index, parts in enumerate(states):
        shown = [_lines(*part) for part in parts if part not in constant]
        rows = [g.row(g.span(f"state {index}", g.FAINT))]
        rows += [g.row(g.span(line)) for lines in shown[:_MOST_PARTS] for line in lines]
        if len(shown) > _MOST_PARTS:
            rows.append(g.row(g.span(f"... {len(shown) - _MOST_PARTS:,} more", g.FAINT)))
        colour = g.BLUE if graph.initial[index] else g.RED if graph.violating[index] else g.FAINT
        fill = g.RED_FILL if graph.violating[index] else g.BLUE_FILL if graph.initial[index] else g.PAPER
        marks = " ".join(name for name in _MARKS[1:] if getattr(graph, name)[index])
        look = {"color": colour, "fillcolor": fill, "peripheries": "2" if graph.end[index] else "1"}
        drawing.node(f"s{index}", g.table(rows), **look, **{"class": marks} if marks else {})
    for index in range(len(graph)):
        targets: dict[int, dict[str, None]] = {}
        for edge in range(graph.indptr[index], graph.indptr[index + 1]):
            targets.setdefault(int(graph.indices[edge]), {})[graph.labels[graph.steps[edge]]] = None
        for target, labels in targets.items():
            rows = [
                g.row(g.span(f" {clip(text, 2 * _WIDTH)}", g.BLUE))
                for text in wording.capped(list(labels), 3)
            ]
            drawing.edge(f"s{index}", f"s{target}", g.table(rows))
    source: str = drawing.source
    return source


def _graphml(graph: StateGraph) -> bytes:
    """GraphML holds only scalars, so a state is JSON in a string."""
    import networkx

    network = graph.to_networkx()
    network.graph |= {"format": FORMAT, "stopped": graph.stopped or "", "symmetry": graph.symmetry}
    for _, node in network.nodes(data=True):
        node["state"] = json.dumps(node["state"])
    for *_, edge in network.edges(data=True):
        edge["label"] = inert(edge["label"])
    written = io.BytesIO()
    networkx.write_graphml(network, written, named_key_ids=True)
    return written.getvalue()


def _npz(graph: StateGraph) -> bytes:
    import numpy

    arrays = {name: getattr(graph, name) for name in ("indptr", "indices", "steps", *_MARKS)}
    about: dict[str, Any] = {"format": FORMAT, "protocol": graph.protocol, "symmetry": graph.symmetry}
    about |= {"stopped": graph.stopped or "", "labels": numpy.array(graph.labels, str)}
    written = io.BytesIO()
    numpy.savez_compressed(written, **arrays | about)
    return written.getvalue()
