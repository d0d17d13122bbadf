"""`scalejudge judge`: serve a language model, and make data to tune and to measure it."""

from __future__ import annotations

import argparse
import math
import signal
import sys
from collections.abc import Callable
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from scalejudge.analyzer.cli.llm import add_llm_arguments, chosen_judge
from scalejudge.analyzer.cli.output import refuse_overwriting
from scalejudge.analyzer.judge import BUDGET, Judge
from scalejudge.analyzer.llm import engines, local
from scalejudge.analyzer.llm.endpoint import given_key
from scalejudge.analyzer.support import extras
from scalejudge.analyzer.support.errors import InputError
from scalejudge.analyzer.support.output import output_folder, write_json

MODEL = "Qwen/Qwen2.5-Coder-7B-Instruct"
_SERVED = {engines.VLLM: MODEL, engines.LLAMA_CPP: local.MODEL}


def _at_least(least: float, kind: Callable[[str], float] = int) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not least <= kind(text) < math.inf:
            raise argparse.ArgumentTypeError(f"{text} is not a number of at least {least:g}")
        return kind(text)

    return number


def add_parser(subparsers: Any) -> None:
    parser = subparsers.add_parser("judge", help="serve, tune and measure the language model for --llm")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def command(name: str, purpose: str, handler: Callable[[argparse.Namespace], int]) -> Callable[..., Any]:
        own = commands.add_parser(name, help=purpose, description=f"{purpose.capitalize()}.")
        own.set_defaults(handler=handler)
        return own.add_argument  # type: ignore[no-any-return]

    add = command("serve", "serve a model on loopback until interrupted", _serve)
    add(
        "--model",
        help=f"a name on Hugging Face, a folder or a .gguf file (default: the adapter's, or {MODEL} in"
        f" vLLM and {local.MODEL} in llama.cpp)",
    )
    add("--adapter", metavar="DIR", type=Path, help="what `judge train` wrote")
    add(
        "--engine",
        choices=engines.ENGINES,
        default=engines.VLLM,
        help="llama.cpp needs no GPU (default: vllm)",
    )
    add("--port", type=_at_least(0), default=8000, help="0 picks a free one (default 8000)")
    add("--install", action="store_true", help="install the engine, if it is missing, without asking")
    add(
        "--wait",
        metavar="SECONDS",
        type=_at_least(0, float),
        default=3600,
        help="for the start (default 3600)",
    )
    add("options", nargs="*", metavar="-- OPTION", help="more options for the engine")

    add = command("dataset", "label a code's open quantities by their counted trips", _dataset)
    add("-o", "--output", metavar="DIR", type=output_folder, required=True, help="the data set's folder")
    add("--from", dest="own", metavar="RUNS", action="append", default=[], help="a code to train on")
    add(
        "--corpus",
        metavar="DIR",
        type=Path,
        action="append",
        default=[],
        help="C, C++ and Fortran to learn from",
    )
    add("--hold-out", metavar="RUNS", action="append", default=[], help="a code to test on")
    add(
        "--per-code",
        metavar="N",
        type=_at_least(1),
        default=30,
        help="the most quantities of each (default 30)",
    )
    add(
        "--max-tokens", metavar="N", type=_at_least(1), default=BUDGET, help=f"of a prompt (default {BUDGET})"
    )

    add = command("train", "tune a model with LoRA; run it again to go on after an interrupt", _train)
    add("dataset", type=Path, help="what `judge dataset` wrote")
    add("-o", "--output", metavar="DIR", type=output_folder, required=True, help="the adapter's folder")
    add("--model", default=MODEL, help=f"a name on Hugging Face, or a folder (default {MODEL})")
    add("--epochs", type=_at_least(1e-3, float), default=2.0, help="may be a fraction (default 2)")
    add("--learning-rate", type=_at_least(1e-9, float), default=2e-4, help="at its peak (default 2e-4)")
    add("--rank", type=_at_least(1), default=16, help="of the adapter (default 16)")
    add("--batch", type=_at_least(1), default=4, help="examples a step (default 4)")

    add = command("eval", "measure accuracy, with confidence intervals", _eval)
    add("dataset", type=Path, help="what `judge dataset` wrote")
    add("--split", choices=("test", "validation", "train"), default="test", help="(default: test)")
    add("--limit", metavar="N", type=_at_least(1), help="use a fixed random sample of so many examples")
    add("--base", metavar="URL", help="also measure the untuned model that is served here")
    add("--base-model", metavar="NAME", help="its name, where one server offers both")
    add("--model", help="for a corpus: the model to load, whose code is built and run with your rights")
    add("--adapter", metavar="DIR", type=Path, help="likewise: measure its model with and without it")
    add("--json", metavar="FILE", help="write the figures as JSON; - for standard output, alone")
    add_llm_arguments(commands.choices["eval"], "the model to measure")


