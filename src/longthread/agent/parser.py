"""Structured output: a conversation in, a validated value out."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Any, Generic, Literal, TypeVar, Unpack, overload

from msgspec.structs import replace
from pydantic import PydanticUserError, TypeAdapter, ValidationError, create_model

from longthread import runtime
from longthread.agent.agent import Conversation, as_thread
from longthread.agent.calls import CallRunner
from longthread.agent.node import ModelNode
from longthread.agent.run import Run
from longthread.agent.toolset import RequestOptions, Toolset
from longthread.encoding import to_json
from longthread.errors import BadRequestError, ConfigError, ContextOverflowError, ParseError
from longthread.messages import (
    AIMessage,
    HumanMessage,
    Json,
    OutputFormat,
    SystemMessage,
    ToolCall,
    ToolMessage,
    ToolSpec,
)
from longthread.models import Model, ModelSettings, ModelSource, open_model
from longthread.text import one_line
from longthread.thread.budgeting import Preamble
from longthread.thread.fitter import Fitter, Fitting
from longthread.thread.log import Spent
from longthread.tools.function import faults_of, without_titles
from longthread.validation import PositiveInt, checked
from longthread.wire.output_schemas import enforceable, is_strict

T = TypeVar("T")
U = TypeVar("U")
Method = Literal["function_calling", "json_schema", "json_mode"]

_FENCED = re.compile(r"```(?:json)?\s*\n(.*)\n\s*```", re.DOTALL)
_WRAPPER = "value"


class Parser(ModelNode, Generic[T]):
    """Has a model fill in a schema. It never adds a message to the thread that it reads.

    Args:
        schema: A pydantic model, or any type that pydantic can validate.
        method: By default "function_calling", or for a self-hosted model "json_schema", which its
            server enforces while it writes.
        max_attempts: An answer that fails validation goes back to the model with the errors.
        name: What it is called as a node of a graph.
    """

    @checked(skip=("model", "schema"))
    def __init__(
        self,
        model: ModelSource,
        *,
        schema: type[T] | None = None,
        method: Method | None = None,
        system_prompt: str | None = None,
        max_attempts: PositiveInt = 3,
        name: str = "parser",
        **settings: Unpack[ModelSettings],
    ) -> None:
        self._model = open_model(model, settings)
        self._fitter = Fitter(self._model)
        self._forces_calls = True  # until the model accepts a request only without that
        self.method: Method = method or (
            "json_schema" if self.model.self_hosted else "function_calling"
        )
        self.system_prompt, self.max_attempts = system_prompt, max_attempts
        self.name = name
        self._target = None if schema is None else _Target(schema, self.method)

    @property
    def model(self) -> Model:
        return self._model

    async def run(self, inputs: Conversation, /) -> T:
        """What it does as a node."""
        return await self.aparse(inputs)

    @overload
    def parse(self, input: Conversation, *, system_prompt_override: str | None = None) -> T: ...
    @overload
    def parse(
        self, input: Conversation, *, schema: type[U], system_prompt_override: str | None = None
    ) -> U: ...
    def parse(self, input: Conversation, **options: Any) -> Any:
        return runtime.run(self.aparse(input, **options))

    @overload
    async def aparse(
        self, input: Conversation, *, system_prompt_override: str | None = None
    ) -> T: ...
    @overload
    async def aparse(
        self, input: Conversation, *, schema: type[U], system_prompt_override: str | None = None
    ) -> U: ...
    async def aparse(
        self, input: Conversation, *, schema: Any = None, system_prompt_override: str | None = None
    ) -> Any:
        """Raises ParseError, with the model's last text, if no attempt is valid."""
        target = self._target if schema is None else _Target(schema, self.method)
        if target is None:
            raise ConfigError("give a schema, to Parser(...) or to parse(...)")
        source = as_thread(input)
        thread = source.copy()
        thread.auto_append_ai_message = True
        if thread and thread[-1].role != "user":
            thread.append(HumanMessage("Now give the data that is asked for, from the above."))
        own = getattr(thread.log.history.system, "content", "")
        prompts = system_prompt_override or self.system_prompt or own, target.instruction
        prompt = SystemMessage("\n\n".join(filter(None, prompts)))
        for _ in range(self.max_attempts):
            calls = _NoCalls(thread, Toolset(()), auto_tool_call=False, tool_timeout=None)
            run = _Extraction(thread, self._model, self._fitter, calls, prompt, max_steps=1)
            run.wanted = (
                target.options
                if self._forces_calls
                else replace(target.options, require_call=False)
            )
            async for _event in run.events():
                pass
            self._forces_calls = run.wanted.require_call
            reply = run.reply
            async with source.log:
                source.log.append(Spent(reply))
            raw = _answer_in(reply)
            try:
                return target.validate(raw)
            except ValidationError as error:
                faults = faults_of(error)
            if (
                reply.refused or reply.finish_reason == "length"
            ):  # asking again would end the same way
                faults = f"the reply ended with {reply.finish_reason!r}"
                break
            advice = f"That is not valid: {faults}. Give the whole answer again, corrected."
            thread.extend(
                [ToolMessage(advice, c.id, is_error=True) for c in reply.tool_calls]
                or [HumanMessage(advice)]
            )
        raise ParseError(
            f"the model's answer is no valid {target.name}: {one_line(faults, 400)}", raw
        )


