"""Where a language model is served, and how long to wait for it."""

from __future__ import annotations

import ipaddress
import math
import os
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from scalejudge.analyzer.support.errors import InputError
from scalejudge.analyzer.support.settings import setting

KEY_VARIABLE = "SCALEJUDGE_LLM_KEY"
TIMEOUT, CONCURRENCY = 120, 8


def positive_setting(name: str, flag: str | None, default: float, least: float, most: float = 1e6) -> float:
    text = setting(name, flag)
    try:
        value = default if text is None else float(text)
    except ValueError:
        value = math.nan
    if not least <= value <= most:
        raise InputError(f"--{name.replace('_', '-')}: {text!r} is not a number from {least:g} to {most:.0f}")
    return value


@dataclass(frozen=True)
class Endpoint:
    url: str  # the base, without a closing slash
    model: str | None = None  # None: the one that the server offers
    timeout: float = TIMEOUT  # seconds in which no request at all is answered
    concurrency: int = CONCURRENCY
    key: str | None = field(default=None, repr=False)

    @classmethod
    def configured(cls, url: str, model: str | None = None, timeout: str | None = None) -> Endpoint:
        key = os.environ.get(KEY_VARIABLE, "").strip()
        if not (key.isascii() and key.isprintable()):
            raise InputError(f"{KEY_VARIABLE} holds characters that no key has")
        return cls(
            _base_url(url),
            setting("llm_model", model),
            positive_setting("llm_timeout", timeout, TIMEOUT, 0.1),
            int(positive_setting("llm_concurrency", None, CONCURRENCY, 1, 1024)),
            key or None,
        )

    @property
    def host(self) -> str:
        return urlsplit(self.url).hostname or ""

    @property
    def is_local(self) -> bool:
        try:
            address = ipaddress.ip_address(self.host)
            return address.is_loopback or address.is_unspecified  # vLLM prints 0.0.0.0 as its own address
        except ValueError:
            return self.host == "localhost"


def _base_url(text: str) -> str:
    try:
        parts = urlsplit(text.strip())
        is_url = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_url = False
    if "@" in text:  # not echoed, since it would end up in reports and logs
        raise InputError(f"--llm: the URL must hold no user name or password; put a key in {KEY_VARIABLE}")
    if not is_url or parts.query or parts.fragment or not text.strip().isprintable() or " " in text.strip():
        raise InputError(f"--llm: {text!r} is not a base URL such as http://127.0.0.1:8000/v1")
    path = parts.path.rstrip("/").removesuffix("/chat/completions") or "/v1"
    return f"{parts.scheme}://{parts.netloc}{path}"
