"""Every action of an operator or a program, declared once. table.py says how."""

from importlib import import_module
from pkgutil import iter_modules

from .table import OPERATIONS, Context, Operation

__all__ = ["OPERATIONS", "Context", "Operation"]

for _module in iter_modules(__path__):  # Each enters its operations in the table.
    import_module(f"{__name__}.{_module.name}")
