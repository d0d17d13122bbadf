"""Asks an OpenAI-style server many questions at once. Its faults come back as values, never as exceptions."""

from __future__ import annotations

import asyncio
import json
import re
import time
from collections.abc import Callable, Coroutine, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeVar

import httpx

from scalejudge.analyzer.llm.cache import Cache
from scalejudge.analyzer.llm.endpoint import KEY_VARIABLE, Endpoint
from scalejudge.analyzer.support.errors import InputError
from scalejudge.analyzer.support.phrases import one_line

_ATTEMPTS, _FIRST_PAUSE, _LONGEST_PAUSE = 3, 0.25, 20.0
_FAILURES_IN_A_ROW = 8  # after which the server is left alone
_MAX_REPLY_BYTES = 4 << 20
_TOO_LONG = re.compile(r"context.{0,20}(length|size|window)|too (long|large|many tokens)|max_model_len", re.I)
_TIME_IS_UP = "the time was up; `analyze --llm` goes on"
_Result = TypeVar("_Result")


@dataclass(frozen=True)
class ChatRequest:
    system: str
    user: str
    schema: dict[str, Any]  # of the JSON that is wanted
    samples: int = 1
    max_tokens: int = 256
    wants_probabilities: bool = False
    temperature: float = 0.4  # of several samples; a single one is the likeliest
    examples: tuple[tuple[str, str], ...] = ()  # questions with their answers, as earlier turns

    @property
    def messages(self) -> list[dict[str, str]]:
        taught = (turn for pair in self.examples for turn in zip(("user", "assistant"), pair, strict=True))
        turns = ("system", self.system), *taught, ("user", self.user)
        return [{"role": role, "content": content} for role, content in turns]


class ServerError(Exception):
    """`is_final` means that no other request would fare better."""

    def __init__(self, cause: str, status: int = 0, is_final: bool = False) -> None:
        super().__init__(cause)
        self.status, self.is_final = status, is_final

    @property
    def is_too_long(self) -> bool:
        return self.status == 413 or (self.status >= 400 and bool(_TOO_LONG.search(str(self))))


# One text for each sample. Further ones may hold their probabilities, for `likely_tokens`.
Reply = list[str] | ServerError
_PROBABILITIES, _ALTERNATIVES = "\0probabilities", 20
# Not every server knows these. A repetition penalty would turn a model from the words that the prompt offers.
_EXTRAS = {
    "chat_template_kwargs": {"enable_thinking": False},
    "repetition_penalty": 1.0,
    "repeat_penalty": 1.0,
}


def likely_tokens(reply: list[str]) -> list[list[tuple[str, dict[str, float]]]]:
    """Each token of each sample, with the log probabilities of what might have stood there."""
    with suppress(ValueError, TypeError, AttributeError):
        return [
            [(str(token), {t: float(p) for t, p in others.items()}) for token, others in json.loads(listed)]
            for text in reply
            if (listed := text.removeprefix(_PROBABILITIES)) != text
        ]
    return []


def json_object(text: str) -> dict[str, Any] | None:
    """Servers that ignore the schema wrap the object in prose, a code fence or their thoughts."""
    return _first_object(text.rpartition("</think>")[2])


def _first_object(text: str) -> dict[str, Any] | None:
    try:
        found, _ = json.JSONDecoder(strict=False).raw_decode(text, max(text.find("{"), 0))
    except (ValueError, RecursionError):
        return None
    return found if isinstance(found, dict) else None


