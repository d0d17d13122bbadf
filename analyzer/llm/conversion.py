"""Writes a Hugging Face model, or an adapter, as the GGUF file that llama.cpp reads."""

from __future__ import annotations

import hashlib
import json
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import gguf
import gguf.utility
import numpy as np
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import EntryNotFoundError
from numpy.typing import NDArray

from scalejudge.analyzer.llm.adapters import WEIGHTS, Adapter
from scalejudge.analyzer.support.errors import InputError
from scalejudge.analyzer.support.files import drafted
from scalejudge.analyzer.support.phrases import one_line
from scalejudge.analyzer.support.settings import cache_folder

Tensor = NDArray[np.float32]
_ARCHITECTURES = {
    "llama": gguf.MODEL_ARCH.LLAMA,
    "qwen2": gguf.MODEL_ARCH.QWEN2,
    "smollm3": gguf.MODEL_ARCH.SMOLLM3,
}
_name_map = cache(gguf.get_tensor_name_map)
_ELSEWHERE = "give a .gguf file made with llama.cpp's own converter"
_SHARD_INDEX = "model.safetensors.index.json"
_OPTIONAL_FILES = ("chat_template.jinja", "model.safetensors", _SHARD_INDEX)
_QUANTIZED = gguf.GGMLQuantizationType.Q8_0


def model_file(model: str) -> Path:
    config = _config(model)
    folder = _fetched(model, lambda: _download(model))
    shards = sorted(folder.glob("*.safetensors"))
    if not shards:
        raise InputError(f"the model {model}: has no safetensors weights; {_ELSEWHERE}")
    rope = config.get("rope_parameters") or config.get("rope_scaling") or {}
    if rope.get("rope_type", rope.get("type", "default")) != "default":
        raise InputError(f"the model {model}: scales its position embeddings; {_ELSEWHERE}")

    def describe(writer: Any) -> None:
        print(f"scalejudge: converting {model} for llama.cpp; that is done once", file=sys.stderr)
        writer.add_name(model)
        writer.add_block_count(config["num_hidden_layers"])
        writer.add_context_length(config["max_position_embeddings"])
        writer.add_embedding_length(config["hidden_size"])
        writer.add_feed_forward_length(config["intermediate_size"])
        writer.add_head_count(config["num_attention_heads"])
        writer.add_head_count_kv(config["num_key_value_heads"])
        writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
        writer.add_rope_freq_base(rope.get("rope_theta") or config.get("rope_theta", 10000))
        _describe_tokenizer(writer, folder, config["vocab_size"], model)
        for name, values in (found for shard in shards for found in _tensors(shard)):
            values = _rotary_order(name, values, config)
            if values.ndim == 2 and not values.shape[1] % gguf.GGML_QUANT_SIZES[_QUANTIZED][0]:
                writer.add_tensor(
                    _renamed(name, config), gguf.quantize(values, _QUANTIZED), raw_dtype=_QUANTIZED
                )
            else:
                writer.add_tensor(_renamed(name, config), values)

    identity = [(str(shard.resolve()), shard.stat().st_mtime_ns) for shard in shards]
    return _written(hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:16], config, describe)


def adapter_file(adapter: Adapter) -> Path:
    config = _config(adapter.base)

    def describe(writer: Any) -> None:
        writer.add_type(gguf.GGUFType.ADAPTER)
        writer.add_string(gguf.Keys.Adapter.TYPE, "lora")
        writer.add_float32(gguf.Keys.Adapter.LORA_ALPHA, adapter.alpha)
        for label, values in _tensors(adapter.folder / WEIGHTS):
            module, _, half = label.removeprefix("base_model.model.").removesuffix(".weight").rpartition(".")
            name = f"{module}.weight"
            ordered = _rotary_order(name, values, config) if half == "lora_B" else values
            writer.add_tensor(f"{_renamed(name, config)}.{half.lower()}", ordered)

    return _written(adapter.name, config, describe)


def _download(model: str) -> Path:
    """Asks for each file by name, since some mirrors of the hub cannot list a model's folder."""
    folder = Path(hf_hub_download(model, "tokenizer.json")).parent
    hf_hub_download(model, "tokenizer_config.json")
    if not any(folder.glob("*.safetensors")):
        print(f"scalejudge: downloading {model}; that is done once", file=sys.stderr)
    for name in _OPTIONAL_FILES:
        with suppress(EntryNotFoundError):
            hf_hub_download(model, name)
    if (folder / _SHARD_INDEX).exists():
        for shard in set(_json(folder / _SHARD_INDEX)["weight_map"].values()):
            hf_hub_download(model, shard)
    return folder


