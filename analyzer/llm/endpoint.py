"""Where a language model is served, and how long to wait for it."""

from __future__ import annotations

import ipaddress
import math
import os
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from scalejudge.analyzer.llm import keys
from scalejudge.analyzer.llm.engines import HOST, LLAMA_CPP
from scalejudge.analyzer.llm.local import LocalServer
from scalejudge.analyzer.support.errors import InputError
from scalejudge.analyzer.support.settings import setting

KEY_VARIABLE = "SCALEJUDGE_LLM_KEY"
LOCAL = "local"  # in place of a URL
TIMEOUT, CONCURRENCY = 120, 8
_LOCAL_TIMEOUT = 600  # on two cores the first question takes a minute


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
    server: LocalServer | None = field(default=None, compare=False)  # where the URL is "local"
    deadline: float = math.inf  # by time.monotonic; later questions go unasked

    @classmethod
    def configured(cls, url: str, model: str | None = None, timeout: str | None = None) -> Endpoint:
        is_own, model = url.strip() == LOCAL, setting("llm_model", model)
        patience = positive_setting("llm_timeout", timeout, _LOCAL_TIMEOUT if is_own else TIMEOUT, 0.1)
        if not is_own:
            base = _base_url(url)
            return cls(
                base, model, patience, _concurrency(CONCURRENCY), given_key() or _kept_key(base) or None
            )
        server = LocalServer(model)
        # One at a time, llama.cpp reads the common start of the prompts only once.
        concurrency = _concurrency(1 if server.engine == LLAMA_CPP else CONCURRENCY)
        return cls(LOCAL, server.model, patience, concurrency, server.key, server)

    @property
    def host(self) -> str:
        return urlsplit(self.url).hostname or ""

    @property
    def is_local(self) -> bool:
        try:
            address = ipaddress.ip_address(self.host)
            return address.is_loopback or address.is_unspecified  # vLLM prints 0.0.0.0 as its own address
        except ValueError:
            return self.host == "localhost" or self.server is not None


def given_key() -> str:
    key = os.environ.get(KEY_VARIABLE, "").strip()
    if not (key.isascii() and key.isprintable()):
        raise InputError(f"{KEY_VARIABLE} holds characters that no key has")
    return key


def _kept_key(url: str) -> str:
    parts = urlsplit(url)
    return keys.key_at(parts.port) if parts.port and parts.hostname in (HOST, "localhost") else ""


def _concurrency(default: int) -> int:
    return int(positive_setting("llm_concurrency", None, default, 1, 1024))


def _base_url(text: str) -> str:
    try:
        parts = urlsplit(text.strip())
        is_url = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_url = False
    if "@" in text:  # not echoed, since it would end up in reports and logs
        raise InputError(f"--llm: the URL must hold no user name or password; put a key in {KEY_VARIABLE}")
    if not is_url or parts.query or parts.fragment or not text.strip().isprintable() or " " in text.strip():
        raise InputError(f"--llm: {text!r} is not a base URL such as http://127.0.0.1:8000/v1, or `local`")
    path = parts.path.rstrip("/").removesuffix("/chat/completions") or "/v1"
    return f"{parts.scheme}://{parts.netloc}{path}"
