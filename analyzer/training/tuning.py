"""LoRA fine-tuning that can be interrupted at any time, and goes on where it stopped."""

from __future__ import annotations

import hashlib
import json
import math
import signal
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig, get_peft_model
from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from scalejudge.analyzer.judge.question import FORMAT
from scalejudge.analyzer.llm.adapters import RECORD
from scalejudge.analyzer.support.errors import InputError
from scalejudge.analyzer.support.files import write_atomically
from scalejudge.analyzer.training.corpus import Sample
from scalejudge.analyzer.training.examples import Example
from scalejudge.analyzer.training.lessons import Lesson, training_order
from scalejudge.analyzer.training.local_model import LocalModel

CHECKPOINT = "checkpoint.safetensors"
_CHECKPOINT_SECONDS = 60
_WARM_UP = 0.05


@dataclass(frozen=True)
class Hyperparameters:
    model: str
    epochs: float
    learning_rate: float
    rank: int
    batch: int
    seed: int = 0


def train(
    examples: Sequence[Example],
    recipe: Hyperparameters,
    folder: Path,
    say: Callable[[str], None],
    samples: Sequence[Sample] = (),
) -> None:
    lessons = training_order(examples, samples, recipe.epochs, recipe.seed)
    steps = math.ceil(len(lessons) / recipe.batch)
    taught = "".join(lesson.digest + lesson.answer for lesson in lessons)
    record = {
        "format": FORMAT,
        **asdict(recipe),
        "data": hashlib.sha256(taught.encode()).hexdigest(),
    }
    if _is_finished(folder, record):
        say(f"{folder} already holds this adapter")
        return
    step, stored = _read_checkpoint(folder, record)
    trainer = _Trainer(recipe)
    if step:
        trainer.restore(stored)
        say(f"going on from step {step} of {steps}")
    saved_at, losses = -math.inf, []
    with _deferring_signals() as is_interrupted:
        while step < steps:
            rate = recipe.learning_rate * min((step + 1) / (_WARM_UP * steps + 1), 1 - step / steps)
            losses.append(trainer.learn(lessons[step * recipe.batch :][: recipe.batch], rate))
            step += 1
            if is_interrupted() or step == steps or time.monotonic() - saved_at > _CHECKPOINT_SECONDS:
                # Safetensors, and not torch.save, so that resuming unpickles nothing.
                metadata = {"step": str(step), "record": json.dumps(record)}
                write_atomically(folder / CHECKPOINT, save(trainer.state(), metadata))
                say(f"step {step} of {steps}: loss {sum(losses) / len(losses):.4f}")
                saved_at, losses = time.monotonic(), []
            if is_interrupted():
                say("the same command goes on from here")
                raise KeyboardInterrupt
        trainer.model.save_pretrained(folder, save_embedding_layers=False)
        (folder / "README.md").unlink(missing_ok=True)  # an empty model card
        write_atomically(folder / RECORD, json.dumps(record, indent=1).encode())
        (folder / CHECKPOINT).unlink()


def _require_same(folder: Path, found: object, record: dict[str, Any]) -> None:
    if found != record:
        changed = [key for key in record if not isinstance(found, dict) or found.get(key) != record[key]]
        raise InputError(f"{folder}: holds a training with another {', '.join(changed)}; name a new folder")


def _is_finished(folder: Path, record: dict[str, Any]) -> bool:
    if (folder / RECORD).exists():
        try:
            _require_same(folder, json.loads((folder / RECORD).read_bytes()), record)
        except (OSError, ValueError) as error:
            raise InputError(f"{folder / RECORD}: cannot be read ({error})") from None
        return True
    is_new = not folder.exists() or (folder.is_dir() and not any(folder.glob("[!.]*")))
    if not (is_new or (folder / CHECKPOINT).exists()):
        raise InputError(f"{folder}: is no empty folder, and holds no training to go on with")
    return False


def _read_checkpoint(folder: Path, record: dict[str, Any]) -> tuple[int, dict[str, Any]]:
    path = folder / CHECKPOINT
    if not path.exists():
        return 0, {}
    try:
        with safe_open(path, "pt") as stored:
            metadata, names = stored.metadata() or {}, stored.keys()
            _require_same(folder, json.loads(metadata["record"]), record)
            return int(metadata["step"]), {name: stored.get_tensor(name) for name in names}
    except (OSError, SafetensorError, KeyError, ValueError) as error:
        raise InputError(f"{path}: is damaged ({error}); remove it to start again") from None


@contextmanager
def _deferring_signals() -> Iterator[Callable[[], bool]]:
    """Ctrl-C, or a batch system's SIGTERM, takes effect once the step is over and saved."""
    caught: list[int] = []
    before = {
        number: signal.signal(number, lambda number, _: caught.append(number))
        for number in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        yield lambda: bool(caught)
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


class _Trainer:
    def __init__(self, recipe: Hyperparameters) -> None:
        self._local = LocalModel(recipe.model)
        torch.manual_seed(recipe.seed)
        lora = LoraConfig(
            r=recipe.rank, lora_alpha=2 * recipe.rank, target_modules="all-linear", task_type="CAUSAL_LM"
        )
        self.model = get_peft_model(self._local.network, lora)
        self._weights = {name: w for name, w in self.model.named_parameters() if w.requires_grad}
        self._optimizer = torch.optim.AdamW(self._weights.values(), weight_decay=0.0)

    def learn(self, batch: Sequence[Lesson], rate: float) -> float:
        total = self._local.backward(batch)
        torch.nn.utils.clip_grad_norm_(self._weights.values(), 1.0)
        self._optimizer.param_groups[0]["lr"] = rate
        self._optimizer.step()
        self._optimizer.zero_grad()
        return total

    def state(self) -> dict[str, Any]:
        state = {f"{name}/weight": weight.detach().cpu() for name, weight in self._weights.items()}
        for name, weight in self._weights.items():
            state |= {f"{name}/{key}": value.cpu() for key, value in self._optimizer.state[weight].items()}
        return state

    def restore(self, state: dict[str, Any]) -> None:
        for label, value in state.items():
            name, _, key = label.rpartition("/")
            if key == "weight":
                self._weights[name].data.copy_(value)
            else:
                moved = value if key == "step" else value.to(self._weights[name].device)
                self._optimizer.state[self._weights[name]][key] = moved