def _fetched(model: str, download: Callable[[], Any], name: str = "") -> Path:
    if Path(model).is_dir():
        return Path(model, name)
    try:
        return Path(download())
    except Exception as error:  # the hub's client raises its own, its HTTP library's and the system's
        raise InputError(f"the model {model}: cannot be fetched ({one_line(str(error), 300)})") from None


def _json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(f"{path}: cannot be read ({error})") from None


def _config(model: str) -> dict[str, Any]:
    config = dict(_json(_fetched(model, lambda: hf_hub_download(model, "config.json"), "config.json")))
    if config.get("model_type") not in _ARCHITECTURES:
        raise InputError(
            f"the model {model}: only Llama, Qwen2 and SmolLM3 models are converted here; {_ELSEWHERE}"
        )
    config.setdefault("num_key_value_heads", config["num_attention_heads"])
    return config


def _written(stem: str, config: dict[str, Any], describe: Callable[[Any], None]) -> Path:
    path = cache_folder("models") / f"{stem}.gguf"
    if path.exists():
        return path
    try:
        with drafted(path) as draft:
            writer = gguf.GGUFWriter(draft, config["model_type"])
            describe(writer)
            writer.write_header_to_file()
            writer.write_kv_data_to_file()
            writer.write_tensors_to_file()
            writer.close()
    except OSError as error:
        raise InputError(f"{path}: cannot write: {error}; SCALEJUDGE_CACHE names another folder") from None
    return path


def _tensors(path: Path) -> Iterator[tuple[str, Tensor]]:
    """One at a time, since a whole model in float32 would not fit a laptop."""
    try:
        for name, tensor in gguf.utility.SafetensorsLocal(path).tensors.items():
            if tensor.dtype == "BF16":  # the upper half of a float32, which NumPy has no type for
                values = (tensor.mmap_bytes().view("<u2").astype("<u4") << 16).view("<f4")
            elif tensor.dtype in ("F16", "F32"):
                values = tensor.mmap_bytes().view(f"<f{int(tensor.dtype[1:]) // 8}")
            else:
                raise InputError(f"{path}: holds {tensor.dtype} weights; {_ELSEWHERE}")
            yield name, np.asarray(values, np.float32).reshape(tensor.shape)
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise InputError(f"{path}: cannot be read ({error})") from None


def _renamed(name: str, config: dict[str, Any]) -> str:
    names = _name_map(_ARCHITECTURES[config["model_type"]], config["num_hidden_layers"])
    if (found := names.get_name(name, try_suffixes=(".weight", ".bias"))) is None:
        raise InputError(f"llama.cpp has no name for the tensor {name}; {_ELSEWHERE}")
    return str(found)


def _rotary_order(name: str, values: Tensor, config: dict[str, Any]) -> Tensor:
    """Except in Qwen2, llama.cpp rotates neighbouring rows; transformers, rows half a head apart."""
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    count = heads.get(name.split(".")[-2])
    if count is None or config["model_type"] == "qwen2":
        return values
    rows = np.arange(len(values)).reshape(count, 2, -1)
    return values[np.stack([rows[:, 0], rows[:, 1]], axis=-1).ravel()]


def _describe_tokenizer(writer: Any, folder: Path, size: int, model: str) -> None:
    tokenizer = _json(folder / "tokenizer.json")
    first = tokenizer.get("pre_tokenizer") or {}
    match first.get("pretokenizers", [first]):
        case [{"type": "ByteLevel", "use_regex": True}]:
            splitting = "gpt-2"
        case [{"type": "Digits", "individual_digits": True}, {"type": "ByteLevel"}]:
            splitting = "smollm"
        case [{"type": "Split", "pattern": {"Regex": str(rule)}}, {"type": "ByteLevel"}] if (
            r"|\p{N}|" in rule
        ):
            splitting = "qwen2"
        case [{"type": "Split", "pattern": {"Regex": str(rule)}}, {"type": "ByteLevel"}] if (
            r"|\p{N}{1,3}|" in rule
        ):
            splitting = "smaug-bpe"  # Llama 3's rule, without a start token of its own
        case _:
            raise InputError(f"the model {model}: its tokenizer is not known here; {_ELSEWHERE}")
    kinds = gguf.TokenType
    tokens = {number: (text, kinds.NORMAL) for text, number in tokenizer["model"]["vocab"].items()}
    for added in tokenizer["added_tokens"]:
        tokens[added["id"]] = added["content"], kinds.CONTROL if added["special"] else kinds.USER_DEFINED
    texts, types = zip(*(tokens.get(n, (f"[PAD{n}]", kinds.UNUSED)) for n in range(size)), strict=True)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(splitting)
    writer.add_token_list(list(texts))
    writer.add_token_types(list(types))
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer, quiet=True)
