#!/usr/bin/env python3
"""Times pauses, servers, several mutators and parallel marking in Neap, beside its peers."""

import argparse
import bisect
import itertools
import json
import math
import mmap
import os
import shutil
import subprocess
import sys

MIB = 1 << 20
WINDOW = 10_000_000  # nanoseconds, for the minimum mutator utilisation
DOCUMENT_BYTES = 4192
SERVER_LIMIT = 32 * MIB
SERVER_REQUESTS = 1_200_000
LARGE_REQUESTS = 2000
LARGEST_REQUEST = 16 * MIB
LUA_DOCUMENT_BYTES = 1024


def warm_memory(size):
    """Touches and frees memory, as the other driver does, so that a virtual machine's host has it."""
    with mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE) as memory:
        memory.madvise(mmap.MADV_HUGEPAGE)
        for at in range(0, size, mmap.PAGESIZE):
            memory[at] = 1


class Bench:
    def __init__(self, options):
        self.options = options
        self.live = int(options.size * MIB)
        self.others = dict(options.also)
        self.checksums = {}

    def run(self, collector, workload, *, live=0, operations, workers=0, markers=1, pause=0,
            repetitions=1, limit=None, neap_options=""):
        """The quickest of some runs, or None for a collector that was not asked for."""
        if collector not in self.options.collectors and collector not in self.others:
            return None
        usual = max(int(live * self.options.limit), SERVER_LIMIT)
        runner = "libgc-barrier" if collector == "libgc" and pause else collector
        path = self.others.get(collector) or os.path.join(self.options.runners, f"run-{runner}")
        numbers = live, usual if limit is None else limit, operations, workers, markers, pause
        return self.quickest([path, workload, *map(str, numbers), "list"],
                             (workload, live, operations, workers), usual, repetitions, neap_options)

    def quickest(self, command, key, memory, repetitions, neap_options):
        """Runs with the same key must have the same checksum."""
        if self.options.verbose:
            print(*command, file=sys.stderr, flush=True)
        environment = {**os.environ, "NEAP_OPTIONS": neap_options} if neap_options else None
        results = []
        for _ in range(repetitions):
            warm_memory(memory + memory // 8)
            done = subprocess.run(command, stdout=subprocess.PIPE, env=environment, check=False)
            if done.returncode != 0:
                sys.exit(f"{' '.join(command)}: failed with status {done.returncode}")
            result = json.loads(done.stdout)
            if self.checksums.setdefault(key, result["checksum"]) != result["checksum"]:
                sys.exit(f"{' '.join(command)}: its checksum differs from an earlier run's")
            results.append(result)
        return min(results, key=lambda result: result["nanoseconds"])


def utilisation(pauses):
    """The least share of any window that the mutator had. The worst starts with some pause."""
    starts = [start for start, _ in pauses]
    totals = [0, *itertools.accumulate(length for _, length in pauses)]
    worst = 0
    for first, start in enumerate(starts):
        end = bisect.bisect_left(starts, start + WINDOW)
        overhang = max(sum(pauses[end - 1]) - start - WINDOW, 0)
        worst = max(worst, totals[end] - totals[first] - overhang)
    return 1 - worst / WINDOW


def ratio(text, over, under, key="nanoseconds"):
    if over and under and under[key]:
        print(f"  {text}: {over[key] / under[key]:.2f}")


def pauses(bench):
    options = bench.options
    operations = int(4 * options.scale * bench.live / DOCUMENT_BYTES)
    print(f"\nPauses with {options.size:g} MiB live and mutating, target {options.pause} us")
    print(f"{'':22}{'seconds':>8}{'cycles':>7}{'pauses':>8}{'median':>9}{'99.9%':>9}"
          f"{'longest':>9}{'CPU':>9}{'MMU 10 ms':>11}{'grown':>7}")

    def row(name, collector, workload="pauses", **setup):
        if options.rows and not any(word in name.lower() for word in options.rows):
            return None
        result = bench.run(collector, workload, live=bench.live, operations=operations,
                           repetitions=options.repetitions, **setup)
        if result:
            lengths = sorted(length / 1e6 for _, length in result["pauses"]) or [0]
            result["longest"] = lengths[-1]
            late = [pause for pause in result["pauses"] if pause[0] > result["nanoseconds"] / 2]
            print(f"{name:22}{result['nanoseconds'] / 1e9:8.2f}{result['collections']:7}"
                  f"{len(result['pauses']):8}",
                  *(f"{lengths[math.ceil(share * len(lengths)) - 1]:8.2f}"
                    for share in (0.5, 0.999, 1)),
                  f"{result['longest_on_core'] / 1e6:8.2f} {utilisation(result['pauses']):10.0%}",
                  f"{utilisation(late):6.0%}", flush=True)
        return result

    row("no allocation", "neap", "noise")
    sliced = row("Neap, sliced", "neap", pause=options.pause)
    helped = row(f"Neap, sliced on {options.threads}", "neap", pause=options.pause,
                 markers=options.threads)
    row("Neap, parallel", "neap", markers=options.threads)
    others = {name: row(f"{name}, sliced", name, pause=options.pause) for name in bench.others}
    parallel = row("libgc, parallel", "libgc", markers=options.threads)
    incremental = row("libgc, incremental", "libgc", pause=options.pause)
    print("  (pauses in ms: the gaps of 20 us or more between two requests;"
          " CPU is the most processor time that one took;"
          " grown is the MMU of the second half)")
    ratio("libgc's longest pause over Neap's, parallel", parallel, sliced, "longest")
    ratio("libgc's longest pause over Neap's, incremental", incremental, sliced, "longest")
    peers = [result for result in (parallel, incremental) if result]
    best = min(peers, key=lambda result: result["nanoseconds"], default=None)
    ratio("Neap's throughput over libgc's best, sliced", best, sliced)
    ratio(f"Neap's throughput over libgc's best, sliced on {options.threads}", best, helped)
    for name, other in others.items():
        ratio(f"{name}'s longest pause over Neap's, sliced", other, sliced, "longest")
        ratio(f"Neap's throughput over {name}'s, sliced", other, sliced)


def scaling(bench, title, workload, setups):
    """Times each collector on one thread and on several."""
    threads = bench.options.threads
    print(f"\n{title}")
    results = {}
    peers = ["libgc", *bench.others]
    for count, collector in itertools.product((1, threads), ("neap", *peers)):
        result = results[collector, count] = bench.run(collector, workload, **setups(count))
        if result:
            print(f"  {collector:8} on {count}: {result['nanoseconds'] / 1e9:7.3f} s", flush=True)
    ratio(f"Neap's speed on {threads} over 1", results["neap", 1], results["neap", threads])
    for peer, count in itertools.product(peers, (1, threads)):
        ratio(f"Neap's speed over {peer}'s, on {count}", results[peer, count],
              results["neap", count])
    return results


def small_requests(bench, workload, title):
    operations = int(SERVER_REQUESTS * bench.options.scale)
    scaling(bench, title, workload,
            lambda count: {"operations": operations, "workers": count, "markers": count,
                           "repetitions": 2})


def private(bench):
    small_requests(bench, "private", "Requests on several mutators, with nothing escaping")


def shared(bench):
    small_requests(bench, "shared", "Requests on several mutators, with a shared cache")


def server_row(name, result):
    if result:
        latencies = sorted(result["latencies"])
        print(f"  {name:22}{len(latencies) / result['nanoseconds'] * 1e9:12.0f}"
              f"{latencies[math.ceil(0.999 * len(latencies)) - 1] / 1e6:11.1f}"
              f"{result['resident'] / MIB:10.0f}", flush=True)


def server(bench):
    options = bench.options
    live = bench.live // 8
    operations = 2 * math.ceil(LARGE_REQUESTS * options.scale / 2)
    print(f"\nRequests of 64 KiB to 16 MiB, beside a cache of {live / MIB:g} MiB")
    print(f"  {'':22}{'requests/s':>12}{'99.9%, ms':>11}{'peak MiB':>10}")
    contenders = [("step 3", "neap", ""), ("step 2", "neap", "step=2"),
                  *((name, name, "") for name in ("libgc", *bench.others))]
    for count, is_limited in itertools.product((1, options.threads), (False, True)):
        limit = int((live + count * LARGEST_REQUEST) * options.limit) if is_limited else 0
        print(f"C, on {count}, " + (f"within {limit / MIB:g} MiB" if limit else "default options"))
        for name, collector, text in contenders:
            server_row(name, bench.run(collector, "server", live=live, operations=operations,
                                       workers=count, markers=options.threads, limit=limit,
                                       repetitions=options.repetitions, neap_options=text))
    print("Lua")
    script = [os.path.join(os.path.dirname(__file__), "server.lua"),
              str(live // LUA_DOCUMENT_BYTES), str(operations // 2)]
    for name, program, text in (("step 3", options.lua, ""), ("step 2", options.lua, "step=2"),
                                ("lua5.4", "lua5.4", ""), ("luajit", "luajit", "")):
        if shutil.which(program):
            server_row(name, bench.quickest([program, *script], "lua", 3 * live,
                                            options.repetitions, text))


def mark(bench):
    results = scaling(bench, f"A full collection of {bench.options.size:g} MiB", "mark",
                      lambda count: {"live": bench.live, "operations": 2, "markers": count})
    ratio("Neap's time over that for a tenth of the data", results["neap", 1],
          bench.run("neap", "mark", live=bench.live // 10, operations=2))


def words(text):
    return text.lower().replace(",", " ").split()


def named_runner(text):
    name, _, path = text.partition("=")
    if name in ("", "neap", "libgc") or not (os.path.isfile(path) and os.access(path, os.X_OK)):
        raise argparse.ArgumentTypeError(f"'{text}' is not a new name, '=' and a program")
    return name, os.path.abspath(path)


def positive(kind):
    def number(text):
        if not 0 < kind(text) < math.inf:
            raise ValueError(text)
        return kind(text)
    return number


def main():
    tables = {table.__name__: table for table in (pauses, private, shared, server, mark)}
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("tables", nargs="*", type=str.lower, metavar="TABLE", help="of " + ", ".join(tables))
    add("--runners", default="tests/bench/threads", help="the folder with run-neap")
    add("--lua", default="./neap-lua", help="the program for the server in Lua")
    add("-c", "--collectors", type=words, default=["neap", "libgc"], help="of neap, libgc")
    add("-a", "--also", type=named_runner, action="append", default=[], metavar="NAME=PATH",
        help="compare with a runner that was built elsewhere")
    add("--rows", type=words, help="only the rows of pauses with one of these words")
    add("-z", "--size", type=positive(float), default=1024, help="MiB live (default 1024)")
    add("-s", "--scale", type=positive(float), default=1, help="do this many times the work")
    add("-l", "--limit", type=positive(float), default=2, help="times the live data (default 2)")
    add("-p", "--pause", type=positive(int), default=1000, help="target in us (default 1000)")
    add("-t", "--threads", type=positive(int), default=2, help="to compare with one (default 2)")
    add("-r", "--repetitions", type=positive(int), default=3,
        help="of each row of pauses and server, of which the quickest is shown (default 3)")
    add("-v", "--verbose", action="store_true", help="print each run's command, to profile it")
    options = parser.parse_args()
    for name in {*options.tables} - {*tables} | {*options.collectors} - {"neap", "libgc"}:
        parser.error(f"unknown name '{name}'")
    bench = Bench(options)
    for name in options.tables or tables:
        tables[name](bench)


if __name__ == "__main__":
    main()
