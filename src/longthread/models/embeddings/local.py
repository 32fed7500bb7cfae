"""Embeddings from ONNX weights, in this process."""

from __future__ import annotations

import functools
import json
import os
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from longthread import forks, runtime
from longthread.errors import ConfigError, needs_extra
from longthread.messages import Json
from longthread.text import one_line

_TOKENIZER = "tokenizer.json"
_POOLING = "1_Pooling/config.json"
_LENGTH = "sentence_bert_config.json"
_POOLS = {"pooling_mode_cls_token": slice(1), "pooling_mode_lasttoken": slice(-1, None)}
_USUAL_LENGTH = 512  # tokens
_MOST_CHARS_PER_TOKEN = 32
_TEXTS_PER_TURN = 32  # a cancelled call stops after this many

_loading = forks.Lock()


class LocalEmbedder:
    def __init__(self, name: str) -> None:
        self._name = name
        self._encoder: _Encoder | None = None

    async def embed(self, texts: list[str]) -> NDArray[np.float32]:
        rows = []
        for start in range(0, len(texts), _TEXTS_PER_TURN):
            some = texts[start : start + _TEXTS_PER_TURN]
            rows += await runtime.in_thread(functools.partial(self._embed, some))
        return np.stack(rows, dtype=np.float32)

    def _embed(self, texts: list[str]) -> list[NDArray[np.float32]]:
        if self._encoder is None:
            with _loading:
                self._encoder = _load(*_locate(self._name))
        # One by one: in a batch, quantisation would make a vector depend on its neighbours.
        return list(map(self._encoder.encode, texts))


def _locate(name: str) -> tuple[Path, str]:
    """The model's folder, downloaded if need be, and its weights within that."""
    source, colon, variant = name.rpartition(":")
    if not colon or not variant.isidentifier():
        source, variant = name, ""
    weights = f"onnx/model_{variant}.onnx" if variant else "onnx/model.onnx"
    if source.startswith((".", "~")) or Path(source).is_absolute():
        return Path(source).expanduser().resolve(), weights
    with needs_extra("memory"):
        from longthread.models.local import hub
    optional = [_POOLING, _LENGTH, f"{weights}_data"]
    return hub.download_once(source, [_TOKENIZER, weights], optional), weights


class _Encoder:
    def __init__(self, folder: Path, weights: str) -> None:
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # it is read on import
        with needs_extra("memory"):
            import onnxruntime
            from tokenizers import Tokenizer, Truncation
        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        try:
            self._tokenizer = Tokenizer.from_file(folder / _TOKENIZER).compile()
            self._session = onnxruntime.InferenceSession(
                folder / weights, options, providers=["CPUExecutionProvider"]
            )
            length = _settings(folder / _LENGTH).get("max_seq_length") or _USUAL_LENGTH
            pooling = _settings(folder / _POOLING)
        except Exception as error:  # neither library has a root for its errors
            reason = one_line(str(error), 300)
            raise ConfigError(
                f"cannot load {_TOKENIZER} and {weights} in {folder}: {reason}"
            ) from None
        self._truncation, self._most_chars = Truncation(length), length * _MOST_CHARS_PER_TOKEN
        self._pooled = next((at for mode, at in _POOLS.items() if pooling.get(mode)), slice(None))
        self._inputs = [input.name for input in self._session.get_inputs()]
        outputs = [output.name for output in self._session.get_outputs()]
        self._output = "sentence_embedding" if "sentence_embedding" in outputs else outputs[0]
        if unknown := set(self._inputs) - self._feed("").keys():
            raise ConfigError(f"{folder} is no text encoder: it needs the input {min(unknown)}")

    def encode(self, text: str) -> NDArray[np.float32]:
        feed = self._feed(text)
        output: NDArray[np.float32] = self._session.run(
            [self._output], {name: feed[name] for name in self._inputs}
        )[0][0]
        return output if output.ndim == 1 else output[self._pooled].mean(axis=0)

    def _feed(self, text: str) -> dict[str, NDArray[np.int64]]:
        encoding = self._tokenizer.encode(
            text[: self._most_chars], padding=None, truncation=self._truncation
        )
        ids = np.array([encoding.ids], np.int64)
        return {
            "input_ids": ids,
            "attention_mask": np.ones_like(ids),
            "token_type_ids": np.zeros_like(ids),
            "position_ids": np.arange(ids.size, dtype=np.int64)[None],
        }


_load = functools.lru_cache(maxsize=2)(_Encoder)


def _settings(path: Path) -> Json:
    return dict(json.loads(path.read_bytes())) if path.exists() else {}
