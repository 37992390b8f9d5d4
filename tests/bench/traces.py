"""Cuts short traces out of an arbiter's long one."""

import io
import re
import tarfile

SECONDS = 0.5
PID, MOMENT = re.compile(rb'"pid":(\d+)'), re.compile(rb'"ts":([\d.]+)')


def cut(trace, starts):
    """A trace of SECONDS from each of `starts`, which maps names to moments on the monotonic clock."""
    metadata, events = [], {name: [] for name in starts}
    with trace.open("rb") as lines:
        for line in lines:
            event = line.strip().lstrip(b",")
            if not event.endswith(b"}"):
                continue
            if moment := MOMENT.search(event):
                for name, start in starts.items():
                    if 0 <= float(moment[1]) / 1e6 - start < SECONDS:
                        events[name].append(event)
            else:
                metadata.append(event)
    for name, kept in events.items():
        # Process 0 is the scheduler, whose first event carries the format's version.
        active = {b"0"} | {PID.search(event)[1] for event in kept if b'"ph":"X"' in event}
        whole = [event for event in metadata + kept if (pid := PID.search(event)) and pid[1] in active]
        yield name, b"[\n" + b"\n,".join(whole) + b"\n]\n"


def save(path, traces):
    """`traces` yields names and contents."""
    with tarfile.open(path, "w:gz", compresslevel=6) as archive:
        for name, content in traces:
            member = tarfile.TarInfo(f"{name}.json")
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
