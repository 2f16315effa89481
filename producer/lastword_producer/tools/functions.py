"""A Python function as a tool: its schema, its arguments and its result."""

import inspect
from collections.abc import Callable, Iterator
from functools import partial
from typing import Annotated, Any, get_type_hints

import docstring_parser
from pydantic import BaseModel, ConfigDict, Field, ValidationError, create_model
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import to_json

from lastword_producer.providers.base import ToolSpec
from lastword_producer.running_call import options_of
from lastword_producer.tools.base import Tool, ToolResult
from lastword_producer.tools.results import is_image
from lastword_producer.tools.schemas import mended
from lastword_producer.tools.threads import Threads
from lastword_shared.protocol.messages import File


def function_tool(name: str, function: Callable[..., Any]) -> Tool:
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

    return Tool(_spec(name, function, model), call, options_of(function))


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
        if parameter.description and parameter.arg_name in schema["properties"]:
            schema["properties"][parameter.arg_name].setdefault(
                "description", parameter.description
            )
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
