"""Makes tools of the public functions in the user's files and modules."""

import importlib
import importlib.util
import inspect
import sys
import traceback
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType

from lastword_producer.tools.base import MAX_TOOLS, Tool, safe_name
from lastword_producer.tools.functions import function_tool
from lastword_shared.errors import SettingsError

_SETTING = "agent.tools (LASTWORD_AGENT__TOOLS)"


def load_tools(sources: Iterable[str]) -> dict[str, Tool]:
    tools: dict[str, Tool] = {}
    for source in dict.fromkeys(sources):
        try:
            module = _import(source)
        except (Exception, SystemExit) as error:
            raise SettingsError(f"{_SETTING}: {source} does not load: {_why(error)}") from None
        functions = {
            name: value
            for name, value in vars(module).items()
            if not name.startswith("_") and _is_function_of(module, value)
        }
        if not functions:
            raise SettingsError(f"{_SETTING}: {source} defines no public function")
        for name, function in functions.items():
            if (offered := safe_name(name)) in tools:
                raise SettingsError(f"{_SETTING}: {source} defines a second tool named {name}")
            try:
                tools[offered] = function_tool(offered, function)
            except Exception as error:
                raise SettingsError(
                    f"{_SETTING}: {name} in {source} cannot be a tool (name it _{name} if it is "
                    f"not one): {_first_line(error)}"
                ) from None
    if len(tools) > MAX_TOOLS:
        raise SettingsError(f"{_SETTING}: {len(tools)} tools, and the limit is {MAX_TOOLS}")
    return tools


def _is_function_of(module: ModuleType, value: object) -> bool:
    function = inspect.unwrap(value) if callable(value) else None
    return inspect.isfunction(function) and function.__module__ == module.__name__


def _import(source: str) -> ModuleType:
    if not source.endswith(".py") and Path(source).name == source:
        _search_last(Path.cwd())
        return importlib.import_module(source)
    file = Path(source).expanduser().resolve()
    # A name of its own, so that a file called email.py does not replace the standard module.
    name = "lastword_tools_" + safe_name(str(file))
    spec = importlib.util.spec_from_file_location(name, file)
    if not (file.is_file() and spec and spec.loader):
        raise ImportError(f"there is no Python file {file}")
    _search_last(file.parent)
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _search_last(folder: Path) -> None:
    """A tool may import its neighbours, but they shadow nothing that is installed."""
    if str(folder) not in sys.path:
        sys.path.append(str(folder))


def _why(error: BaseException) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    line = next((f" (line {frame.lineno})" for frame in frames if frame.name == "<module>"), "")
    return f"{type(error).__name__}: {_first_line(error)}{line}"


def _first_line(error: BaseException) -> str:
    return str(error).partition("\n")[0][:300]
