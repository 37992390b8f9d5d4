#!/usr/bin/env python3
"""Checks cugate on a real GPU, with nvcc, PyTorch, JAX, CuPy and Triton installed.

    tests/gpu/check.py --cugate target/release/cugate --out results [NAME...]

A name may be a pattern, as in 'gate-*'. Checks run side by side, each with its own arbiter and time
limit. One that needs a file that no option gave is skipped.
"""

import argparse
import fnmatch
import json
import os
import resource
import shutil
import sys
import tempfile
import threading
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from gpu import following, gates, graphs, memory, moves, observing, results, swaps  # noqa: F401
from gpu.context import CHECKS, Context, Suite


def existing(text):
    if not Path(text).exists():
        raise argparse.ArgumentTypeError(f"{text} does not exist")
    return Path(text).resolve()


def parse():
    parser = argparse.ArgumentParser(
        description=__doc__, epilog="checks: " + " ".join(CHECKS), formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("names", nargs="*", metavar="NAME", default=["*"])
    parser.add_argument("--cugate", type=existing, required=True, help="the binary to check")
    parser.add_argument("--skip", action="append", default=[], metavar="NAME")
    parser.add_argument("--out", type=Path, help="a folder for check.log and check.json")
    parser.add_argument("--inspect-policy", type=existing, metavar="FILE", help="examples/inspect, built")
    parser.add_argument("--language-policy", type=existing, action="append", metavar="FILE", help="one per language")
    parser.add_argument("--cudart11", type=existing, metavar="FILE", help="a libcudart.so.11.0")
    parser.add_argument("--cudart12", type=existing, metavar="FILE", help="a libcudart.so.12")
    parser.add_argument("--registry", type=existing, metavar="FILE", help="the docker-registry program")
    parser.add_argument("--wheel", type=existing, metavar="FILE")
    parser.add_argument("--patience", type=float, default=1, help="multiplies every time limit")
    args = parser.parse_args()
    for pattern in args.names + args.skip:
        if not fnmatch.filter(CHECKS, pattern):
            parser.error(f"no check is named {pattern}; choose from {' '.join(CHECKS)}")
    return args


def matches(name, patterns):
    return any(fnmatch.fnmatch(name, pattern) for pattern in patterns)


def main():
    args = parse()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    scratch = Path(tempfile.mkdtemp(prefix="cugate-"))
    os.environ.setdefault("CUGATE_CACHE", str(scratch / "cache"))
    os.environ.update(
        OMP_NUM_THREADS="1",
        OPENBLAS_NUM_THREADS="1",
        PYTHONFAULTHANDLER="1",
        PYTHONUNBUFFERED="1",
        TORCHINDUCTOR_COMPILE_THREADS="1",
        XLA_PYTHON_CLIENT_PREALLOCATE="false",
    )
    suite = Suite(args, scratch)
    suite.contexts = [
        Context(suite, name) for name in CHECKS if matches(name, args.names) and not matches(name, args.skip)
    ]
    if args.out:
        args.out.mkdir(parents=True, exist_ok=True)
    reporting = threading.Lock()
    outcomes = {}

    def run(context):
        verdict, text = context.perform()
        with reporting:
            outcomes[context.name] = {"verdict": verdict, "text": text, "figures": context.figures}
            seconds = time.monotonic() - suite.began
            print(f"{verdict:4} {context.name:16} {seconds:3.0f}s {text.splitlines()[0][:230]}", flush=True)
            if args.out:
                (args.out / "check.json").write_text(json.dumps({"version": 1, "checks": outcomes}, indent=1))
                with (args.out / "check.log").open("a") as log:
                    log.write(f"===== {verdict} {context.name}\n{text}\n{context.log()}\n")

    threads = [threading.Thread(target=run, args=(context,), daemon=True) for context in suite.contexts]
    try:
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    finally:
        for context in [*suite.contexts, suite.shared]:
            context.stop_all()
        shutil.rmtree(scratch, ignore_errors=True)

    failed = {name: outcome["text"] for name, outcome in outcomes.items() if outcome["verdict"] == "FAIL"}
    # The details share a screenful or two; the log has them whole.
    for name, text in failed.items():
        if details := text.partition("\n")[2]:
            print(f"-- {name}\n{details[-4000 // len(failed) :]}")
    verdicts = [outcome["verdict"] for outcome in outcomes.values()]
    print(f"{verdicts.count('ok')} passed, {len(failed)} failed, {verdicts.count('skip')} skipped")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
