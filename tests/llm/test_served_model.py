"""The whole way with a real small model: train, interrupt, resume, serve, judge and measure."""

import json
import os
import signal
import socket
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import httpx
import pytest
from served import PATH, SMALL_MODEL, needs_llama_cpp, serve_process
from toolchain import BIN, scalejudge

from scalejudge.analyzer.cli.main import main
from scalejudge.analyzer.judge import MIN_BUDGET
from scalejudge.analyzer.llm import engines
from scalejudge.analyzer.llm.adapters import Adapter
from scalejudge.analyzer.llm.endpoint import Endpoint
from scalejudge.analyzer.training import lessons
from scalejudge.analyzer.training.examples import read_split

# The prompt's examples would triple the time of every step and answer.
SHORT = "--llm-budget", MIN_BUDGET


def training(data, folder, model=SMALL_MODEL, epochs=6):
    pytest.importorskip("peft")
    recipe = "--model", model, "--epochs", epochs, "--batch", 2, "--learning-rate", 2e-3, "--rank", 8
    return [BIN / "scalejudge", "judge", "train", data, "-o", folder, *map(str, recipe)]


def in_process(words):
    return main(list(map(str, words[1:])))


@pytest.fixture(scope="module")
def data(sparse_on_many_ranks, tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    scalejudge("judge", "dataset", "-o", folder, "--from", sparse_on_many_ranks)
    return folder


@pytest.fixture(scope="module")
def adapter(data):
    """It learns the two answers by heart, which shows that it is loaded and not that it is clever."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(lessons, "BUDGET", MIN_BUDGET)
        assert in_process(training(data, data / "adapter")) == 0
    return data / "adapter"


def random_model(folder, architecture, **options):
    transformers = pytest.importorskip("transformers")
    tokenizer = transformers.AutoTokenizer.from_pretrained(SMALL_MODEL)
    sizes = {"hidden_size": 48, "intermediate_size": 80, "num_hidden_layers": 2, "vocab_size": len(tokenizer)}
    config = transformers.AutoConfig.for_model(
        architecture, num_attention_heads=4, num_key_value_heads=2, initializer_range=0.3, **sizes | options
    )
    transformers.set_seed(0)
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


@pytest.fixture(scope="module")
def tiny_model(tmp_path_factory):
    return random_model(tmp_path_factory.mktemp("tiny"), "qwen2")


def test_a_tuned_model_fills_the_holes_and_the_counts_bear_it_out(data, adapter, sparse, sparse_runs):
    options = *SHORT, "--llm-samples", 1, "--llm-confidence", 0.5
    with serve_process("--adapter", adapter) as (_, url):
        report = json.loads(scalejudge("analyze", sparse_runs, "--llm", url, *options, "--json", "-").stdout)
    regions = {region["callpath"][-1]: region for region in report["regions"]}
    multiply = regions["multiply"]
    assert (multiply["expected"]["expr"], multiply["expected"]["source"]) == ("n", "llm")
    assert multiply["llm"]["borne_out"] is True and multiply["llm"]["model"] == Adapter.read(adapter).name
    assert regions["assemble"]["expected"]["source"] == "proved" and regions["assemble"]["llm"] is None

    cached = scalejudge(
        "expect", sparse, "--bind", "n", "--llm", url, "--llm-model", multiply["llm"]["model"], *options
    )
    assert "What came from the language model" in cached.stdout and not cached.stderr


def test_an_untuned_model_answers_within_the_schema_and_is_measured(data):
    with serve_process("--model", SMALL_MODEL) as (_, url):
        options = "--split", "train", "--llm-samples", 1, *SHORT, "--llm", url, "--json", "-"
        rows = json.loads(scalejudge("judge", "eval", data, *options).stdout)["methods"]
    rows = {row["method"]: row for row in rows}
    assert rows["the model on the summary"]["share"]["of"] == 2
    assert (
        rows["the model, from 90% sure"]["answered"]["of"]
        <= rows["the model on the summary"]["answered"]["of"]
    )


def test_an_interrupted_training_ends_with_the_same_weights(data, tiny_model, tmp_path, capsys):
    """Only the training that is interrupted needs a process of its own, in which torch is slow to load."""
    assert in_process(training(data, tmp_path / "whole", tiny_model, 12)) == 0
    words = training(data, tmp_path / "parts", tiny_model, 12)
    with subprocess.Popen(words, stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if line.startswith("step 1 of 12"))
        process.send_signal(signal.SIGTERM)
        assert "goes on from here" in process.stderr.read() and process.wait() == 130
    assert (
        "no finished adapter"
        in scalejudge("judge", "serve", "--adapter", tmp_path / "parts", check=False).stderr
    )
    assert in_process([*words, "--rank", 4]) == 2 and "another rank" in capsys.readouterr().err
    assert in_process(words) == 0 and "going on from step" in capsys.readouterr().err
    assert Adapter.read(tmp_path / "parts").name == Adapter.read(tmp_path / "whole").name


def test_sharing_the_start_of_the_prompts_changes_no_gradient(data, tiny_model, monkeypatch):
    from scalejudge.analyzer.training import local_model

    monkeypatch.setattr(local_model, "_cpu_has_bfloat16", lambda: False)
    batch = [lessons.Lesson.of(example) for example in read_split(data, "train")]
    shared, apart = local_model.LocalModel(str(tiny_model)), local_model.LocalModel(str(tiny_model))
    loss = sum(apart.loss(lesson)[0] for lesson in batch) / len(batch)
    loss.backward()
    assert shared.backward(batch) == pytest.approx(loss.item(), rel=1e-2)
    for ours, plain in zip(shared.network.parameters(), apart.network.parameters(), strict=True):
        assert (ours.grad - plain.grad).norm() < 0.05 * plain.grad.norm()


def server_pid(process):
    return int(Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text())


@pytest.mark.parametrize(
    ("architecture", "options"), [("qwen2", {}), ("smollm3", {"num_hidden_layers": 4, "pad_token_id": 2})]
)
def test_a_converted_model_continues_a_text_as_the_original_does(tmp_path, architecture, options):
    tiny_model = random_model(tmp_path, architecture, **options)
    from transformers import AutoModelForCausalLM, AutoTokenizer

    text = "for (int i = 0; i < 1024; i++)"
    tokens = AutoTokenizer.from_pretrained(SMALL_MODEL)(text, return_tensors="pt").input_ids
    wanted = AutoModelForCausalLM.from_pretrained(tiny_model).generate(
        tokens, max_new_tokens=4, do_sample=False
    )
    with serve_process("--model", tiny_model) as (process, url):
        request = {"prompt": text, "temperature": 0, "n_predict": 4, "return_tokens": True}
        route, key = url.removesuffix("v1") + "completion", Endpoint.configured(url).key
        assert httpx.post(route, json=request, trust_env=False).status_code == 401
        headers = {"Authorization": f"Bearer {key}"}
        reply = httpx.post(route, json=request, headers=headers, trust_env=False).json()
        child = server_pid(process)
    assert reply["tokens"] == wanted[0, -4:].tolist()
    assert process.returncode == 0 and not Path(f"/proc/{child}").exists()
    assert Endpoint.configured(url).key is None


@pytest.mark.parametrize("victim", ["scalejudge", "the server"])
def test_neither_outlives_the_other(tiny_model, victim):
    with serve_process("--model", tiny_model) as (process, url):
        os.kill(process.pid if victim == "scalejudge" else server_pid(process), signal.SIGKILL)
        assert process.wait(30) == (-signal.SIGKILL if victim == "scalejudge" else 3)
    with pytest.raises(httpx.TransportError):
        for _ in range(100):
            httpx.get(url + "/models", trust_env=False)
            time.sleep(0.1)


def test_serve_says_why_it_cannot_start(tmp_path):
    def failure(*options, path=PATH):
        done = scalejudge("judge", "serve", "--port", 0, *options, env={"PATH": path}, check=False)
        assert done.returncode == 2 and not done.stdout
        return done.stderr

    assert "--install" in failure(path=str(tmp_path)) and "conda-forge" in failure(
        "--engine", "llama.cpp", path=""
    )
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "already in use" in failure("--port", taken.getsockname()[1])
    (tmp_path / "cut.gguf").write_bytes(b"GGUF")
    cause = failure("--engine", "llama.cpp", "--model", tmp_path / "cut.gguf")
    assert "failed to load" in cause or "llama-server is not on PATH" in cause


def test_vllm_is_started_on_loopback_with_the_adapter_and_without_statistics(adapter):
    launch = engines.vllm("/opt/vllm/bin/vllm", SMALL_MODEL, Adapter.read(adapter), 8123, "key")
    after = dict(zip(launch.words, launch.words[1:], strict=False))
    assert after["--host"] == "127.0.0.1" and launch.variables["VLLM_NO_USAGE_STATS"] == "1"
    assert json.loads(after["--structured-outputs-config"])["disable_any_whitespace"] is True
    assert json.loads(after["--lora-modules"])["path"] == str(adapter) and after["--max-lora-rank"] == "8"


def own_server(sparse, model, tmp_path):
    """`expect --llm local`, and the folder that its socket lies in."""
    needs_llama_cpp()
    words = [
        BIN / "scalejudge",
        "expect",
        sparse,
        "--bind",
        "n",
        "--llm",
        "local",
        "--llm-model",
        model,
        *SHORT,
    ]
    variables = {"PATH": PATH, "SCALEJUDGE_LLM_ENGINE": "llama.cpp", "SCALEJUDGE_CACHE": str(tmp_path)}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(list(map(str, words)), env=os.environ | variables, **pipes)


def its_server(process):
    """The server's process and its socket, once that exists."""
    while process.poll() is None:
        with suppress(OSError, ValueError):
            words = Path(f"/proc/{(pid := server_pid(process))}/cmdline").read_text().split("\0")
            if (path := Path(words[words.index("--host") + 1])).exists():
                return pid, path
        time.sleep(0.005)
    pytest.fail(process.stderr.read())


@pytest.mark.parametrize("ending", [None, signal.SIGINT, signal.SIGKILL])
def test_one_flag_starts_a_private_server_that_never_outlives_it(sparse, tiny_model, tmp_path, ending):
    with own_server(sparse, tiny_model, tmp_path) as process:
        pid, path = its_server(process)
        assert path.is_socket() and path.parent.stat().st_mode & 0o077 == 0
        if ending:
            process.send_signal(ending)
        _, said = process.communicate()
    while is_running(pid):
        time.sleep(0.1)
    assert "Traceback" not in said and "local failed" not in said
    assert ending == signal.SIGKILL or not path.parent.exists()


def is_running(pid):
    with suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    return False


def test_a_server_that_cannot_start_costs_only_a_warning(sparse, tmp_path):
    (tmp_path / "cut.gguf").write_bytes(b"GGUF")
    with own_server(sparse, tmp_path / "cut.gguf", tmp_path) as process:
        shown, said = process.communicate()
    assert process.returncode == 0 and "assemble" in shown and "local failed for 2 of 2" in said


def test_a_tool_without_a_device_is_no_gpu(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    for script, has_gpu in (("echo 'No devices were found'; exit 6", False), ("echo 'GPU 0: A100'", True)):
        (tool := tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\n{script}\n")
        tool.chmod(0o755)
        assert engines.has_gpu() == has_gpu
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert not engines.has_gpu()
