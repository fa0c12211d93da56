"""The JSON Schema of the two file formats, for editors."""

from typing import Any

from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from devenv.spec.environment import EnvironmentFile
from devenv.spec.fields import AnyCase, OneOrMore
from devenv.spec.scenario import ScenarioFile

FORMATS: dict[str | None, Any] = {
    "environment": EnvironmentFile,
    "scenario": ScenarioFile,
    None: EnvironmentFile | ScenarioFile,
}
VARIABLE = {"type": "string", "pattern": r"\$\{[^{}]+\}"}


def json_schema(format_name: str | None) -> dict[str, Any]:
    """Of one format or, given None, of a file in either."""
    schema = TypeAdapter(FORMATS[format_name]).json_schema(schema_generator=_AsWritten)
    return {"$schema": _AsWritten.schema_dialect, **schema}


class _AsWritten(GenerateJsonSchema):
    """The models describe a file once it has been read. An editor sees it as it was typed."""

    def model_field_schema(self, schema: core_schema.ModelField) -> JsonSchemaValue:
        field = super().model_field_schema(schema)
        default = {"default": field.pop("default")} if "default" in field else {}
        may_be_empty = [{"type": "null"}] if schema["schema"]["type"] == "default" else []
        return self.get_union_of_schemas([field, VARIABLE, *may_be_empty]) | default

    def function_before_schema(
        self, schema: core_schema.BeforeValidatorFunctionSchema
    ) -> JsonSchemaValue:
        strict, function = super().function_before_schema(schema), schema["function"]["function"]
        if function is OneOrMore.func:
            return {"anyOf": [strict, strict["items"]]}
        if function is AnyCase.func:
            return {"anyOf": [strict, {"type": "string", "pattern": _any_case(strict["enum"])}]}
        return strict

    def field_title_should_be_set(self, schema: object) -> bool:
        return False


def _any_case(words: list[str]) -> str:
    """JSON Schema's regular expressions have no flags."""
    letters = (("[-_ ]?" if c == "-" else f"[{c}{c.upper()}]" for c in word) for word in words)
    return f"^({'|'.join(map(''.join, letters))})$"
