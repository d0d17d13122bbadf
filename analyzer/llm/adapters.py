"""A trained LoRA adapter, as peft stores it."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from scalejudge.analyzer.support import files
from scalejudge.analyzer.support.errors import InputError

RECORD = "training.json"
WEIGHTS = "adapter_model.safetensors"


@dataclass(frozen=True)
class Adapter:
    folder: Path
    base: str  # the model that it tunes
    rank: int
    alpha: float
    name: str  # differs with the weights, so that cached answers of an earlier training are not used

    @classmethod
    def read(cls, folder: Path) -> Adapter:
        path = folder / "adapter_config.json"
        if not (path.is_file() and (folder / WEIGHTS).is_file()):
            raise InputError(f"{folder}: holds no finished adapter; `scalejudge judge train` makes one")
        config: Any = files.parse_json(files.decode(files.read_bytes(path), path), path)
        match config:
            case {"base_model_name_or_path": str(base), "r": float(rank), "lora_alpha": float(alpha)} if (
                1 <= rank <= 512
            ):
                with open(folder / WEIGHTS, "rb") as weights:
                    digest = hashlib.file_digest(weights, "sha256").hexdigest()
                return cls(folder.absolute(), base, int(rank), alpha, f"scalejudge-{digest[:8]}")
        raise InputError(f"{path}: needs base_model_name_or_path, r (1 to 512) and lora_alpha")
