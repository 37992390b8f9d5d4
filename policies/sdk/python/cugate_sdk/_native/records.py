"""The enums and records of `wit/scheduler.wit`, as the bindings define them."""

from dataclasses import dataclass
from enum import Enum


class Mode(Enum):
    OPEN = 0
    GATED = 1
    CLOSED = 2
    ASK = 3


class Verdict(Enum):
    RUN = 0
    HOLD = 1


class Placement(Enum):
    EMBEDDED = 0
    SHARED = 1


class LaunchKind(Enum):
    KERNEL = 0
    GRAPH = 1
    COPY = 2
    MEMSET = 3


@dataclass
class Setting:
    key: str
    fallback: str
    about: str


@dataclass
class Device:
    name: str
    multiprocessors: int
    threads_per_multiprocessor: int
    blocks_per_multiprocessor: int
    registers_per_multiprocessor: int
    shared_memory_per_multiprocessor: int
    memory: int


@dataclass
class Client:
    id: int
    job: int
    name: str


@dataclass
class Queue:
    id: int
    client: int
    job: int
    thread: int
    cuda_priority: int


@dataclass
class Dim3:
    x: int
    y: int
    z: int


@dataclass
class Launch:
    id: int
    job: int
    queue: int
    thread: int
    kind: LaunchKind
    name_hash: int
    grid: Dim3
    block: Dim3
    shared_memory: int
    registers: int
    bytes: int
    estimate: int


@dataclass
class Work:
    job: int
    queue: int
    launches: int
    gpu_time: int
    through: int


@dataclass
class Request:
    id: int
    job: int
    client: int
    thread: int
    name: str
    arrival: int
    deadline: int | None


@dataclass
class Backlog:
    launches: int
    time: int
