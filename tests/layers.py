#!/usr/bin/env python3
"""Checks the imports of the library and the arbiter: layers import only from below, and no circle has four files."""

import re
import sys
from pathlib import Path

HOST = Path(__file__).resolve().parents[1] / "host"
# From the lowest up. Those in one set do not know each other.
LAYERS = [{"process"}, {"children", "device"}, {"link"}, {"graphs"}, {"memory", "queues"}, {"swap"}, {"session"}, {"hooks"}]
LARGEST_CIRCLE = 3


def paths(text):
    """Each path that starts in this crate, as a list of names, with its braces expanded."""
    text = re.sub(r"//.*", "", text.partition("#[cfg(test)]\nmod tests")[0])
    text = re.sub(r"\s*([{},]|::)\s*", r"\1", text)
    innermost = re.compile(r"((?:\w+::)+)\{([^{};]*)\}")
    while innermost.search(text):
        text = innermost.sub(lambda found: ",".join(found[1] + name for name in found[2].split(",")), text)
    return [path.split("::") for path in re.findall(r"\b(?:crate|super|self)(?:::\w+)+", text)]


def imports(crate):
    """For each module, those that it names."""
    source = HOST / crate / "src"
    files = {}
    for file in source.rglob("*.rs"):
        module = file.relative_to(source).with_suffix("").parts
        files[module[:-1] if module[-1] in ("mod", "lib") else module] = file
    graph = {}
    for module, file in files.items():
        graph[module] = set()
        for path in paths(file.read_text()):
            target = () if path[0] == "crate" else module
            for name in path:
                target = target[:-1] if name == "super" else target if name in ("crate", "self") else (*target, name)
            while target not in files:
                target = target[:-1]
            graph[module].add(target)
    return {module: targets - {module} for module, targets in graph.items()}


def circles(graph):
    """The sets of modules that all reach each other."""
    reach = {}
    for start in graph:
        reach[start], todo = set(), [start]
        while todo:
            new = graph[todo.pop()] - reach[start]
            reach[start] |= new
            todo.extend(new)
    return {frozenset(other for other in reach[module] if module in reach[other]) for module in graph} - {frozenset()}


def problems():
    rank = {layer: place for place, layers in enumerate(LAYERS) for layer in layers}
    graph = imports("preload")
    for layer in {module[0] for module in graph if module} - rank.keys():
        yield f"preload: {layer} is no layer; move it into one, or add it to LAYERS"
        rank[layer] = 0
    for module, targets in graph.items():
        for target in targets:
            if not target or (target[0] != module[0] and rank[target[0]] >= rank[module[0]]):
                yield f"preload: {'::'.join(module)} imports {'::'.join(target)}, which is not below it"
    for crate in "preload", "arbiter":
        for circle in circles(imports(crate)):
            if len(circle) > LARGEST_CIRCLE:
                yield f"{crate}: these import each other: {sorted('::'.join(module) for module in circle)}"


if __name__ == "__main__":
    sys.exit("\n".join(problems()) or None)
