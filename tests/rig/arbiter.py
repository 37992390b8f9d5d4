"""A private `cugate serve`, and the commands that talk to it."""

import json
import tempfile
import time
from pathlib import Path

from rig.process import Failure


class Arbiter:
    def __init__(self, start, cugate, scratch, options=(), env=None):
        """`start(name, command, env)` makes a Process."""
        self.start, self.cugate = start, cugate
        folder = Path(tempfile.mkdtemp(dir=scratch))
        self.env = {**(env or {}), "CUGATE_DIR": folder}
        self.process = start("arbiter", [cugate, "serve", *options], self.env)
        while not any(path.is_socket() for path in folder.rglob("*")):
            if self.process.child.poll() is not None or time.monotonic() > self.process.deadline():
                raise self.process.failure("did not start")
            time.sleep(0.02)

    def command(self, *words):
        return self.start(f"cugate {words[0]}", [self.cugate, *words], self.env).finish()

    def join(self, name, command, *options, env=None):
        wrapped = [self.cugate, "run", "--name", name, *options, "--", *command]
        return self.start(name, wrapped, {**self.env, **(env or {})})

    def status(self):
        """The status of the one GPU in use."""
        gpus = json.loads(self.command("status", "--json"))["gpus"]
        if not gpus:
            raise Failure("the arbiter knows of no GPU: no client has joined it")
        return gpus[0]

    def job(self, name):
        for job in self.status()["jobs"]:
            if job["name"] == name:
                return job
        raise Failure(f"the arbiter has no job named {name}")
