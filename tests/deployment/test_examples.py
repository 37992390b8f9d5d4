"""The deployment examples are valid, and their commands work as written, on the simulated GPU. See run.sh."""

import hashlib
import json
import os
import re
import shlex
import shutil
import subprocess
import time
from pathlib import Path

import kubernetes_validate
import pytest
import yaml
from deployment.kubelet import Node, Pod
from rig import ROOT

KUBERNETES = ROOT / "examples/kubernetes"
UNIT = ROOT / "examples/systemd/cugate.service"
CUGATE = Path(os.environ["CUGATE"]).resolve()
# Checks its own results, and runs until its input closes.
CLIENT = ["--simulated-gpu", "--", "workload", "gpu 0 stream 1 say started until-line [mix 200 check sleep 2000] count"]


def manifest(name):
    return yaml.safe_load((KUBERNETES / name).read_text())


def policy(name):
    return (ROOT / "policies" / name / "policy.wasm").read_bytes()


def eventually(read, holds):
    deadline = time.monotonic() + 60
    while not holds(value := read()):
        assert time.monotonic() < deadline, value
        time.sleep(0.2)
    return value


@pytest.fixture(scope="session")
def programs(tmp_path_factory):
    folder, cache = tmp_path_factory.mktemp("programs"), tmp_path_factory.mktemp("cache")
    folder.chmod(0o755)
    shutil.copy(CUGATE, folder / "cugate")
    driver = subprocess.check_output([CUGATE, "library", "--simulated-gpu"], env={"CUGATE_CACHE": cache}, text=True)
    sources = ROOT / "tests/clients/workload"
    linking = ["-ldl", f"-L{driver.strip()}", "-l:libcuda.so.1"]
    subprocess.run(
        ["cc", "-pthread", *sources.glob("*.c"), "-o", folder / "workload", *linking], cwd=sources, check=True
    )
    return folder


@pytest.fixture
def node(tmp_path, programs):
    if subprocess.run(["unshare", "--mount", "--pid", "--fork", "true"], check=False).returncode:
        pytest.skip("making namespaces needs root")
    node = Node(tmp_path, programs)
    yield node
    node.stop()
    print(*(process.log() for process in node.processes))


@pytest.mark.parametrize("version", ["1.31", "1.35"])
@pytest.mark.parametrize("name", sorted(path.name for path in KUBERNETES.glob("*.yaml")))
def test_manifest_fits_the_schema(name, version):
    kubernetes_validate.validate(manifest(name), version, strict=True)
    with pytest.raises(kubernetes_validate.ValidationError):
        kubernetes_validate.validate({**manifest(name), "misspelt": 1}, version, strict=True)


def test_systemd_accepts_the_unit(tmp_path):
    unit = tmp_path / UNIT.name
    unit.write_text(UNIT.read_text().replace("/usr/local/bin/cugate", str(CUGATE)))
    result = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True, check=True)
    assert UNIT.name not in result.stdout + result.stderr


class Cluster:
    def __init__(self, node):
        self.node = node
        node.publish("cugate-policy", {"policy.wasm": policy("priority")})
        self.daemon = Pod(node, "arbiter", manifest("arbiter.yaml")["spec"]["template"]["spec"])
        self.start_arbiter()

    def start_arbiter(self):
        self.arbiter = self.daemon.run()
        self.arbiter.expect("err", "serving")

    def pod(self, name, **identity):
        spec = manifest("pod.yaml")["spec"]
        spec["securityContext"] |= identity
        return Pod(self.node, name, spec)

    def start(self, pod, *options):
        command = pod.spec["containers"][0]["command"]
        own = [word for word in command[: command.index("--")] if not options or not word.startswith("--priority")]
        return pod.run([*own, *options, *CLIENT])

    def status(self, holds):
        """Waits until the GPU's status is as `holds` wants it."""

        def read():
            return json.loads(self.daemon.run(["cugate", "status", "--json"]).finish())["gpus"]

        return eventually(read, lambda gpus: gpus and holds(gpus[0]))[0]

    def working_jobs(self, count):
        status = self.status(lambda gpu: sum(job["usage"]["launches"] > 0 for job in gpu["jobs"]) == count)
        return {job["name"]: (job["user"], job["priority"]) for job in status["jobs"]}


