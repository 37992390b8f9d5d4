"""Nothing that a program or the arbiter does behind a closed gate leaves the program stuck."""

import signal
import time

from rig.process import require

from gpu.context import Stage, check

MAX_HOLD = 3
# Starting and ending dozens of other CUDA processes delays driver calls by seconds.
SLACK = 12


def close_gate(arbiter):
    """Have the inspect policy close the job named `subject`."""
    arbiter.command("set", "subject", "label.mode=closed")


def stopped_program(context):
    """An arbiter, and a program with launches that are waiting behind its closed gate."""
    inspect = context.given("inspect-policy")
    arbiter = context.arbiter("--policy", inspect, "--set", "mode=gated", "--max-hold", f"{MAX_HOLD}s")
    program = arbiter.join("subject", [context.built("puppet")])
    program.reply()
    context.wait_for_turn()
    close_gate(arbiter)
    time.sleep(0.2)
    program.send("launch")
    require(program.reply()["stopped"], "the closed gate did not stop the launches")
    context.allow(MAX_HOLD + SLACK)
    return arbiter, program


@check("gate-full-queue", "flood", stage=Stage.HEAVY)
@check("gate-free", "free", stage=Stage.HEAVY)
@check("gate-module-load", "load", stage=Stage.HEAVY)
def blocking_call(context, command):
    arbiter, program = stopped_program(context)
    began = time.monotonic()
    program.send(command)
    program.reply()
    context.note(seconds=round(time.monotonic() - began, 2), max_hold=MAX_HOLD)
    context.note(watchdog_hits=arbiter.status()["policy"]["watchdog_hits"])
    program.finish()


@check("gate-exit", stage=Stage.HEAVY)
def leaving(context):
    _, program = stopped_program(context)
    began = time.monotonic()
    program.send("exit")
    program.finish(status=7)
    context.note(seconds=round(time.monotonic() - began, 2))


def time_to_run_again(context, program, holder, number):
    """The seconds from signalling the process that holds `program` up until its work is done. Both are then ended."""
    program.send("synchronize")
    began = time.monotonic()
    holder.signal(number)
    seconds = program.expect("out", "value")[0] - began
    context.note(running_again_ms=round(seconds * 1e3, 1))
    program.finish()
    holder.signal(signal.SIGKILL)
    return seconds


@check("gate-killed", signal.SIGKILL, stage=Stage.QUIET)
@check("gate-frozen", signal.SIGSTOP, stage=Stage.QUIET)
def lost_arbiter(context, number):
    arbiter, program = stopped_program(context)
    seconds = time_to_run_again(context, program, arbiter.process, number)
    require(seconds < MAX_HOLD, "it ran again only when the watchdog opened its gate")


@check("gate-peer-killed", signal.SIGKILL, stage=Stage.ALONE)
@check("gate-peer-frozen", signal.SIGSTOP, stage=Stage.ALONE)
def lost_peer(context, number):
    arbiter = context.arbiter("--set", "min-share=0%", "--max-hold", f"{MAX_HOLD}s")
    rival = context.rival(arbiter)
    program = arbiter.join("subject", [context.built("puppet")])
    program.reply()
    context.wait_for_turn()
    rival.send("hog")
    time.sleep(0.2)
    program.send("launch")
    require(program.reply()["stopped"], "the higher priority did not stop the launches")
    time_to_run_again(context, program, rival, number)
    require(not arbiter.status()["policy"]["watchdog_hits"], "it ran again only when the watchdog opened its gate")
