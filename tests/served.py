"""A real small model behind a real server, and a server that only fails."""

import json
import math
import os
import shutil
import signal
import subprocess
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from toolchain import BIN, ROOT

SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PATH = f"{os.environ['PATH']}{os.pathsep}{ROOT / '.llama' / 'bin'}"


def needs_llama_cpp():
    if not shutil.which("llama-server", path=PATH):
        pytest.skip("llama-server is not installed; scripts/setup-models installs it")
    pytest.importorskip("gguf")


@contextmanager
def serve_process(*options):
    """`judge serve`, and the URL that it printed."""
    needs_llama_cpp()
    words = [BIN / "scalejudge", "judge", "serve", "--engine", "llama.cpp", "--port", "0", *map(str, options)]
    with subprocess.Popen(
        words, env={**os.environ, "PATH": PATH}, stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            url = process.stdout.readline().strip()
            assert url.startswith("http://127.0.0.1:")
            yield process, url
        finally:
            process.send_signal(signal.SIGTERM)


def completion(*texts):
    return 200, {"choices": [{"message": {"content": text}} for text in texts]}


def sample(word, **rivals):
    """With the probabilities of `rivals`, it is that of a server which tells them."""
    (choice,) = completion(json.dumps({"kind": word, "counts": f"some {word}"}))[1]["choices"]
    others = [{"token": name[:3], "logprob": math.log(chance)} for name, chance in rivals.items()]
    tokens = [{"token": token, "top_logprobs": []} for token in ('{"', "kind", '":', ' "')]
    tokens.append({"token": word[:3], "top_logprobs": others})
    return choice | ({"logprobs": {"content": tokens}} if rivals else {})


def always(word, **rivals):
    return lambda body: (200, {"choices": [sample(word, **rivals)] * body["n"]})


@contextmanager
def faulty_server(respond):
    """`respond` takes a request's body, and gives a status, a body and any headers; None never answers."""
    requests, closing = [], threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.reply(200, {"data": [{"id": "faulty"}]})

        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            requests.append(body)
            if (reply := respond(body)) is None:
                closing.wait()
            else:
                self.reply(*reply)

        def reply(self, status, body, headers=()):
            content = body if isinstance(body, bytes) else json.dumps(body).encode()
            with suppress(ConnectionError):
                self.send_response(status)
                for header in (*headers, ("Content-Length", len(content))):
                    self.send_header(*header)
                self.end_headers()
                self.wfile.write(content)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1", requests
        finally:
            closing.set()
            server.shutdown()
