"""One ONNX model, for any batch and length, from a model's subgraphs."""

import copy
import re
from collections.abc import Iterator
from itertools import count

import onnx
import onnx.compose
from jinja2 import Environment, PackageLoader, StrictUndefined

from zoo.audio.normalize import frame_size
from zoo.export.subgraphs import OPSET, Subgraphs
from zoo.store.exported import Exported

DOMAIN = "subgraph"
RUN_S = 4  # The windows of about this much audio go through a network at once, which keeps them in a core's cache.


def _with_short_names(graph: onnx.GraphProto) -> onnx.GraphProto:
    """torch's own would be a tenth of a small model's file."""
    if any(attribute.HasField("g") for node in graph.node for attribute in node.attribute):
        return graph
    short, names = copy.deepcopy(graph), {"": ""}
    for value in (*short.input, *short.output, *short.initializer):
        value.name = names.setdefault(value.name, f"{len(names):x}")
    for node in short.node:
        node.name = ""
        for links in (node.input, node.output):
            links[:] = [names.setdefault(name, f"{len(names):x}") for name in links]
    for weight in short.initializer:
        del weight.metadata_props[:]
    del short.value_info[:]
    return short


def _splice(
    graph: onnx.GraphProto, subgraphs: Subgraphs, calls: Iterator[int], shared: dict[str, onnx.TensorProto]
) -> None:
    """Puts each subgraph in place of its call. The head is called twice, and its weights go to `shared`, once.

    Other weights stay beside their nodes, where ONNX Runtime's optimisers look for them.
    """
    nodes = []
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                _splice(attribute.g, subgraphs, calls, shared)
        if node.domain != DOMAIN:
            nodes.append(node)
            continue
        prefix = f"{next(calls)}/"
        subgraph = onnx.compose.add_prefix_graph(_with_short_names(subgraphs[node.op_type].graph), prefix)
        links = [(outer, inner.name) for outer, inner in zip(node.input, subgraph.input, strict=True)]
        if node.op_type == "head":
            for weight in subgraph.initializer:
                links.append((common := f"head/{weight.name.removeprefix(prefix)}", weight.name))
                weight.name, shared[common] = common, weight
        else:
            graph.initializer.extend(subgraph.initializer)
        nodes += [onnx.helper.make_node("Identity", [source], [target]) for source, target in links]
        nodes += subgraph.node
        for inner, outer in zip(subgraph.output, node.output, strict=True):
            nodes.append(onnx.helper.make_node("Identity", [inner.name], [outer]))
    del graph.node[:]
    graph.node.extend(nodes)


def join(subgraphs: Subgraphs, exported: Exported, template: str) -> onnx.ModelProto:
    shape = exported.config.shape
    templates = Environment(loader=PackageLoader("zoo.export", "."), undefined=StrictUndefined)
    text = templates.get_template(template).render(
        subgraphs=subgraphs,
        exported=exported,
        parts=exported.parts,
        opset=OPSET,
        run_s=RUN_S,
        frame_size=frame_size,
        classes=len(exported.config.labels),
        pooled=shape.pooled,
        embedding=shape.embedding,
        width=shape.step_width(exported.needs),
    )
    model, shared = onnx.parser.parse_model(text), dict[str, onnx.TensorProto]()
    # ONNX Runtime warns of each constant that nothing uses.
    used = [weight for weight in model.graph.initializer if len(re.findall(rf"\b{weight.name}\b", text)) > 1]
    del model.graph.initializer[:]
    model.graph.initializer.extend(used)
    _splice(model.graph, subgraphs, count(), shared)
    model.graph.initializer.extend(shared.values())
    domains = {entry.domain: entry.version for subgraph in subgraphs.values() for entry in subgraph.opset_import}
    del model.opset_import[:]
    model.opset_import.extend(onnx.helper.make_opsetid(*entry) for entry in domains.items())
    onnx.helper.set_model_props(model, exported.metadata())
    return model