class _Target:
    """A schema, as a validator and as what each method sends."""

    def __init__(self, schema: Any, method: Method) -> None:
        if isinstance(schema, dict):
            raise ConfigError("schema must be a type, such as a pydantic model, not a JSON schema")
        try:
            described = without_titles(TypeAdapter(schema).json_schema())
            # Providers want an object at the top, so anything else is put inside one.
            self._wrapped = not (described.get("type") == "object" or "$ref" in described)
            self._adapter: TypeAdapter[Any] = TypeAdapter(
                _wrapper(schema) if self._wrapped else schema
            )
            described = _with_object_on_top(without_titles(self._adapter.json_schema()))
        except PydanticUserError as error:
            raise ConfigError(
                f"{schema!r} has no JSON schema: {str(error).splitlines()[0]}"
            ) from None
        name = getattr(schema, "__name__", "Answer")
        self.name = re.sub(r"[^\w-]", "_", name, flags=re.ASCII)[:64]
        text = to_json(described).decode()
        if method == "function_calling":
            spec = ToolSpec(self.name, described.get("description", "Give the answer."), described)
            self.instruction = f"Answer by calling {self.name}, once."
            self.options = replace(RequestOptions.of([spec]), require_call=True)
        else:
            narrowed = enforceable(described) if method == "json_schema" else None
            output = OutputFormat(self.name, narrowed, bool(narrowed and is_strict(narrowed)))
            self.instruction = (
                f"Answer with one JSON object of this schema, and nothing else: {text}"
            )
            self.options = RequestOptions(schemas=text if narrowed else "", output=output)

    def validate(self, raw: str) -> Any:
        value = self._adapter.validate_json(raw)
        return getattr(value, _WRAPPER) if self._wrapped else value


class _NoCalls(CallRunner):
    """The call is the answer, so it is never run, even if the schema is named like `recall`."""

    def needs_approval(self, call: ToolCall) -> bool:
        return True


@dataclass
class _Extraction(Run):
    """One model call, with the schema in place of tools."""

    wanted: RequestOptions = field(init=False)

    def begin(self) -> Fitting:
        system = (self.prompt,) if self.prompt else ()
        return self.fitter.begin(
            self.thread.log, self.thread.options.policy, Preamble(system, self.wanted.schemas)
        )

    def options(self, fitting: Fitting) -> RequestOptions:
        return self.wanted

    def _retry(self, fitting: Fitting, error: BadRequestError) -> bool:
        if self.wanted.require_call and not isinstance(error, ContextOverflowError):
            self.wanted = replace(
                self.wanted, require_call=False
            )  # some models that think refuse it
            return True
        return fitting.retry(error)

    def _report_early_end(self, reply: AIMessage) -> None:
        """`Parser` raises for it."""


def _wrapper(schema: Any) -> Any:
    fields: Any = {_WRAPPER: (schema, ...)}
    return create_model("Answer", **fields)


def _with_object_on_top(schema: Json) -> Json:
    """The schema of a recursive model is only a reference to its own definition."""
    name = schema.get("$ref", "").rpartition("/")[2]
    return {**schema["$defs"][name], "$defs": schema["$defs"]} if name else schema


def _answer_in(reply: AIMessage) -> str:
    if reply.tool_calls:
        call = reply.tool_calls[0]
        return call.raw or "" if call.malformed else call.arguments
    text = reply.content.strip()
    fenced = None if text.startswith("{") else _FENCED.search(text)
    return fenced[1] if fenced else text