def finish(job):
    assert re.search(r"^launches [1-9]", job.finish(), re.MULTILINE)


def test_pods_of_different_users_share_the_arbiter_within_its_rules(node):
    cluster = Cluster(node)
    cluster.daemon.run(cluster.daemon.spec["containers"][0]["readinessProbe"]["exec"]["command"]).finish()
    greedy = cluster.pod("greedy", runAsUser=1001, runAsGroup=1001)
    jobs = [cluster.start(cluster.pod("server")), cluster.start(greedy, "--priority=99")]
    assert cluster.working_jobs(2) == {"server": (1000, 10), "greedy": (1001, 10)}

    for forbidden in ["policy", "use", "passthrough"], ["set", "server", "priority=0"]:
        refused = greedy.run(["/opt/cugate/cugate", *forbidden])
        refused.finish(status=1)
        assert "operator" in refused.text("err")
    greedy.run(["/opt/cugate/cugate", "set", "greedy", "priority=-1"]).finish()
    outsider = cluster.start(cluster.pod("outsider", runAsUser=1002, supplementalGroups=[]))
    assert not outsider.finish(status=1)
    assert "ask its operator for access" in outsider.text("err")

    assert cluster.working_jobs(2) == {"server": (1000, 10), "greedy": (1001, -1)}
    assert cluster.status(bool)["policy"]["name"] == "priority"
    for job in jobs:
        finish(job)


def test_editing_the_config_map_swaps_the_policy_under_a_running_pod(node):
    cluster = Cluster(node)
    job = cluster.start(cluster.pod("server"))
    cluster.working_jobs(1)
    for reloads, name in enumerate(["fair", "passthrough"], 1):
        node.publish("cugate-policy", {"policy.wasm": policy(name)})
        active = cluster.status(lambda gpu, name=name: gpu["policy"]["name"] == name)["policy"]
        assert (active["sha256"], active["reloads"]) == (hashlib.sha256(policy(name)).hexdigest(), reloads)

    node.publish("cugate-policy", {"policy.wasm": b"not a policy"})
    cluster.arbiter.expect("err", "the previous policy stays")
    assert cluster.status(bool)["policy"]["name"] == "passthrough"
    finish(job)


def test_a_pod_rejoins_a_replaced_arbiter(node):
    cluster = Cluster(node)
    job = cluster.start(cluster.pod("server"))
    cluster.working_jobs(1)
    cluster.arbiter.signal(9)
    eventually(lambda: cluster.daemon.run(["cugate", "status"]).child.wait(), bool)
    early = cluster.start(cluster.pod("early"))
    assert not early.finish(status=1)
    assert "cannot start the arbiter" in early.text("err")

    cluster.start_arbiter()
    assert cluster.working_jobs(1) == {"server": (1000, 10)}
    finish(job)


def test_the_unit_s_command_serves_its_group(node):
    settings = dict(re.findall(r"^(\w+)=(.*)$", UNIT.read_text(), re.MULTILINE))
    env = dict(pair.split("=") for pair in settings["Environment"].split())
    service, mounts = 7100, []
    for kind, parent in ("Runtime", "/run"), ("Cache", "/var/cache"):
        folder = node.make_folder(int(settings[f"{kind}DirectoryMode"], 8))
        os.chown(folder, service, service)
        mounts.append((folder, f"{parent}/{settings[f'{kind}Directory']}", False))
    command = shlex.split(settings["ExecStart"].replace("--group cugate", f"--group {service}"))
    node.run(command, env, mounts, service, service).expect("err", "serving")

    def as_user(user, groups, *words):
        home = (node.make_folder(0o777), "/home", False)
        user_env = {"CUGATE_DIR": env["CUGATE_DIR"], "HOME": "/home"}
        return node.run(["cugate", *words], user_env, [mounts[0], home], user, user, groups)

    job = as_user(1000, [service], "run", "--priority=5", *CLIENT)
    job.expect("out", "started")
    eventually(lambda: as_user(1000, [service], "status").finish(), lambda text: "workload" in text)
    as_user(1001, [], "run", *CLIENT).finish(status=1)
    finish(job)