class Client:
    def __init__(
        self, endpoint: Endpoint, on_reply: Callable[[], None] = lambda: None, checks_name: bool = False
    ) -> None:
        self.endpoint, self.model = endpoint, endpoint.model
        self.gave_up: ServerError | None = None
        self._on_reply, self._cache = on_reply, Cache()
        self._failures = 0
        self._takes_n = True  # several samples in one request
        self._takes_extras = True
        self._checks_name = checks_name

    def ask(self, requests: Sequence[ChatRequest]) -> list[Reply]:
        if requests and (self.model is None or self._checks_name) and not self.endpoint.server:
            (found,) = self._at_server(lambda http: [self._offered_model(http)], 1)
            if isinstance(found, ServerError):
                self.gave_up = self.gave_up or found
            else:
                self.model = found
        keys = [self._cache.key(self.endpoint.url, self.model, self._body(request)) for request in requests]
        replies: dict[str, Reply] = {key: stored for key in keys if (stored := self._cache.get(key))}
        for _ in filter(replies.get, keys):
            self._on_reply()
        missing = {key: request for key, request in zip(keys, requests, strict=True) if key not in replies}

        def fetches(http: httpx.AsyncClient) -> list[Coroutine[Any, Any, list[str]]]:
            slots = asyncio.Semaphore(self.endpoint.concurrency)
            return [self._fetch(http, slots, *item) for item in missing.items()]

        replies.update(zip(missing, self._at_server(fetches, len(missing)), strict=True))
        return [replies[key] for key in keys]

    def _at_server(
        self, jobs: Callable[[httpx.AsyncClient], list[Coroutine[Any, Any, _Result]]], count: int
    ) -> list[_Result | ServerError]:
        async def supervised(http: httpx.AsyncClient) -> list[_Result | ServerError]:
            async with http:
                return await self._supervise(jobs(http))

        try:
            return (
                _run(supervised(self._connection()))
                if count and not self.gave_up
                else [*self._unasked(count)]
            )
        except ServerError as error:
            self.gave_up = error
            return [*self._unasked(count)]

    def _unasked(self, count: int) -> list[ServerError]:
        return [self.gave_up or ServerError("the request was cancelled")] * count

    def _connection(self) -> httpx.AsyncClient:
        endpoint, limits = self.endpoint, httpx.Limits(max_connections=None)
        try:
            path = str(endpoint.server.started()) if endpoint.server else None
        except InputError as error:
            raise ServerError(str(error)) from None
        try:
            # A site's proxy must not be handed source that was meant for this machine.
            return httpx.AsyncClient(
                base_url="http://localhost/v1" if path else endpoint.url,
                headers={"Authorization": f"Bearer {endpoint.key}"} if endpoint.key else {},
                timeout=httpx.Timeout(None, connect=min(endpoint.timeout, 10)),
                limits=limits,
                transport=httpx.AsyncHTTPTransport(uds=path, limits=limits) if path else None,
                trust_env=not endpoint.is_local,
            )
        except (OSError, ValueError, ImportError, httpx.InvalidURL) as error:
            raise ServerError(f"the proxy or certificate settings cannot be used ({error})") from None

    async def _supervise(self, jobs: list[Coroutine[Any, Any, _Result]]) -> list[_Result | ServerError]:
        """A queue at a busy server is no fault, so the time-out is on progress and not on each request."""
        tasks = [asyncio.create_task(job) for job in jobs]
        finished: asyncio.Queue[asyncio.Task[_Result]] = asyncio.Queue()
        for task in tasks:
            task.add_done_callback(finished.put_nowait)
        for _ in tasks:
            if self.gave_up:
                break
            patience, left = self.endpoint.timeout, self.endpoint.deadline - time.monotonic()
            try:
                self._count(await asyncio.wait_for(finished.get(), min(patience, left)))
            except TimeoutError:
                silent = f"no answer within {patience:g} s (--llm-timeout)"
                self.gave_up = ServerError(silent if patience < left else _TIME_IS_UP)
        for task in tasks:
            task.cancel()
        results: list[Any] = await asyncio.gather(*tasks, return_exceptions=True)
        for result in results:
            if isinstance(result, Exception) and not isinstance(result, ServerError):
                raise result
        (unasked,) = self._unasked(1)
        return [unasked if isinstance(result, asyncio.CancelledError) else result for result in results]

    def _count(self, task: asyncio.Task[Any]) -> None:
        error = task.exception()
        if not isinstance(error, ServerError):
            self._failures = 0
        elif not error.is_too_long:
            self._failures += 1
            if error.is_final or self._failures >= _FAILURES_IN_A_ROW:
                self.gave_up = error

    async def _offered_model(self, http: httpx.AsyncClient) -> str:
        match await self._call(http, "/models", None):
            case {"data": [*offered]} if named := [m for m in offered if isinstance(m, dict) and m.get("id")]:
                names = [str(model["id"]) for model in named]
                if self.model is None:  # vLLM lists an adapter after the model that it tunes
                    return str(next((model for model in named if model.get("parent")), named[0])["id"])
                # llama.cpp would answer with whichever model it has.
                if self.model in names:
                    return self.model
                raise ServerError(f"it does not serve {self.model}, but {one_line(', '.join(names), 200)}")
        raise ServerError("it lists no model; name one with --llm-model")

    def _body(self, request: ChatRequest) -> dict[str, Any]:
        schema = {"name": "answer", "schema": request.schema, "strict": True}
        return {
            "model": self.model,
            "messages": request.messages,
            "response_format": {"type": "json_schema", "json_schema": schema},
            "max_tokens": request.max_tokens,
            "temperature": request.temperature if request.samples > 1 else 0,
            "n": request.samples,
        }

    def _extras(self, request: ChatRequest) -> dict[str, Any]:
        wanted = {"logprobs": True, "top_logprobs": _ALTERNATIVES} if request.wants_probabilities else {}
        return _EXTRAS | wanted if self._takes_extras else {}

    async def _fetch(
        self, http: httpx.AsyncClient, slots: asyncio.Semaphore, key: str, request: ChatRequest
    ) -> list[str]:
        texts, probabilities = list[str](), list[str]()
        async with slots:
            while len(texts) < request.samples:
                count = request.samples - len(texts) if self._takes_n else 1
                extras = self._extras(request)
                body = self._body(request) | extras | {"n": count, "seed": 1 + len(texts)}
                try:
                    reply = await self._call(http, "/chat/completions", body)
                    texts += _choices(reply)[:count]
                    probabilities += _probabilities(reply)[:count] if request.wants_probabilities else []
                except ServerError as error:
                    if error.is_too_long or error.status not in (400, 422, 500):
                        raise
                    if (
                        count > 1
                    ):  # llama.cpp refuses more samples than it has slots; older builds, with a 500
                        self._takes_n = False
                    elif extras and error.status != 500:
                        self._takes_extras = False
                    else:
                        raise
        texts += probabilities
        if any(map(json_object, texts[: request.samples])):  # nonsense is not worth keeping
            self._cache.put(key, texts)
        self._on_reply()
        return texts

    async def _call(self, http: httpx.AsyncClient, path: str, body: dict[str, Any] | None) -> Any:
        for attempt in range(1, _ATTEMPTS + 1):
            pause = _FIRST_PAUSE * 2 ** (attempt - 1)
            try:
                response, content = await self._exchange(http, path, body)
            except (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError, httpx.InvalidURL) as error:
                raise ServerError(f"no connection ({str(error) or 'timed out'})", is_final=True) from None
            except httpx.HTTPError as error:
                failure = ServerError(f"the connection broke ({one_line(repr(error), 100)})")
            else:
                if response.is_success:
                    return _first_object(content)
                failure = self._refusal(response.status_code, content)
                if failure.is_too_long or not (failure.status == 429 or failure.status >= 500):
                    break
                if re.fullmatch(r"[0-9]{1,9}", asked := response.headers.get("retry-after", "")):
                    pause = min(int(asked), _LONGEST_PAUSE)
            if attempt < _ATTEMPTS:
                await asyncio.sleep(pause)
        raise failure

    async def _exchange(
        self, http: httpx.AsyncClient, path: str, body: dict[str, Any] | None
    ) -> tuple[httpx.Response, str]:
        content = bytearray()
        async with http.stream("POST" if body else "GET", path, json=body) as response:
            async for chunk in response.aiter_bytes():
                content += chunk
                if len(content) > _MAX_REPLY_BYTES:
                    raise ServerError(f"a reply was larger than {_MAX_REPLY_BYTES >> 20} MiB")
        return response, content.decode(errors="replace")

    def _refusal(self, status: int, content: str) -> ServerError:
        match _first_object(content):
            case {"error": {"message": str(said)}} | {"error": str(said)} | {"message": str(said)}:
                content = said
        if self.endpoint.key:
            content = content.replace(self.endpoint.key, "(the key)")
        hint = f"; set {KEY_VARIABLE}" if status in (401, 403) else ""
        # A redirect is not followed: the source goes only where the user sent it.
        is_final = status < 400 or status in (401, 403, 404, 405)
        return ServerError(f"HTTP {status}: {one_line(content, 200) or 'no reason'}{hint}", status, is_final)


