"""Turns a provider's complaint into a typed error: by its code, then its status, then its words."""

from __future__ import annotations

import contextlib
import json
import re
import time
from collections.abc import Mapping
from typing import Any

from longthread.errors import (
    AuthenticationError,
    BadRequestError,
    ContextOverflowError,
    ModelError,
    QuotaError,
    RateLimitError,
    ServerError,
)
from longthread.messages import Json
from longthread.text import one_line

_BY_CODE: dict[str, type[ModelError]] = {
    "context_length_exceeded": ContextOverflowError,
    "exceed_context_size_error": ContextOverflowError,
    "insufficient_quota": QuotaError,
    "billing_not_active": QuotaError,
    "credit_balance_exhausted": QuotaError,
    "invalid_api_key": AuthenticationError,
    "authentication_error": AuthenticationError,
    "permission_error": AuthenticationError,
    "rate_limit_exceeded": RateLimitError,
    "rate_limit_error": RateLimitError,
    "overloaded_error": ServerError,
    "billing_error": QuotaError,
}
_BY_STATUS: dict[int, type[ModelError]] = {
    401: AuthenticationError,
    402: QuotaError,
    403: AuthenticationError,
    408: ServerError,
    409: ServerError,
    413: ContextOverflowError,
    429: RateLimitError,
}
# The codes of the limits on spending: for a key, a project, a contract, an organisation.
_SPENDING_LIMIT = re.compile(r"(spend|usage|billing_hard)_limit_(exceeded|reached)$")
_NO_CREDIT = re.compile(r"credit balance is too low|reached your specified [\w ]*usage limits")
# Patterns, not compiled ones: most programs never see an error.
_OVERFLOWS = (
    r"maximum (context|prompt|input) length",  # OpenAI, vLLM, OpenRouter, xAI
    r"(prompt|input) (is )?too long",  # Anthropic, Ollama, Bedrock
    r"too many (input|total) (text )?(tokens|bytes)",  # Bedrock
    r"too many tokens(:| in)",  # Cohere; Bedrock's rate limit has a comma there
    r"exceeds? (the )?(model's |available )?context",  # Responses, llama.cpp, Anthropic
    r"exceeds the maximum (number of tokens|allowed length \(\d+ tokens)",  # Gemini, SGLang
    r"longer than the (model's context|maximum model) length",  # SGLang, vLLM
    r"`inputs` (tokens \+ `max_new_tokens` must be|must have less than)",  # TGI
    r"input tokens exceed the configured limit",  # Azure
    r"too large for model",  # Mistral, whose code 3051 stands for any bad argument
    r"greater than the context length",  # LM Studio
    r"reduce the length of the messages",  # Groq, Cerebras
)
_WINDOW = (
    r"(?:length is|length of|(?:size|allowed|context length|allowed length) \(|model with"
    r"|[Ll]imit(?: is| of| for this model is)?|\d >|tokens >|must be <=|less than) ?(\d{3,})"
)
_NEVER_FITS = "Request too large"  # a rate limit that one request exceeds on its own
_WRONG_KEY = re.compile(r"API key not valid|valid API key|Incorrect API key")


def classify(body: Any, status: int | None, headers: Mapping[str, str]) -> ModelError:
    """`status` is None for an error inside a successful response."""
    fields = _unwrap(body)
    text = str(fields.get("message") or fields.get("detail") or body or "no details")
    if isinstance(metadata := fields.get("metadata"), dict) and metadata.get("raw"):
        text += f": {metadata['raw']}"
    details = fields.get("details")
    nested_code = details.get("error_code") if isinstance(details, dict) else None
    codes = [str(code) for code in (nested_code, fields.get("code"), fields.get("type")) if code]
    numbers = (status, fields.get("status_code"), fields.get("code"))
    status = next((n for n in numbers if isinstance(n, int) and 300 <= n < 600), None)

    kind = next(filter(None, map(_BY_CODE.get, codes)), None) or _BY_STATUS.get(status or 0)
    never_fits = kind is RateLimitError and _NEVER_FITS in text
    if any(map(_SPENDING_LIMIT.search, codes)) or (kind is None and _NO_CREDIT.search(text)):
        kind = QuotaError
    elif never_fits or (kind is None and re.search("|".join(_OVERFLOWS), text, re.IGNORECASE)):
        kind = ContextOverflowError
    elif kind is None and _WRONG_KEY.search(text):
        kind = AuthenticationError
    elif kind is None:
        rejected = status < 500 if status else "invalid_request_error" in codes
        kind = BadRequestError if rejected else ServerError

    error = kind(text)
    error.status, error.code = status, codes[0] if codes else None
    error.retry_after = _retry_after(headers, details)
    if advice := headers.get("x-should-retry"):
        error.retryable = advice == "true"
    if isinstance(error, ContextOverflowError):
        named = re.search(_WINDOW, text)
        error.window = fields.get("n_ctx") or (int(named[1]) if named else None)
        error.rate_limited = never_fits
    return error


def explain(error: ModelError, who: str, key: str | None) -> ModelError:
    """Make the error one printable line that says who failed and does not hold the key."""
    text = str(error)
    if key:  # a local server's may be as short as "x", which is also part of other words
        pattern = re.escape(key) if len(key) > 8 else rf"(?<!\w){re.escape(key)}(?!\w)"
        text = re.sub(pattern, "[key]", text)
    text = "".join(filter(str.isprintable, one_line(text, 500)))
    status = f" (HTTP {error.status})" if error.status else ""
    error.args = (f"{who}: {text}{status}",)
    return error


def _unwrap(body: Any) -> Json:
    if isinstance(body, str):
        with contextlib.suppress(ValueError):
            body = json.loads(body)
    if isinstance(body, list) and body:
        body = body[0]
    if isinstance(body, dict):
        return _unwrap(body["error"]) if body.get("error") else body
    return {"message": body}


def _retry_after(headers: Mapping[str, str], details: Any) -> float | None:
    from email.utils import parsedate_to_datetime

    with contextlib.suppress(KeyError, ValueError):
        return float(headers["retry-after-ms"]) / 1000
    with contextlib.suppress(KeyError, ValueError):
        return float(headers["retry-after"])
    with contextlib.suppress(KeyError, ValueError):
        return parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time()
    delay = re.search(r"'retryDelay': '(\d+(?:\.\d+)?)s'", str(details))
    return float(delay[1]) if delay else None


def from_sdk(error: Exception) -> ModelError | None:
    """The exception of a provider's SDK as one of ours. None if it has no HTTP status."""
    if isinstance(error, ModelError):
        return error
    status = getattr(error, "status_code", None)
    return classify(getattr(error, "body", None) or str(error), status, {}) if status else None
