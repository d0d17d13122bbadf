"""A language model in this process, to tune it or to read its probabilities."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from scalejudge.analyzer.support.errors import InputError
from scalejudge.analyzer.support.phrases import one_line
from scalejudge.analyzer.training.lessons import Lesson

_BATCH = 13


class LocalModel:
    def __init__(self, name: str) -> None:
        self._device = "cuda" if torch.cuda.is_available() else "cpu"
        on_gpu = self._device == "cuda"
        # Where a processor only emulates bfloat16, it is far slower than float32.
        self._is_half = torch.cuda.is_bf16_supported() if on_gpu else _cpu_has_bfloat16()
        try:
            self._tokenizer = AutoTokenizer.from_pretrained(name)
            self.network: Any = AutoModelForCausalLM.from_pretrained(
                name,
                dtype=torch.bfloat16 if self._is_half else torch.float32,
                attn_implementation="sdpa" if on_gpu else "eager",
                use_safetensors=True,
            )
        except (OSError, ValueError) as error:
            raise InputError(f"--model {name}: cannot be loaded ({one_line(str(error), 300)})") from None
        if not self._tokenizer.chat_template:
            raise InputError(f"--model {name}: has no chat template; choose an instruction-tuned one")
        self.network.to(self._device)

    def prompt(self, messages: list[dict[str, str]]) -> str:
        return str(self._tokenizer.apply_chat_template(messages, add_generation_prompt=True, tokenize=False))

    def loss(self, lesson: Lesson) -> tuple[Any, int]:
        """The mean over the answer's tokens alone, and their number."""
        tokenizer = self._tokenizer
        answer = [*tokenizer.encode(lesson.answer, add_special_tokens=False)]
        answer += [tokenizer.eos_token_id] * bool(lesson.messages)
        prompt = tokenizer.encode(
            self.prompt(lesson.messages) if lesson.messages else "\n", add_special_tokens=False
        )
        tokens = torch.tensor([prompt + answer[:-1]], device=self._device)
        with torch.autocast(self._device, torch.bfloat16, enabled=self._is_half):
            logits = self.network(tokens, logits_to_keep=len(answer), use_cache=False).logits
        wanted = torch.tensor(answer, device=self._device)
        return torch.nn.functional.cross_entropy(logits[0].float(), wanted), len(answer)

    def continued(self, texts: Sequence[str], most: int) -> list[str]:
        """With the likeliest token each time."""
        tokenizer, found = self._tokenizer, list[str]()
        tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
        for start in range(0, len(texts), _BATCH):
            batch = list(texts[start : start + _BATCH])
            given = tokenizer(
                batch, return_tensors="pt", padding=True, padding_side="left", add_special_tokens=False
            )
            made = self.network.generate(
                **given.to(self._device), max_new_tokens=most, do_sample=False, repetition_penalty=1.0
            )
            found += tokenizer.batch_decode(made[:, given["input_ids"].shape[1] :], skip_special_tokens=True)
        return found


def _cpu_has_bfloat16() -> bool:
    try:
        return "bf16" in Path("/proc/cpuinfo").read_text()
    except OSError:
        return False
