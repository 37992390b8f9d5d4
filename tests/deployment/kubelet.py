"""Just enough of a kubelet to run the example manifests: each container gets its own user, root folder,
PID and mount namespaces, and the volumes that it names. Its image is this machine's /usr."""

import os
import shlex
import tempfile
import time
from pathlib import Path

from rig.process import Process


class Node:
    def __init__(self, folder, programs):
        """`programs` is a folder that every container sees as /usr/local/bin."""
        self.folder, self.programs, self.processes = folder, programs, []

    def make_folder(self, mode):
        folder = Path(tempfile.mkdtemp(dir=self.folder))
        folder.chmod(mode)
        return folder

    def config_map(self, name):
        folder = self.folder / "config-maps" / name
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    def publish(self, name, files):
        """Replace a ConfigMap's files as the kubelet does: by swapping the link `..data`."""
        folder, version = self.config_map(name), f"..{time.time_ns()}"
        previous = list(folder.glob("..[0-9]*/*"))
        (folder / version).mkdir()
        for key, content in files.items():
            (folder / version / key).write_bytes(content)
        (folder / "..data_tmp").symlink_to(version)
        (folder / "..data_tmp").rename(folder / "..data")
        for key in files:
            if not (folder / key).is_symlink():
                (folder / key).symlink_to(f"..data/{key}")
        for file in previous:
            file.unlink()
        for parent in {file.parent for file in previous}:
            parent.rmdir()

    def volume(self, volume):
        if "emptyDir" in volume:
            return self.make_folder(0o777)
        if "configMap" in volume:
            return self.config_map(volume["configMap"]["name"])
        path = self.folder / "host" / volume["hostPath"]["path"].lstrip("/")
        if volume["hostPath"]["type"] == "DirectoryOrCreate":
            path.mkdir(0o755, parents=True, exist_ok=True)
        return path

    def run(self, command, env, mounts, user, group, groups=()):
        """`mounts` holds a folder, where it appears and whether it is read-only. Nothing else can be written."""
        root = self.make_folder(0o755)
        for name in "bin", "lib", "lib64", "sbin":
            (root / name).symlink_to(f"usr/{name}")
        (root / "proc").mkdir()
        steps = [["mount", "--bind", "-o", "ro", root, root], ["mount", "-t", "proc", "proc", root / "proc"]]
        image = [("/usr", "/usr", True), (self.programs, "/usr/local/bin", True), ("/dev", "/dev", False)]
        for source, inside, read_only in image + mounts:
            target = root / inside.lstrip("/")
            target.mkdir(parents=True, exist_ok=True)
            steps.append(["mount", "--bind", "-o", "ro" if read_only else "rw", source, target])
        identity = [f"--reuid={user}", f"--regid={group}", "--groups=" + ",".join(map(str, [group, *groups]))]
        confined = ["setpriv", *identity, "--bounding-set=-all", "--inh-caps=-all", "--no-new-privs"]
        variables = [f"{key}={value}" for key, value in {"PATH": "/usr/local/bin:/usr/bin", **env}.items()]
        steps.append(["exec", "chroot", root, *confined, "env", "-i", *variables, *command])
        script = " && ".join(shlex.join(map(str, step)) for step in steps)
        isolated = ["unshare", "--mount", "--pid", "--fork", "--kill-child", "sh", "-c", script]
        deadline = time.monotonic() + 120
        path = {"PATH": f"{os.environ['PATH']}:/usr/sbin"}
        self.processes.append(Process(shlex.join(command), isolated, path, lambda: deadline))
        return self.processes[-1]

    def stop(self):
        for process in self.processes:
            process.signal(9)
            process.child.wait()


class Pod:
    """Runs its init containers at once."""

    def __init__(self, node, name, spec):
        self.node, self.name, self.spec = node, name, spec
        self.volumes = {volume["name"]: node.volume(volume) for volume in spec["volumes"]}
        for container in spec.get("initContainers", []):
            self.run(container=container).finish()

    def run(self, command=None, container=None):
        """The container's own command, or another in the same surroundings, as `kubectl exec` would."""
        container, identity = container or self.spec["containers"][0], self.spec["securityContext"]
        # The only variable that the examples derive is the pod's name.
        env = {variable["name"]: variable.get("value", self.name) for variable in container.get("env", [])}
        mounts = [
            (self.volumes[mount["name"]], mount["mountPath"], mount.get("readOnly", False))
            for mount in container["volumeMounts"]
        ]
        owner = identity["runAsUser"], identity["runAsGroup"], identity.get("supplementalGroups", [])
        return self.node.run(command or container["command"], env, mounts, *owner)
