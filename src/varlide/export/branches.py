"""Tracing records both sides of a choice. This lets an ONNX graph run only the side that it takes."""

from onnxscript import ir


def _only_for(where: ir.Node, graph: ir.Graph) -> list[ir.Node]:
    """The nodes, in order, that nothing needs but the first choice of `where`."""
    chosen: dict[ir.Node, None] = {}
    for node in reversed(graph):
        uses = [use for output in node.outputs for use in output.uses()]
        needed_elsewhere = any(output.is_graph_output() for output in node.outputs)
        if uses and not needed_elsewhere and all(use.node in chosen or use == (where, 1) for use in uses):
            chosen[node] = None
    return list(reversed(chosen))


def _branch(name: str, nodes: list[ir.Node], value: ir.Value | None) -> ir.Graph:
    result = ir.node("Identity", [value], outputs=[ir.Value(name=name)])
    return ir.Graph([], result.outputs, nodes=[*nodes, result], name=name)


def branch_on_scalars(graph: ir.Graph) -> None:
    """Turn each `Where` on one computed flag into an `If`. Its choices must have one shape."""
    for where in reversed(list(graph)):
        if where.op_type != "Where" or where.graph is not graph:
            continue
        condition, taken, otherwise = where.inputs
        if condition is None or condition.shape != () or condition.const_value is not None:
            continue
        nodes, (result,) = _only_for(where, graph), where.outputs
        graph.remove(nodes)
        branches = {
            "then_branch": _branch(f"{result.name}_then", nodes, taken),
            "else_branch": _branch(f"{result.name}_else", [], otherwise),
        }
        branch_on_scalars(branches["then_branch"])
        choice = ir.node("If", [condition], branches)
        ir.convenience.replace_nodes_and_values(graph, where, [where], [choice], [result], choice.outputs)
