import pytest

from lastword_producer.backends.builtin.tools.schemas import mended, unwrapped, without_stray_nulls
from lastword_shared.model.messages import File

ORDERS = """
from pydantic import BaseModel
from lastword import File

class Line(BaseModel):
    sizes: list[int]

def order(lines: list[Line] | None, note: str, pair: tuple[int, int] = (0, 0)):
    return [line.sizes for line in lines], note

def chart():
    return [File("chart.png", b"png"), File("data.csv", b"1,2")]
"""


@pytest.fixture
async def tools(open_tools, tmp_path):
    (tmp_path / "orders.py").write_text(ORDERS)
    return await open_tools(tools=str(tmp_path / "orders.py"))


def test_a_lax_schema_is_mended_at_every_depth_and_its_data_is_left_alone():
    lax, strict = {"type": "array"}, {"type": "array", "items": {}}

    def schema(array, **rest):
        inner = {"type": "object", "properties": {"type": array}, "default": lax}
        properties = {"a": {"anyOf": [inner, {"type": "array", "items": array}]}}
        return {"properties": properties, "$defs": {"b": array}, **rest}

    given = schema(lax, required=["a", "gone"])
    assert mended(given) == schema(strict, required=["a"], type="object")


async def test_a_tuple_parameter_has_the_items_that_providers_demand(tools):
    assert "items" in (await tools.specs())["order"].parameters["properties"]["pair"]


async def test_json_in_a_string_is_unwrapped_only_where_no_string_is_allowed(tools):
    result = await tools.call("order", lines='[{"sizes": "[1, 2]"}]', note="[3]")
    assert result.text == '[[[1,2]],"[3]"]'


@pytest.mark.parametrize(
    ("value", "schema", "expected"),
    [
        ('{"a": 1}', {"type": "object"}, {"a": 1}),
        ("['a', 'b']", {"type": "array"}, ["a", "b"]),
        (" {'a': (True, None)}", {"type": "object"}, {"a": [True, None]}),
        ("['a']", {"type": "string"}, "['a']"),
        ("[len('a')]", {"type": "array"}, "[len('a')]"),
        ("{'a', 'b'}", {"type": "array"}, "{'a', 'b'}"),
        ("['a'", {"type": "array"}, "['a'"),
        ("not json", {"type": "array"}, "not json"),
        ("[1]", {}, "[1]"),
        ({"a": "[1]"}, {"type": "object"}, {"a": "[1]"}),
        ("[1]", {"type": ["array", "string"]}, "[1]"),
        ("[1]", {"$ref": "#"}, "[1]"),
    ],
)
def test_what_is_unwrapped(value, schema, expected):
    assert unwrapped(value, schema, root=schema) == expected


async def test_the_model_sees_the_images_that_a_function_returns(tools):
    result = await tools.call("chart")
    assert (len(result.files), result.for_model) == (2, (File("chart.png", b"png", "image/png"),))


TEXT = {"type": "string"}


@pytest.mark.parametrize(
    ("schema", "stays"),
    [
        (TEXT, False),
        ({"enum": ["a", "b"]}, False),
        ({"const": "a"}, False),
        ({"type": ["string", "null"], "enum": ["a"]}, False),
        ({"anyOf": [TEXT, {"type": "integer"}]}, False),
        ({"allOf": [{"$ref": "#/$defs/text"}, {"description": "A note."}]}, False),
        ({"type": ["string", "null"]}, True),
        ({"type": "string", "nullable": True}, True),
        ({"enum": ["a", None]}, True),
        ({"oneOf": [{"$ref": "#/$defs/text"}, {"type": "null"}]}, True),
        ({"$ref": "#/$defs/gone"}, True),
        ({}, True),
        (True, True),
    ],
)
def test_a_null_stays_at_any_depth_only_if_its_schema_allows_it(schema, stays):
    line = {"type": "object", "properties": {"note": schema, "id": TEXT}, "required": ["id"]}
    maybe_line = {"anyOf": [{"$ref": "#/$defs/line"}, {"type": "null"}]}
    properties = {
        "note": schema,
        "lines": {"type": "array", "items": maybe_line},
        "named": {"type": "object", "additionalProperties": {"type": "object", "allOf": [line]}},
    }
    root = {"properties": properties, "$defs": {"text": TEXT, "line": line}}

    def arguments(**note):
        line = {"id": None, **note}
        return {"lines": [line, None], "named": {"a": line}, "unknown": None, **note}

    expected = arguments(note=None) if stays else arguments()
    assert without_stray_nulls(arguments(note=None), [root], root) == expected


async def test_a_function_gets_its_default_for_a_null_that_it_cannot_take(tools):
    assert (await tools.call("order", lines=[], note="a", pair=None)).text == '[[],"a"]'
