from graphlib import TopologicalSorter

import grimp

PACKAGES = [
    "lastword",
    *(f"lastword_{part}" for part in ("shared", "platforms", "producer", "workers")),
]


def test_no_modules_import_each_other_in_a_cycle():
    """Imports inside functions and those for type checking count too."""
    graph = grimp.build_graph(*PACKAGES, cache_dir=None)
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    assert "lastword_producer.writer" in imports["lastword_producer.publisher"]
    TopologicalSorter(imports).prepare()  # It raises an error that names the cycle.
