"""An arbiter follows a tag beside a server and a trainer."""

import json
import re
import signal
import time

from rig import ROOT, workload

from gpu.context import Stage, check
from gpu.swaps import finish_training, start_training

ROUNDS = 3


class Tag:
    """In a registry of its own. Whoever pushes has another cache than the arbiter."""

    def __init__(self, context):
        self.context, config = context, context.folder / "registry.yml"
        storage = {"filesystem": {"rootdirectory": str(context.folder / "registry")}}
        config.write_text(json.dumps({"version": "0.1", "storage": storage, "http": {"addr": "127.0.0.1:0"}}))
        self.registry = context.start("registry", [context.given("registry"), "serve", config])
        host = re.search(r"listening on ([\d.:]+)", self.registry.expect("err", "listening on")[1])[1]
        self.reference = f"oci://{host}/team/mine:stable"

    def run(self, *words):
        env = {"CUGATE_CACHE": self.context.folder / "author"}
        self.context.start("author", [self.context.args.cugate, "policy", *words], env).finish()

    def new_version(self, source, number):
        """A file that is compiled for the author already, so that only the arbiter compiles after its push."""
        path = self.context.folder / f"{source.parent.name}-{number}.wasm"
        path.write_bytes(source.read_bytes() + b"\x00\x03\x01v" + bytes([number]))
        self.run("inspect", path)
        return path

    def push(self, policy):
        self.run("push", policy, self.reference)


@check("follows", stage=Stage.ALONE)
def follows(context):
    large, tag = max(context.given("language-policy"), key=lambda path: path.stat().st_size), Tag(context)
    sources = large, ROOT / "policies/priority/policy.wasm"
    versions = [[tag.new_version(source, number) for source in sources] for number in range(ROUNDS)]
    tag.push("priority")
    # The large one has no such setting, so `priority` stays in force through every window.
    arbiter = context.arbiter("--policy", tag.reference, "--follow=100ms", "--set", "min-share=5%")
    server = arbiter.join("server", workload("serve"), "--priority=10")
    trainer = arbiter.join("subject", workload("deterministic"))
    server.reply()
    start_training(context, trainer)
    context.allow(120)

    def p99():
        return round(server.ask("window", start=time.monotonic() + 0.3, seconds=2, graph=True, rate=120)["p99_ms"], 2)

    p99()
    figures = {"quiet_ms": [], "compiling_ms": [], "compile_s": [], "stalled_ms": []}
    for refused, taken in versions:
        figures["quiet_ms"].append(p99())
        tag.push(refused)
        pushed = time.monotonic()
        figures["compiling_ms"].append(p99())
        figures["compile_s"].append(round(arbiter.process.expect("err", "does not follow")[0] - pushed, 1))
        tag.push(taken)
        arbiter.process.expect("err", "following .* again")
        tag.registry.signal(signal.SIGSTOP)
        figures["stalled_ms"].append(p99())
        tag.registry.signal(signal.SIGCONT)
    context.note(**figures)
    server.finish()
    finish_training(context, trainer, seconds=120)