def _say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def _serve(arguments: argparse.Namespace) -> int:
    from scalejudge.analyzer.llm import keys, server
    from scalejudge.analyzer.llm.adapters import Adapter
    from scalejudge.analyzer.support.settings import cache_folder

    adapter = Adapter.read(arguments.adapter) if arguments.adapter else None
    model = arguments.model or (adapter and adapter.base) or _SERVED[arguments.engine]
    port, key = server.claim_port(arguments.port), given_key() or keys.new()
    program = engines.find(
        arguments.engine, lambda asked: arguments.install or engines.ask_on_terminal(asked)
    )
    launch = engines.COMMANDS[arguments.engine](program, model, adapter, port, key)
    launch.words.extend(arguments.options)
    log = cache_folder("logs") / f"server-{port}.log"
    _say(f"starting {arguments.engine}; its log is {log}")
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    if signal.getsignal(signal.SIGHUP) == signal.SIG_DFL:  # not under nohup
        signal.signal(signal.SIGHUP, signal.default_int_handler)
    with keys.published(key, port) as kept, server.serving(launch, port, log, arguments.wait) as process:
        try:
            _say(f"its key is in {kept}, where your commands on this machine find it")
            _say("ready; give this to --llm, and stop the server with Ctrl-C:")
            print(f"http://{engines.HOST}:{port}/v1", flush=True)
            status = process.wait()
        except KeyboardInterrupt:
            return 0
    _say(f"scalejudge: error: the server ended with status {status}:{server.last_words(log)}")
    return 3


def _corpus(folders: list[Path], output: Path) -> None:
    from scalejudge.analyzer.training.corpus import Corpus, path_of, write_samples

    corpus = Corpus()
    for folder in folders:
        corpus.add(folder)
    for cause, count in corpus.left_out.most_common():
        _say(f"{count} files were left out: {cause}")
    if not any((splits := corpus.splits()).values()):
        raise InputError(f"--corpus {folders[0]}: holds no C, C++ or Fortran to learn from")
    for split, samples in splits.items():
        write_samples(path_of(output, split), samples)
        loops, sources = sum(bool(each.loop) for each in samples), len({each.file for each in samples})
        print(f"{split}: {len(samples) - loops} pieces of text and {loops} directives, of {sources} files")


def _dataset(arguments: argparse.Namespace) -> int:
    from scalejudge.analyzer.training.dataset import Dataset

    if not (arguments.own or arguments.hold_out or arguments.corpus):
        raise InputError("there is nothing to make a data set of; give --from, --hold-out or --corpus")
    if arguments.corpus:
        _corpus(arguments.corpus, arguments.output)
    if not (arguments.own or arguments.hold_out):
        return 0
    dataset = Dataset(arguments.max_tokens)
    for split, inputs in (("test", arguments.hold_out), ("train", arguments.own)):
        for runs in inputs:
            dataset.add_code(runs, split, arguments.per_code)
    for cause, count in dataset.left_out.most_common():
        _say(f"{count} quantities were left out: {cause}")
    if not any(dataset.splits.values()):
        raise InputError("no quantity could be labelled, so nothing was written")
    dataset.write(arguments.output)
    for split, examples in dataset.splits.items():
        print(f"{split}: {len(examples)} quantities of {len({e.family for e in examples})} codes")
    return 0


def _train(arguments: argparse.Namespace) -> int:
    from scalejudge.analyzer.training.corpus import path_of, read_samples
    from scalejudge.analyzer.training.examples import read_split, require_current

    samples = read_samples(path_of(arguments.dataset, "train"))
    is_only_corpus = samples and not (arguments.dataset / "train.jsonl").exists()
    examples = [] if is_only_corpus else read_split(arguments.dataset, "train")
    if not (examples or samples):
        raise InputError(f"{arguments.dataset}: holds no examples to train on")
    require_current(examples, "training")
    extras.require("train", "training")
    from scalejudge.analyzer.training.tuning import Hyperparameters, train

    model = str(Path(arguments.model).absolute()) if Path(arguments.model).is_dir() else arguments.model
    recipe = Hyperparameters(
        model, arguments.epochs, arguments.learning_rate, arguments.rank, arguments.batch
    )
    train(examples, recipe, arguments.output, _say, samples)
    print(f"serve it with: scalejudge judge serve --adapter {arguments.output}")
    return 0


