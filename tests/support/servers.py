"""A strict server of the three APIs on loopback, which refuses what real providers refuse."""

import json
import threading
from collections import deque
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import native
import vendors
from checks import count, fault_in


@dataclass
class Reply:
    """A well-formed reply, streamed or not as the request asks.

    Attributes:
        calls: Each is (name, arguments).
        hidden: Tokens of thinking that are given only encrypted, and count when they come back.
    """

    text: str = ""
    calls: list = field(default_factory=list)
    thinking: str = ""
    usage: dict | None = None
    finish: str | None = None
    hidden: int = 0


@dataclass
class Raw:
    """Exact bytes. `body` is text, bytes, or an iterable of either, each sent as it is made."""

    body: object
    status: int = 200
    content_type: str = "application/json"
    headers: dict = field(default_factory=dict)


def sse(*events):
    return "".join(f"data: {e if isinstance(e, str) else json.dumps(e)}\n\n" for e in events)


def delta(finish=None, **fields):
    choice = {"index": 0, "delta": fields, "finish_reason": finish}
    return {"object": "chat.completion.chunk", "choices": [choice]}


def stream(*events):
    return Raw(sse(*events), content_type="text/event-stream")


def error(status, message, headers=None, **fields):
    return Raw(json.dumps({"error": {"message": message, **fields}}), status, headers=headers or {})


class Server(ThreadingHTTPServer):
    """Answers from `script`, then from `respond(request)`. A step is text, a Reply or a Raw."""

    daemon_threads = True
    request_queue_size = 256

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.script = deque()
        self.respond = lambda request: "ok"
        self.window, self.bodies, self.sizes = None, [], []
        self.apis = {"chat", "responses", "messages"}
        self.keeps_alive = True
        self.inflation = 1  # its tokens for each of OpenAI's
        self.requests, self.headers, self.paths, self.refusals = [], [], [], []
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def say(self, *steps):
        self.script.extend(steps)

    def handle_error(self, request, client_address):
        """Clients hang up on purpose."""

    def answer(self, request, api):
        self.requests.append(request)
        try:
            if api in native.APIS and (fault := native.type_fault(api, request)):
                raise ValueError(fault)
            messages = native.APIS[api][0](request) if api in native.APIS else request["messages"]
            if fault := fault_in(messages) or next(vendors.faults(request, api), None):
                raise ValueError(fault)
        except ValueError as fault:
            self.refusals.append(str(fault))
            return error(400, str(fault), type="invalid_request_error")
        size = count(messages, request.get("tools")) + vendors.hidden_tokens(request)
        size *= self.inflation
        self.sizes.append(size)
        if self.window and size > self.window:
            self.refusals.append("overflow")
            text = f"This model's maximum context length is {self.window} tokens."
            return error(400, text, code="context_length_exceeded")
        step = self.script.popleft() if self.script else self.respond(request)
        if isinstance(step, Raw):
            return step
        return self.render(Reply(step) if isinstance(step, str) else step, request, size, api)

    def render(self, reply, request, size, api):
        calls = [
            {
                "index": index,
                "id": f"call_{len(self.requests)}_{index}",
                "type": "function",
                "function": {
                    "name": name,
                    "arguments": args if isinstance(args, str) else json.dumps(args),
                },
            }
            for index, (name, args) in enumerate(reply.calls)
        ]
        if api in native.APIS:
            body, events = native.APIS[api][1](reply, calls, request, size)
            named = "".join(f"event: {event['type']}\n{sse(event)}" for event in events)
            streamed = Raw(named, content_type="text/event-stream")
            return streamed if request.get("stream") else Raw(json.dumps(body))
        finish = reply.finish or ("tool_calls" if calls else "stop")
        usage = reply.usage or {"prompt_tokens": size, "completion_tokens": 5 + reply.hidden}
        if calls and reply.hidden:
            calls[0]["extra_content"] = {"google": {"thought_signature": f"HIDDEN{reply.hidden}"}}
        if not request.get("stream"):
            message = {
                "role": "assistant",
                "content": reply.text,
                "reasoning_content": reply.thinking,
            }
            choice = {"message": {**message, "tool_calls": calls}, "finish_reason": finish}
            return Raw(json.dumps({"choices": [choice], "usage": usage}))
        return stream(
            delta(role="assistant", reasoning_content=reply.thinking),
            *(delta(content=reply.text[i : i + 4]) for i in range(0, len(reply.text), 4)),
            delta(finish, tool_calls=calls),
            {"choices": [], "usage": usage},
            "[DONE]",
        )


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        self.server.headers.append(self.headers)
        self.server.paths.append(self.path)
        self.server.bodies.append(body)
        path = self.path.partition("?")[0]
        api = path.rpartition("/")[2].replace("completions", "chat")
        lacks_api = api in ("chat", *native.APIS) and api not in self.server.apis
        if lacks_api or "/v1/" not in path:
            raw = Raw("404 page not found", 404, "text/plain")
        else:
            raw = self.server.answer(json.loads(body.decode()), api)
        self.send_response(raw.status)
        headers = {"content-type": raw.content_type, "transfer-encoding": "chunked", **raw.headers}
        for name, value in headers.items():
            self.send_header(name, value)
        if not self.server.keeps_alive:
            self.send_header("connection", "close")
        self.end_headers()
        for piece in [raw.body] if isinstance(raw.body, str | bytes) else raw.body:
            if data := piece.encode() if isinstance(piece, str) else piece:
                self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))
        self.wfile.write(b"0\r\n\r\n")

    def log_message(self, *args):
        pass
