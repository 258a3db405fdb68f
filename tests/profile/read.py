"""Checks the five reports of one of subject.c's heaps.

    read.py STEM THREADS
"""

import json
import re
import sys
from pathlib import Path

KEPT = 5000
ALLOCATED = KEPT * 51 * 32
AWKWARD = r'q"s;b\n\x0ac\x01\xff\xed\xa0\x80 é 7'


def check_stacks(text: str, lists: int) -> None:
    folded = AWKWARD.replace(";", r"\x3b")
    total = 0
    for line in text.splitlines():
        stack, count = line.rsplit(" ", 1)
        frames = stack.split(";")
        assert frames[0] == r"\x23" + folded and frames[-1] == f"[L{folded}]", line
        total += int(count)
    assert 0.9 < total / (lists * ALLOCATED) < 1.1, total


def check_snapshot(snapshot: dict, lists: int) -> None:
    nodes, edges, strings = snapshot["nodes"], snapshot["edges"], snapshot["strings"]
    assert len(nodes) == 5 * snapshot["snapshot"]["node_count"]
    assert len(edges) == 3 * snapshot["snapshot"]["edge_count"] == 3 * sum(nodes[4::5])
    assert all(target % 5 == 0 and target < len(nodes) for target in edges[2::3])
    cells = [strings[name] for name in nodes[1::5]].count("L" + AWKWARD)
    assert KEPT * lists / 1.3 <= cells <= KEPT * lists, cells
    assert sum(nodes[3::5]) == 32 * cells
    named = [strings[name] for kind, name in zip(edges[::3], edges[1::3]) if kind == 2]
    assert cells - lists <= named.count("f" + AWKWARD) < cells


def check_timeline(events: list[dict], threads: int) -> None:
    pauses = [event for event in events if event["ph"] == "X"]
    assert sum(pause["name"] == "full collection" for pause in pauses) >= max(threads, 1)
    for pause, following in zip(pauses, pauses[1:]):
        assert pause["dur"] > 0 and pause["ts"] + pause["dur"] <= following["ts"] + 0.01
    sizes = [event["args"] for event in events if event["ph"] == "C"]
    assert sizes[-1]["live"] == 32 * KEPT * max(threads, 1) < sizes[-1]["footprint"]
    names = [event["args"]["name"] for event in events if event["name"] == "thread_name"]
    assert names == ["T" + AWKWARD if threads else "first"], names


def main(stem: str, threads: int) -> None:
    def read(extension: str) -> str:
        return Path(f"{stem}.{extension}").read_bytes().decode("utf-8")

    lists = max(threads, 1)
    check_stacks(read("folded"), lists)
    check_snapshot(json.loads(read("heapsnapshot")), lists)
    check_timeline(json.loads(read("json"))["traceEvents"], threads)
    assert len(re.findall(rf"(?m)^ +{KEPT * lists} .*  #{re.escape(AWKWARD)}$", read("frames"))) == 1
    assert read("live").count("The roots reach") == 1
    assert f"  field 'f{AWKWARD}' of 'L{AWKWARD}' at " in read("live")


main(sys.argv[1], int(sys.argv[2]))
