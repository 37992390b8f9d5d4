"""Hierarchical sharing: the GPU is divided between tenants first, and then between the jobs of each by weight.

After Bennett and Zhang, "Hierarchical Packet Fair Queueing Algorithms", IEEE/ACM Transactions on Networking 5(5), 1997.

Tenants such as `research/vision` form a tree, with jobs as its leaves. Each node divides its share among those of its
children that have work, so what a job leaves unused goes to its nearest relatives. The paper has a scheduler at each
node. Here each job's share of the whole is its weight in one line of turns.
"""

from cugate_sdk import Job, Setting, Setup, export
from cugate_sdk.parts import JobState, Ranking

# The way down from the root: the levels of a tenant, and for a job its id too.
Node = tuple[str | int, ...]


def read_weights(text: str) -> dict[Node, int]:
    weights: dict[Node, int] = {}
    for entry in text.replace(",", " ").split():
        tenant, colon, weight = entry.rpartition(":")
        if not colon or not weight.isdecimal() or not 1 <= int(weight) <= 10_000:
            raise ValueError(f"`{entry}` is not a tenant and a weight from 1 to 10000; give one such as research:300")
        weights[tuple(tenant.split("/"))] = int(weight)
    return weights


@export
class Tenants(Ranking):
    NAME = "tenants"
    ABOUT = "Divides the GPU between tenants, and each tenant's share between its jobs"
    SETTINGS = (
        Setting("weights", "", "Of tenants, as in research:300,research/vision:50; any other has 100"),
        Setting("mps-turn", "10ms", "How long a turn is under MPS; 0 runs all jobs together, whatever their shares"),
    )

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.weights = setup.get("weights", read_weights)
        # For each node with work, those of its children that have some, and their weights.
        self.tree: dict[Node, dict[Node, int]] = {}

    def path(self, job: JobState) -> list[tuple[Node, int]]:
        """The nodes from the job up to the root's child, each with its weight among its siblings."""
        # A tenant's own jobs count as one more sub-tenant, or a job could outweigh the real ones by its own word.
        levels = (*job.tenant.split("/"), "")
        tenants = [levels[:depth] for depth in range(len(levels), 0, -1)]
        return [((*levels, job.id), job.weight), *((node, self.weights.get(node, 100)) for node in tenants)]

    def weight(self, job: JobState) -> float:
        """Its share of the GPU, or if it is idle what that would be. This is asked whenever it has run."""
        share = 1.0
        for node, weight in self.path(job):
            siblings = self.tree.get(node[:-1], {})
            share *= weight / (sum(siblings.values()) - siblings.get(node, 0) + weight)
        return share

    def graft(self, job: JobState) -> None:
        for node, weight in self.path(job):
            self.tree.setdefault(node[:-1], {})[node] = weight

    def prune(self, job: JobState) -> None:
        for node, _ in self.path(job):
            del self.tree[node[:-1]][node]
            if self.tree[node[:-1]]:
                return
            del self.tree[node[:-1]]

    def job_busy(self, job: int) -> None:
        self.graft(self.jobs[job])
        super().job_busy(job)

    def job_idle(self, job: int) -> None:
        self.prune(self.jobs[job])
        super().job_idle(job)

    def job_changed(self, job: Job) -> None:
        state = self.jobs[job.id]
        if state.busy:
            self.prune(state)
        super().job_changed(job)
        if state.busy:
            self.graft(state)
