"""Python functions as tools: finding them in the user's modules, and running them."""

import asyncio
import contextvars
import importlib
import importlib.util
import inspect
import sys
import threading
import traceback
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Annotated, Any, get_type_hints

import docstring_parser
from pydantic import BaseModel, ConfigDict, Field, ValidationError, create_model
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import to_json

from lastword_producer.backends.model_request import ToolSpec
from lastword_shared.errors import SettingsError
from lastword_shared.model.messages import File
from .base import MAX_TOOLS, OfferedTool, ToolResult, is_image, safe_tool_name
from .context import current_question, options_of
from .schemas import mended

MAX_ABANDONED = 32
MAX_FOR_A_PERSON = 4
"""Or one person who kept stopping a slow tool would turn it off for everyone."""


class Stuck(Exception):
    """Too many earlier calls of this function have never returned."""


class Threads:
    """Gives each call of one function a daemon thread.

    Python cannot stop a thread. In a pool, hung calls would fill it and starve the other turns,
    and the process would wait for them at its exit.
    """

    def __init__(self) -> None:
        self._abandoned: dict[threading.Thread, str] = {}
        """Each has the account and the id of the person for whom it was called, if any."""

    async def run(self, function: Callable[[], Any]) -> Any:
        self._abandoned = {t: person for t, person in self._abandoned.items() if t.is_alive()}
        if len(self._abandoned) >= MAX_ABANDONED:
            raise Stuck(f"{len(self._abandoned)} earlier calls of this tool still hang")
        asked = current_question()
        person = (
            f"{asked.chat.partition(':')[0]}:{asked.sender.id}" if asked and asked.sender.id else ""
        )
        if person and [*self._abandoned.values()].count(person) >= MAX_FOR_A_PERSON:
            raise Stuck(f"{MAX_FOR_A_PERSON} earlier calls of this tool for this person still hang")
        outcome: Future[Any] = Future()
        outcome.set_running_or_notify_cancel()

        def work() -> None:
            try:
                outcome.set_result(function())
            except StopIteration:  # a future refuses to carry this one
                outcome.set_exception(RuntimeError("the tool raised StopIteration"))
            except BaseException as error:
                outcome.set_exception(error)

        thread = threading.Thread(target=contextvars.copy_context().run, args=[work], daemon=True)
        thread.start()
        try:
            return await asyncio.wrap_future(outcome)
        except asyncio.CancelledError:
            self._abandoned[thread] = person
            raise


def function_tool(name: str, function: Callable[..., Any]) -> OfferedTool:
    if inspect.isasyncgenfunction(function):
        raise TypeError("it yields its result, and must return it")
    parameters = [
        parameter
        for parameter in inspect.signature(function).parameters.values()
        if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    ]
    model = _arguments_model(function, parameters)
    threads = Threads()

    async def call(arguments: dict[str, Any]) -> ToolResult:
        try:
            values = dict(model.model_validate(arguments)).values()
        except ValidationError as error:
            return ToolResult(_invalid(error), is_error=True)
        given = list(zip(parameters, values, strict=True))
        bound = partial(
            function,
            *(value for each, value in given if each.kind is each.POSITIONAL_ONLY),
            **{each.name: value for each, value in given if each.kind is not each.POSITIONAL_ONLY},
        )
        if inspect.iscoroutinefunction(function):
            return _result(await bound())
        value = await threads.run(lambda: _drained(bound()))
        # A plain decorator hides that the function within is a coroutine.
        return _result(await value if inspect.isawaitable(value) else value)

    return OfferedTool(_spec(name, function, model), call, options_of(function))


def _arguments_model(
    function: Callable[..., Any], parameters: list[inspect.Parameter]
) -> type[BaseModel]:
    hints = get_type_hints(inspect.unwrap(function), include_extras=True)
    # Aliases let a parameter have a name that pydantic keeps for itself, such as `schema`.
    fields: dict[str, Any] = {
        f"argument_{index}": (
            Annotated[hints.get(parameter.name, Any), Field(alias=parameter.name)],
            ... if parameter.default is parameter.empty else parameter.default,
        )
        for index, parameter in enumerate(parameters)
    }
    config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)
    return create_model("Arguments", __config__=config, **fields)


class _Untitled(GenerateJsonSchema):
    """A title only repeats the name, and every request would pay for it."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def _spec(name: str, function: Callable[..., Any], model: type[BaseModel]) -> ToolSpec:
    docstring = docstring_parser.parse(inspect.getdoc(function) or "")
    schema = model.model_json_schema(schema_generator=_Untitled)
    del schema["title"]
    for parameter in docstring.params:
        if (
            parameter.description
            and (about := schema["properties"].get(parameter.arg_name)) is not None
        ):
            about.setdefault("description", parameter.description)
    return ToolSpec(name, (docstring.description or "").strip(), mended(schema))


def _invalid(error: ValidationError) -> str:
    problems = (f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors())
    return "The arguments are not valid. " + "; ".join(problems)


def _drained(value: Any) -> Any:
    """A generator does its blocking work when it is read."""
    return list(value) if isinstance(value, Iterator) else value


def _result(value: Any) -> ToolResult:
    items = value if isinstance(value, list | tuple) else [value]
    if not (files := tuple(item for item in items if isinstance(item, File))):
        return ToolResult(_text(value))
    text = "\n".join(_text(item) for item in items if not isinstance(item, File))
    return ToolResult(text, files=files, for_model=tuple(filter(is_image, files)))


def _text(value: Any) -> str:
    if isinstance(value, str):
        return value
    return to_json(value, fallback=str, inf_nan_mode="strings").decode()


_SETTING = "agent.tools (LASTWORD_AGENT__TOOLS)"


def load_tools(sources: Iterable[str]) -> dict[str, OfferedTool]:
    tools: dict[str, OfferedTool] = {}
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
            if (offered := safe_tool_name(name)) in tools:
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
    name = "lastword_tools_" + safe_tool_name(str(file))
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
