"""A swappable job gives its native results while its memory moves."""

import shutil
import signal
import threading
import time
from pathlib import Path

from rig import workload
from rig.process import Failure, require

from gpu.context import Skipped, Stage, check
from gpu.graphs import client, require_same
from gpu.memory import MIB, on_card

TRAINER = "train", "--deterministic", "--batch=32"
PROGRAMS = {
    "torch": (TRAINER, {}),
    "segments": (TRAINER, {"PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True"}),
    "async": (TRAINER, {"PYTORCH_CUDA_ALLOC_CONF": "backend:cudaMallocAsync"}),
    "graph": ((*TRAINER, "--graph"), {}),
    "jax": (("jax_train", "--deterministic"), {}),
    "llama": (("llama",), {}),
}


def move_until(arbiter, is_done, pause=0.0):
    """Moves the job out and back, at least twice. Gives its status as it last was while out."""
    moves = 0
    while moves < 2 or not is_done():
        arbiter.command("evict", "job")
        out = arbiter.job("job")["swap"]
        arbiter.command("restore", "job")
        moves += 1
        time.sleep(pause)
    return out


def framework(context, program, env):
    if program == ("llama",) and not shutil.which("llama-server"):
        raise Skipped("needs llama-server on PATH")
    arbiter, steps = context.arbiter("--max-hold=1m"), 4 if program == ("llama",) else 40
    brief = {"method": "chat", "seed": 1} if program == ("llama",) else {"method": "outcome", "steps": 1}
    context.wait_for_turn()
    context.allow(150)
    native = context.start("native", workload(*program), env)
    ours = arbiter.join("job", workload(*program), "--swappable", env=env)
    for process in native, ours:
        process.reply()
        process.ask("prepare")

    def compare(place):
        found, expected = ours.ask(**brief), native.ask(**brief)
        require(all(found.get(key) == expected.get(key) for key in ("hash", "tokens")), f"it goes wrong {place}")

    arbiter.command("evict", "job")
    compare("off the card")
    arbiter.command("restore", "job")
    for process in native, ours:
        process.tell("outcome", steps=steps)
    replies = []
    waiter = threading.Thread(target=lambda: replies.append(ours.reply()), daemon=True)
    waiter.start()
    out = move_until(arbiter, lambda: not waiter.is_alive(), pause=1)
    context.note(evictions=out["evictions"], out_mib=out["off_card_bytes"] // MIB, fixed_mib=out["fixed_bytes"] // MIB)
    require(replies == [native.reply()], "the hash is not the native one")
    compare("once it is back")
    require(out["off_card_bytes"] > 10 * out["fixed_bytes"], "much of its memory cannot move")
    ours.finish()
    require("cugate:" not in ours.text("err"), ours.failure("was told something"))


for name, case in PROGRAMS.items():
    check(f"moves-{name}", *case, stage=Stage.HEAVY)(framework)


def is_swappable(arbiter):
    try:
        return bool(arbiter.job("job")["swap"])
    except Failure:
        return False


@check("moves-random", stage=Stage.HEAVY)
def random_use(context):
    program, arbiter, steps = client(context, "swapping"), context.arbiter("--policy=limit", "--max-hold=1m"), 0
    context.wait_for_turn()
    for seed, flags in enumerate([[], ["--label=limit=50%"]], 1):
        context.allow(60)
        job, end = arbiter.join("job", [program, "random", seed, 4], "--swappable", *flags), time.monotonic() + 8
        while not is_swappable(arbiter):
            require(job.child.poll() is None, job.failure("ended at its start"))
            require(time.monotonic() < context.deadline, "the job did not become swappable")
        out = move_until(arbiter, lambda end=end: time.monotonic() > end)
        steps += int(job.finish().split()[-1])
        context.note(steps=steps, evictions=context.figures.get("evictions", 0) + out["evictions"])


@check("moves-questions")
def questions(context):
    command, arbiter = [client(context, "swapping"), "questions"], context.arbiter()
    native = context.start("native", command).finish().partition("\n")[2]
    for is_out in False, True:
        job = arbiter.join("job", command, "--swappable")
        job.expect("out", "^ready")
        if is_out:
            arbiter.command("evict", "job")
        require_same(job.finish().partition("\n")[2], native, "off the card" if is_out else "on the card")


@check("moves-pipeline")
def pipeline(context):
    for flags, most in ([], 64), (["--memory=40MiB"], 32):
        job = context.arbiter().join("job", [client(context, "swapping"), "pipeline"], "--swappable", *flags)
        require(int(job.finish().split()[-1]) <= most, "the pool did not reuse what another stream had freed")


@check("moves-shared")
def shared(context):
    arbiter = context.arbiter()
    job = arbiter.join("job", [client(context, "swapping"), "share"], "--swappable")
    job.expect("out", "^export 0")
    arbiter.command("evict", "job")
    require(arbiter.job("job")["swap"]["fixed_bytes"] == 6 * MIB, "exported memory did not stay")
    require("ipc 801" in job.finish() and "--swappable" in job.text("err"), "cuIpcGetMemHandle did not name the flag")


def available_on_host():
    """In MiB."""
    return int(Path("/proc/meminfo").read_text().partition("MemAvailable:")[2].split()[0]) >> 10


@check("moves-full", stage=Stage.ALONE)
def full_card(context):
    """Room is made on a card with none at all, for a new context too, and a job that is killed leaves nothing."""
    program, script, arbiter = client(context, "swapping"), client(context, "workload"), context.arbiter("--policy=swap")
    context.wait_for_turn()
    before = on_card(context)
    job = arbiter.join("job", [program, "keep", "plain", 1 << 20, 2], "--swappable")
    job.expect("out", "^status 0")
    tiers = " ".join(f"try [repeat 40 [allocate plain {size}]]" for size in (4096, 256, 16, 2))
    filler = context.start("filler", [script, f"gpu 0 {tiers} memory-info await-line"])
    context.note(free_mib=int(filler.expect("out", "^memory")[1].split()[1]))
    arbiter.join("newcomer", [script, "gpu 0 allocate plain 512 round-trip"]).finish()
    job.send("")
    job.expect("out", "^round 1")
    arbiter.command("evict", "job")
    filler.finish()
    while_out = available_on_host()
    job.signal(signal.SIGKILL)
    # Its own copy of the data is 2 GiB, and so is what was swapped out.
    while on_card(context) > before + 64 or available_on_host() < while_out + 3500:
        require(time.monotonic() < context.deadline, "its memory is not free again")
