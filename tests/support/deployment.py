"""The deployment files and the docs, as values."""

import re
from pathlib import Path

import yaml

from lastword.settings import AllSettings

ROOT = Path(__file__).parents[2]
DEFAULTS = AllSettings()


def text(name):
    return (ROOT / name).read_text()


def documents(name):
    return list(yaml.safe_load_all(text(name)))


def manifests(folder):
    """The resources in a kustomization's own files, with its patch files merged in."""
    (kustomization,) = documents(f"{folder}/kustomization.yaml")
    files = [name for name in kustomization["resources"] if name.endswith(".yaml")]
    found = [manifest for name in files for manifest in documents(f"{folder}/{name}")]
    for patch in kustomization["patches"]:
        if "path" in patch:
            (changes,) = documents(f"{folder}/{patch['path']}")
            for manifest in found:
                if manifest["kind"] == patch["target"]["kind"]:
                    manifest["spec"] = _merged(manifest["spec"], changes["spec"])
    return found


def _merged(own, changes):
    """The part of a strategic merge that our patch needs: each pod has one container."""
    if own == changes:
        return own
    if isinstance(own, list):
        return [_merged(item, change) for item, change in zip(own, changes, strict=True)]
    shared = {key: _merged(own[key], changes[key]) for key in own.keys() & changes.keys()}
    return own | changes | shared


def rows(page):
    """The other cells of each table row whose first cell is one name in backticks."""
    found = re.findall(r"^\| `([^`]+)` \| (.*) \|$", text(page), re.MULTILINE)
    return {name: cells.split(" | ") for name, cells in found}
