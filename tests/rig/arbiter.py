"""A private `cugate serve`, and the commands that talk to it."""

import json
import tempfile

from rig.process import Failure


class Arbiter:
    def __init__(self, start, cugate, scratch, options=(), env=None):
        """`start(name, command, env)` makes a Process."""
        self.start, self.cugate = start, cugate
        self.env = {**(env or {}), "CUGATE_DIR": tempfile.mkdtemp(dir=scratch)}
        self.process = start("arbiter", [cugate, "serve", *options], self.env)
        self.process.expect("err", "^cugate: serving")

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
