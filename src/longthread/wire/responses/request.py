"""Requests to the Responses API, with nothing stored on the server."""

from __future__ import annotations

from msgspec.structs import asdict

from longthread.encoding import to_json
from longthread.messages import Json, Message, Request, ToolSpec
from longthread.wire.request import RequestEncoder
from longthread.wire.responses.items import encode


class ResponsesEncoder(RequestEncoder):
    conversation_field = "input"

    def fixed_fields(self) -> Json:
        fields: Json = {
            "store": False,
            "temperature": self.settings.get("temperature"),
            "max_output_tokens": self.settings.get("max_tokens"),
        }
        if self.thinking.on:
            fields["include"] = ["reasoning.encrypted_content"]
        if self.thinking.stated:
            summary = {"summary": "auto"} if self.thinking.on else {}
            fields["reasoning"] = {"effort": self.effort} | summary | self.thinking.options
        return fields

    def fields(self, request: Request) -> Json:
        fields: Json = {"tool_choice": self.tool_choice(request), "stream": request.stream or None}
        if (output := request.output) and output.schema:
            fields["text"] = {"format": {"type": "json_schema", **asdict(output)}}
        elif output:
            fields["text"] = {"format": {"type": "json_object"}}
        return fields

    @staticmethod
    def tool(spec: ToolSpec) -> Json:
        # Left out, `strict` would make every optional parameter required.
        return {"type": "function", **asdict(spec), "strict": False}

    def encode_message(self, message: Message) -> bytes:
        return to_json(encode(message))[1:-1]
