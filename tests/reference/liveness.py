"""@eventually on the full graph, with networkx."""

import networkx as nx


def is_fair(enabled, taken):
    """Whether a loop is fair, given the instances enabled in each of its states and the keys taken."""
    always = set.intersection(*({instance.key for instance in here} for here in enabled))
    return not any(
        instance.key not in taken
        and (
            instance.declared.fair == "strong"
            or (instance.declared.fair == "weak" and instance.key in always)
        )
        for here in enabled
        for instance in here
    )


def has_fair_cycle(graph):
    """A loop through the whole of a component is the fairest in it, bar those that avoid some states."""
    for component in nx.strongly_connected_components(graph):
        taken = {instance.key for _, _, instance in graph.subgraph(component).edges(data="instance")}
        if not taken:
            continue
        if is_fair([node.enabled for node in component], taken):
            return True
        usable = {
            node
            for node in component
            if all(instance.declared.fair != "strong" or instance.key in taken for instance in node.enabled)
        }
        if usable != component and has_fair_cycle(graph.subgraph(usable).copy()):
            return True
    return False


def _waiting(starts, goals):
    """The paths from the starts, each cut at its first goal."""
    graph = nx.MultiDiGraph()
    graph.add_nodes_from(starts)
    queue = list(starts)
    for node in queue:
        for instance, target in [] if node in goals else node.edges:
            if target not in graph:
                queue.append(target)
            graph.add_edge(node, target, instance=instance)
    return graph


def counts(declared, instance):
    return declared.counting in (None, instance.name)


def _worst_case(graph, declared):
    """The most counted steps on any path, or None if a cycle has one."""
    condensed = nx.condensation(nx.DiGraph(graph))
    component = condensed.graph["mapping"]
    for source, target, instance in graph.edges(data="instance"):
        if counts(declared, instance):
            if component[source] == component[target]:
                return None
            condensed.edges[component[source], component[target]]["cost"] = 1
    return nx.dag_longest_path_length(condensed, weight="cost", default_weight=0)


def eventually(model, nodes, name):
    """Whether the property holds, and its worst case if it has a bound and there is one."""
    declared = model.properties[name]
    worst_cases = []
    for args in model.arguments(name, nodes[0].state):
        if declared.after:
            starts = [node for node in nodes if model.owed(name, args, node.state)]
        else:
            starts = [node for node in nodes if node.depth == 0]
        if not starts:
            continue
        goals = {node for node in nodes if model.holds(name, args, node.state)}
        graph = _waiting(starts, goals)
        if any(node.end and node not in goals for node in graph) or has_fair_cycle(graph):
            return False, None
        worst_cases.append(_worst_case(graph, declared))
    if not worst_cases:  # never checked
        return False, None
    if declared.within is None:
        return True, None
    if None in worst_cases:
        return False, None
    return max(worst_cases) <= declared.within, max(worst_cases)
