"""The stand-ins that let plain Python import a policy, held against the bindings that a component gets."""

import dataclasses
import enum
import importlib
import inspect
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

from cugate_sdk import Policy
from cugate_sdk._native import records
from cugate_sdk.testing.imports import interfaces
from cugate_sdk.testing.world import World

ROOT = Path(__file__).parents[3]


def shape(kind: type) -> object:
    if issubclass(kind, enum.Enum):
        return [(member.name, member.value) for member in kind]
    return [field.name for field in dataclasses.fields(kind)]


def functions(owner: object) -> dict[str, list[str]]:
    found = inspect.getmembers(owner, lambda it: inspect.isfunction(it) or inspect.ismethod(it))
    own = [(name, it) for name, it in found if name[0] != "_" and it.__module__.startswith(("wit_world", "cugate"))]
    return {name: list(inspect.signature(it).parameters) for name, it in own}


class BindingsTest(unittest.TestCase):
    @classmethod
    def setUpClass(cls) -> None:
        folder = tempfile.TemporaryDirectory()
        cls.addClassCleanup(folder.cleanup)
        world = ["--wit-path", str(ROOT / "wit"), "--world", "informed-policy"]
        subprocess.run(["componentize-py", "--quiet", *world, "bindings", folder.name], check=True)
        sys.path.append(folder.name)
        cls.addClassCleanup(sys.path.remove, folder.name)

    def test_records_and_enums_are_alike(self) -> None:
        bound = {}
        for module in "imports.types", "imports.pending", "exports.request_hooks":
            bound.update(vars(importlib.import_module(f"wit_world.{module}")))
        ours = {name: it for name, it in vars(records).items() if getattr(it, "__module__", "") == records.__name__}
        self.assertIn("Request", ours)
        for name, kind in ours.items():
            self.assertEqual(shape(kind), shape(bound[name]), name)

    def test_the_fake_host_has_every_import(self) -> None:
        fakes = interfaces(World("", False))
        folder = Path(importlib.import_module("wit_world.imports").__path__[0])
        self.assertEqual(set(fakes), {file.stem for file in folder.glob("[!_]*.py")} - {"types"})
        for name, fake in fakes.items():
            self.assertEqual(functions(fake), functions(importlib.import_module(f"wit_world.imports.{name}")))

    def test_a_policy_has_every_hook(self) -> None:
        exports = inspect.getmembers(importlib.import_module("wit_world.exports"), inspect.isclass)
        bound = {name: len(it) for _, interface in exports for name, it in functions(interface).items()}
        del bound["describe"], bound["configure"]
        self.assertEqual({name: len(it) for name, it in functions(Policy).items()}, bound)


class NoHostTest(unittest.TestCase):
    def test_a_call_without_a_host_says_what_to_do(self) -> None:
        code = "from cugate_sdk import host; host.now()"
        result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)
        self.assertIn("host.now has no host; call it in a hook", result.stderr)
