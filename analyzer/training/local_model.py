"""A language model in this process, to tune it or to read its probabilities."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, DynamicCache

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
        prompt, answer = self._tokens(lesson)
        return self._loss(prompt, answer), len(answer)

    def backward(self, lessons: Sequence[Lesson]) -> float:
        """Adds the gradient of their mean loss, and returns that loss.

        They go one at a time, so that no work goes into padding. What all prompts start with goes once.
        """
        tokens = [self._tokens(lesson) for lesson in lessons]
        columns = zip(*(prompt[:-1] for prompt, _ in tokens), strict=False) if tokens[1:] else ()
        shared = [column[0] for column in takewhile(lambda column: len(set(column)) == 1, columns)]
        # Each lesson's gradient stops at these copies, and their sum goes through the shared start.
        states = self._keys_and_values(shared) if shared else []
        copies, total = [each.detach().requires_grad_() for each in states], 0.0
        for prompt, answer in tokens:
            past = DynamicCache(zip(copies[::2], copies[1::2], strict=True)) if shared else None
            loss = self._loss(prompt[len(shared) :], answer, past) / len(tokens)
            loss.backward()
            total += loss.item()
        torch.autograd.backward(states, [each.grad for each in copies])
        return total

    def _tokens(self, lesson: Lesson) -> tuple[list[int], list[int]]:
        encode = partial(self._tokenizer.encode, add_special_tokens=False)
        if not lesson.messages:
            return encode("\n"), encode(lesson.answer)
        return encode(self.prompt(lesson.messages)), [*encode(lesson.answer), self._tokenizer.eos_token_id]

    def _forward(self, tokens: Sequence[int], kept: int, past: DynamicCache | None) -> Any:
        given = torch.tensor([tokens], device=self._device)
        with torch.autocast(self._device, torch.bfloat16, enabled=self._is_half):
            found = self.network(given, logits_to_keep=kept, cache=past, use_cache=past is not None)
        return found.logits[0]

    def _keys_and_values(self, tokens: Sequence[int]) -> list[Any]:
        self._forward(tokens, 1, past := DynamicCache())
        return [state for layer in past.layers for state in (layer.keys, layer.values)]

    def _loss(self, prompt: list[int], answer: list[int], past: DynamicCache | None = None) -> Any:
        logits = self._forward(prompt + answer[:-1], len(answer), past)
        return torch.nn.functional.cross_entropy(logits.float(), torch.tensor(answer, device=self._device))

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
