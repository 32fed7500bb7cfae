"""Convert SmolLM2 from safetensors to an 8-bit GGUF file."""

import json
import re
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from math import prod
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray
from rich.console import Console
from rich.progress import Progress

from longthread.errors import ConfigError

REPOSITORY = re.compile(r"HuggingFaceTB/SmolLM2-(135M|360M|1\.7B)-Instruct", re.IGNORECASE)
FILES = ("config.json", "tokenizer.json", "model.safetensors")

_ROWS_AT_ONCE = 1024  # so that converting never holds a whole tensor in memory


def chat_template() -> str:
    """Return our chat template. The model's own drops tools."""
    return Path(__file__).with_suffix(".jinja").read_text(encoding="utf-8")


@dataclass(frozen=True)
class _Tensor:
    """Where a bfloat16 tensor lies in a safetensors file."""

    file: Path
    name: str
    shape: tuple[int, ...]
    offset: int

    @property
    def encoding(self) -> gguf.GGMLQuantizationType:
        # Norms are tiny and sensitive, so llama.cpp wants them in full.
        types = gguf.GGMLQuantizationType
        return types.F32 if len(self.shape) == 1 else types.Q8_0

    def read(self) -> NDArray[np.uint16]:
        bits = np.fromfile(self.file, "<u2", count=prod(self.shape), offset=self.offset)
        return bits.reshape(-1, self.shape[-1])


def convert(folder: Path, target: Path) -> None:
    """Write the model in `folder` to `target`, holding one tensor in memory at a time."""
    config = json.loads((folder / "config.json").read_bytes())
    tensors = list(_index(folder / "model.safetensors"))
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    # Left alone, rich would capture what other threads print.
    progress = Progress(console=Console(stderr=True), redirect_stdout=False, redirect_stderr=False)
    with closing(gguf.GGUFWriter(target, "llama")) as writer, progress:
        _describe_network(writer, config)
        _describe_tokenizer(writer, json.loads((folder / "tokenizer.json").read_bytes()), config)
        for tensor in tensors:
            name = f"{names[tensor.name.removesuffix('.weight')]}.weight"
            shape = gguf.quant_shape_to_byte_shape(tensor.shape, tensor.encoding)
            writer.add_tensor_info(name, shape, np.dtype(np.uint8), prod(shape), tensor.encoding)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()
        for tensor in progress.track(tensors, description="Converting the model"):
            writer.write_tensor_data(_encode(tensor, config))


def _index(file: Path) -> Iterator[_Tensor]:
    with file.open("rb") as stream:
        header = json.loads(stream.read(int.from_bytes(stream.read(8), "little")))
        start = stream.tell()
    header.pop("__metadata__", None)
    for name, entry in header.items():
        if entry["dtype"] != "BF16":
            raise ConfigError(f"Cannot convert {file}: {name} is {entry['dtype']}, not BF16")
        yield _Tensor(file, name, tuple(entry["shape"]), start + entry["data_offsets"][0])


def _encode(tensor: _Tensor, config: dict[str, Any]) -> NDArray[Any]:
    rows = tensor.read()
    if tensor.name.endswith(("q_proj.weight", "k_proj.weight")):
        # Rotary embeddings pair the two halves of a head here, but neighbours in llama.cpp.
        halves = np.arange(len(rows)).reshape(-1, 2, _head_size(config) // 2)
        rows = rows[halves.transpose(0, 2, 1).ravel()]
    blocks = np.split(rows, range(_ROWS_AT_ONCE, len(rows), _ROWS_AT_ONCE))
    # A bfloat16 is the upper half of a float32.
    floats = ((block.astype(np.uint32) << 16).view(np.float32) for block in blocks)
    return np.concatenate([gguf.quantize(block, tensor.encoding) for block in floats])


def _head_size(config: dict[str, Any]) -> int:
    return int(config["hidden_size"] // config["num_attention_heads"])


def _describe_network(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_dimension_count(_head_size(config))
    writer.add_rope_freq_base(config["rope_theta"])


def _describe_tokenizer(
    writer: gguf.GGUFWriter, tokenizer: dict[str, Any], config: dict[str, Any]
) -> None:
    ids = tokenizer["model"]["vocab"]
    tokens = sorted(ids, key=ids.get)
    special = {token["content"] for token in tokenizer["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens]
    )
    writer.add_token_merges(tokenizer["model"]["merges"])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
