"""Imports run one way, as the table in docs/architecture.md says."""

import ast
import graphlib
import re
from pathlib import Path

ROOT = Path(__file__).parents[1]


def imported(path):
    """The top-level modules and packages of the library that a file imports."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom) and node.module == "ssvmjax":
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module.startswith("ssvmjax."):
            yield node.module.split(".")[1]


def test_each_file_imports_only_from_its_own_layer_and_those_before_it():
    graph = {}
    for path in (ROOT / "ssvmjax").rglob("*.py"):
        name = path.relative_to(ROOT / "ssvmjax").parts[0].removesuffix(".py")
        if name != "__init__":
            graph.setdefault(name, set()).update(set(imported(path)) - {name})
    graphlib.TopologicalSorter(graph).prepare()  # raises at a cycle

    table = (ROOT / "docs/architecture.md").read_text().split("| layer |")[1].split("\n\n")[0]
    rows = [re.findall(r"`(\w+)/?`", line) for line in table.splitlines()]
    layer = {name: number for number, names in enumerate(rows) for name in names}
    assert layer.keys() == graph.keys()
    assert not [(name, used) for name in graph for used in graph[name] if layer[used] > layer[name]]
    assert "decoders" not in graph["solvers"]
