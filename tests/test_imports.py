import ast
from graphlib import TopologicalSorter
from importlib.resources import files

import grimp

from lastword.settings import CATALOG

PACKAGES = [
    "lastword",
    *(f"lastword_{part}" for part in ("shared", "platforms", "producer", "workers")),
]


def test_no_modules_import_each_other_in_a_cycle():
    """Imports inside functions and those for type checking count too."""
    graph = grimp.build_graph(*PACKAGES, cache_dir=None)
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    assert "lastword_producer.writing.writer" in imports["lastword_producer.writing.publisher"]
    TopologicalSorter(imports).prepare()  # It raises an error that names the cycle.


def test_no_code_in_shared_producer_or_workers_singles_out_a_platform():
    """It would need the platform's name as a value, since its `Settings` has no such section."""
    found = {
        (path.name, node.value)
        for package in ("lastword_shared", "lastword_producer", "lastword_workers")
        for path in files(package).rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Constant) and str(node.value).rstrip(":") in CATALOG.settings
    }
    # These are a TeX environment and a format of JSON Schema.
    assert found == {("tex.py", "matrix"), ("values.py", "email")}
