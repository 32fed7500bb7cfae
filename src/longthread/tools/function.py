"""Makes a tool of a typed Python function."""

from __future__ import annotations

import copy
import dataclasses
import functools
import inspect
from collections.abc import Callable
from types import SimpleNamespace
from typing import (
    TYPE_CHECKING,
    Annotated,
    Any,
    NamedTuple,
    TypedDict,
    Unpack,
    get_type_hints,
    overload,
)
from weakref import WeakKeyDictionary

from longthread import runtime
from longthread.errors import ConfigError
from longthread.messages import Json
from longthread.tools import docstrings
from longthread.tools.arguments import BadArguments
from longthread.tools.base import Tool

if TYPE_CHECKING:
    from pydantic import BaseModel, ValidationError

Function = Callable[..., Any]
_Kind = inspect.Parameter
_SUBSCHEMA_MAPS = ("properties", "$defs", "patternProperties")
_LITERALS = ("default", "const", "enum", "examples")
_MAX_REPORTED_ERRORS = 20  # A long list can fail in every item, and the model pays to read each.


class _Interface(NamedTuple):
    docstring: str
    description: str
    parameters: list[inspect.Parameter]
    model: type[BaseModel]
    schema: Json


_interfaces: WeakKeyDictionary[Function, _Interface] = WeakKeyDictionary()


class ToolOptions(TypedDict, total=False):
    name: str
    description: str
    timeout: float
    idempotent: bool
    read_only: bool
    concurrent: bool


@overload
def tool(function: Function, /, **options: Unpack[ToolOptions]) -> Tool: ...
@overload
def tool(**options: Unpack[ToolOptions]) -> Callable[[Function], Tool]: ...
def tool(
    function: Function | None = None, /, **options: Unpack[ToolOptions]
) -> Tool | Callable[[Function], Tool]:
    """Make a tool of a function, to set its options. An agent also takes plain functions.

    The type hints give the schema and check the arguments; the docstring gives the descriptions.
    """
    if function is None:
        return functools.partial(tool, **options)
    from pydantic import PydanticUserError, ValidationError

    source = function.func if isinstance(function, functools.partial) else function
    name = options.get("name") or str(getattr(source, "__name__", type(source).__name__))
    try:
        _, description, parameters, model, schema = _interface(function, source)
    except (PydanticUserError, NameError, ValueError) as error:
        reason = str(error).splitlines()[0]
        raise ConfigError(f"the parameters of {name} have no JSON schema: {reason}") from None
    is_async = inspect.iscoroutinefunction(function)

    async def run(arguments: Json) -> Any:
        try:
            checked = model.model_validate(arguments)
        except ValidationError as error:
            raise BadArguments(faults_of(error)) from None
        values = list(zip(parameters, checked.__dict__.values(), strict=True))
        args = [value for p, value in values if p.kind is _Kind.POSITIONAL_ONLY]
        kwargs = {p.name: value for p, value in values if p.kind is not _Kind.POSITIONAL_ONLY}
        call = functools.partial(function, *args, **kwargs)
        result = call() if is_async else await runtime.in_thread(call)
        if inspect.isasyncgen(result):
            return [item async for item in result]
        if inspect.isgenerator(result):  # Its body has yet to run, and may block.
            return await runtime.in_thread(functools.partial(list, result))
        return await result if inspect.isawaitable(result) else result

    made = Tool(name, description, copy.deepcopy(schema), run, function=function)
    return dataclasses.replace(made, **options)


def _interface(function: Function, source: Function) -> _Interface:
    """Cached for plain functions, since pydantic is slow and each new agent would repeat this."""
    docstring = _docstring(source)
    known = _interfaces.get(function) if inspect.isfunction(function) else None
    if known and known.docstring == docstring:
        return known
    parameters = _parameters(function)
    model = _arguments_model(parameters)
    schema = without_titles(model.model_json_schema())
    # The entries of parameters that the model does not fill in are taken out too.
    description, described = docstrings.split(docstring, inspect.signature(source).parameters)
    for name, field in schema["properties"].items():
        if texts := dict.fromkeys(filter(None, [field.get("description"), described.get(name)])):
            field["description"] = "\n".join(texts)
    interface = _Interface(docstring, description, parameters, model, schema)
    if inspect.isfunction(function):
        _interfaces[function] = interface
    return interface


def _docstring(source: Function) -> str:
    """A callable object may be described on its class, on its `__call__`, or on both."""
    call = type(source).__call__
    texts = (
        inspect.getdoc(source),
        inspect.isfunction(call) and inspect.cleandoc(call.__doc__ or ""),
    )
    return "\n\n".join(text for text in texts if text)


def _parameters(function: Function) -> list[inspect.Parameter]:
    """The parameters for the model: not `*args`, `**kwargs`, or those that a partial has bound."""
    bound = function.keywords if isinstance(function, functools.partial) else {}
    parameters = [
        parameter
        for parameter in inspect.signature(function).parameters.values()
        if parameter.kind not in (_Kind.VAR_POSITIONAL, _Kind.VAR_KEYWORD)
        and parameter.name not in bound
    ]
    # Only their hints are evaluated: the others may name what only a type checker imports.
    written = SimpleNamespace(__annotations__={p.name: p.annotation for p in parameters})
    hints = get_type_hints(written, _globals_of(function), {}, include_extras=True)
    return [parameter.replace(annotation=hints[parameter.name]) for parameter in parameters]


def _globals_of(function: Any) -> dict[str, Any]:
    """The globals of the module in which the function's parameters were written."""
    function = inspect.unwrap(function)
    if isinstance(function, functools.partial):
        return _globals_of(function.func)
    if not hasattr(function, "__globals__"):
        method = "__init__" if isinstance(function, type) else "__call__"
        function = inspect.unwrap(getattr(function, method))
    return getattr(function, "__globals__", {})


def _arguments_model(parameters: list[inspect.Parameter]) -> type[BaseModel]:
    from pydantic import ConfigDict, Field, create_model

    fields: dict[str, Any] = {}
    for index, parameter in enumerate(parameters):
        hint = Any if parameter.annotation is _Kind.empty else parameter.annotation
        default = ... if parameter.default is _Kind.empty else parameter.default
        # Aliases, because a parameter may be called `json`, `schema` or `_x` and a field may not.
        fields[f"p{index}"] = Annotated[hint, Field(alias=parameter.name)], default
    return create_model("Arguments", __config__=ConfigDict(extra="forbid"), **fields)


def faults_of(error: ValidationError) -> str:
    """What is wrong, in words for the model that wrote it."""
    errors = error.errors()[:_MAX_REPORTED_ERRORS]
    return "; ".join(f"{'.'.join(map(str, e['loc']))}: {e['msg']}".lstrip(": ") for e in errors)


def without_titles(schema: Any) -> Any:
    """Pydantic's titles repeat the names, and would be paid for in every request."""
    if isinstance(schema, list):
        return list(map(without_titles, schema))
    if not isinstance(schema, dict):
        return schema
    result: Json = {}
    for key, value in schema.items():
        if key in _SUBSCHEMA_MAPS:  # Their keys are names, and "title" may be one.
            result[key] = {name: without_titles(sub) for name, sub in value.items()}
        elif key in _LITERALS:
            result[key] = value
        elif key != "title":
            result[key] = without_titles(value)
    return result
