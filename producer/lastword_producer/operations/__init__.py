"""Every action of an operator or a program, declared once. table.py says how."""

from lastword_producer.operations import (
    accounts,
    fleet,
    passes,
    people,
    programs,
    prompts,
    repairs,
    turns,
    usage,
)
from lastword_producer.operations.table import OPERATIONS, Context, Operation

__all__ = [
    "OPERATIONS",
    "Context",
    "Operation",
    "accounts",
    "fleet",
    "passes",
    "people",
    "programs",
    "prompts",
    "repairs",
    "turns",
    "usage",
]
