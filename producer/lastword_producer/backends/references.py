"""Follows a JSON Schema's `$ref` within the same document. Nothing is ever fetched."""

from typing import Any

from lastword_shared.codec import Json, as_object, as_string


def target_of(node: Json, root: Json) -> Any:
    """What the node's reference points to within the root, or None."""
    reference = as_string(node.get("$ref"))
    if reference != "#" and not reference.startswith("#/"):
        return None
    target: Any = root
    for step in reference.split("/")[1:]:
        steps = {str(n): v for n, v in enumerate(target)} if isinstance(target, list) else target
        target = as_object(steps).get(step.replace("~1", "/").replace("~0", "~"))
    return target