def _eval_corpus(arguments: argparse.Namespace) -> int:
    from scalejudge.analyzer.llm.adapters import Adapter
    from scalejudge.analyzer.training.corpus import path_of, read_samples
    from scalejudge.analyzer.training.evaluation import sample

    if not (samples := read_samples(path_of(arguments.dataset, arguments.split))):
        raise InputError(
            f"{arguments.dataset}: holds no {arguments.split} corpus; `judge dataset --corpus` makes one"
        )
    adapter = Adapter.read(arguments.adapter) if arguments.adapter else None
    if not (name := arguments.model or (adapter and adapter.base)):
        raise InputError("a corpus is measured in this process; give --model or --adapter")
    extras.require("train", "measuring a corpus")
    from scalejudge.analyzer.training.coding import measured

    _say("scalejudge: code that the language model writes will be built and run with your rights")
    kinds = ([each for each in samples if bool(each.loop) == is_loop] for is_loop in (True, False))
    rows = list(measured([each for kind in kinds for each in sample(kind, arguments.limit)], name, adapter))
    if arguments.json:
        write_json(arguments.json, {"schema": 1, "coding": list(map(asdict, rows))})
    if arguments.json != "-":
        print(f"| method | perplexity | right of {rows[0].pragmas.of} directives | kernels passed |")
        print("|---|---|---|---|")
        for row in rows:
            perplexity = f"{row.perplexity:.2f}" if row.perplexity else ""
            print(f"| {row.method} | {perplexity} | {row.pragmas} | {row.kernels or ''} |")
    return 0


def _eval(arguments: argparse.Namespace) -> int:
    from scalejudge.analyzer.training.evaluation import evaluate, sample, trusted_from
    from scalejudge.analyzer.training.examples import read_split

    folder = arguments.dataset
    if arguments.json:
        refuse_overwriting(arguments.json, [folder, *(folder.glob("*.jsonl") if folder.is_dir() else ())])
    is_only_corpus = any(folder.glob("corpus-*.jsonl")) and not (folder / "train.jsonl").exists()
    if arguments.model or arguments.adapter or is_only_corpus:
        return _eval_corpus(arguments)
    if not (examples := sample(read_split(folder, arguments.split), arguments.limit)):
        raise InputError(f"{folder}: holds no {arguments.split} examples")
    tuned, base = chosen_judge(arguments), None
    if url := arguments.base or (arguments.base_model and tuned and tuned.endpoint.url):
        base = Judge.configured(url, None, arguments.llm_timeout, arguments.llm_samples, arguments.llm_budget)
        base = replace(base, endpoint=replace(base.endpoint, model=arguments.base_model))
        base = replace(base, confidence=tuned.confidence) if tuned else base
    rows = evaluate(examples, read_split(folder, "train") or examples, tuned, base)
    families, trust = len({example.family for example in examples}), trusted_from(rows)
    if arguments.json:
        document = {
            "schema": 1,
            "families": families,
            "trust": trust,
            "methods": list(map(asdict, rows)),
        }
        write_json(arguments.json, document)
    if arguments.json != "-":
        print(f"Share that is right, with 95% intervals, in {families} codes\n")
        columns = f"all {rows[0].all.of} | the {rows[0].open.of} open | of its answers to those | answered"
        print(f"| method | {columns} | the best guess on its answers |\n|---|---|---|---|---|---|")
        for row in rows:
            cells = row.method, row.all, row.open, row.answered, row.share, row.best_guess or ""
            print(f"| {' | '.join(map(str, cells))} |")
        if tuned and trust:
            print(
                f"\nFrom {trust:.0%} sure it is right nine times in ten; for findings, give"
                f" --llm-trust {trust:g}"
            )
        elif tuned:
            print(
                "\nAt no confidence are enough of its answers right nine times in ten, so they"
                " give notes only"
            )
    return 0