def _is_still_thinking(message: dict[str, Any]) -> bool:
    text = str(message.get("content") or "")
    is_apart = not text and bool(message.get("reasoning_content") or message.get("reasoning"))
    return is_apart or ("<think>" in text and "</think>" not in text)


def _probabilities(reply: Any) -> list[str]:
    with suppress(KeyError, IndexError, TypeError):
        samples = [
            [(each["token"], {o["token"]: o["logprob"] for o in each["top_logprobs"]}) for each in tokens]
            for tokens in (choice["logprobs"]["content"] for choice in reply["choices"])
        ]
        return [_PROBABILITIES + json.dumps(sample) for sample in samples]
    return []


def _choices(reply: Any) -> list[str]:
    texts = []
    for choice in reply["choices"] if reply and isinstance(reply.get("choices"), list) else ():
        match choice:
            case {"finish_reason": "length", "message": dict(message)} if _is_still_thinking(message):
                raise ServerError("the model spent its token limit on thinking; serve it with reasoning off")
            case {"message": {"content": str() | None as text}}:
                texts.append(text or "")
    if not texts:
        raise ServerError("its reply is no chat completion")
    return texts


def _run(job: Coroutine[Any, Any, _Result]) -> _Result:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        with ThreadPoolExecutor(1) as pool:  # a notebook's own loop is running in this thread
            return pool.submit(asyncio.run, job).result()
    return asyncio.run(job)
