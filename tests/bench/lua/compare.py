#!/usr/bin/env python3
"""Times neap-lua beside lua5.4 and luajit, in one run, as whole processes.

A ratio is the peer's best time over neap-lua's, so above 1 means that neap-lua is faster.
"""

import argparse
import os
import pathlib
import re
import shlex
import shutil
import statistics
import subprocess
import sys
import time

HERE = pathlib.Path(__file__).resolve().parent
PEERS = ["lua5.4", "luajit -joff", "luajit"]
STARTUP_RUNS = 200


class Failed(Exception):
    pass


def run(command, folder):
    """Returns seconds, peak KiB, stdout and stderr."""
    # A child of this process would inherit its peak memory; a child of time(1) does not.
    start = time.perf_counter()
    done = subprocess.run(["time", "-f", "\n%M", *command], cwd=folder, capture_output=True,
                          stdin=subprocess.DEVNULL, text=True, errors="replace", check=False)
    seconds = time.perf_counter() - start
    messages, _, peak = done.stderr.rstrip().rpartition("\n")
    if done.returncode != 0:
        raise Failed(messages.strip().partition("\n")[0])
    return seconds, int(peak), done.stdout, messages


def list_programs(options):
    """Returns each program's name and arguments."""
    if options.patterns:
        names = run([options.neap_lua.split()[0], HERE / "patterns.lua"], None)[2].split()
        return [(name, [HERE / "patterns.lua", name]) for name in sorted(names)]
    if not options.list:
        return [(path.stem, [path.name]) for path in sorted(options.folder.glob("*.lua"))]
    lines = options.list.read_text(encoding="utf-8-sig").splitlines()
    return [(words[0], words[1:]) for line in lines if (words := shlex.split(line, comments=True))]


def measure(commands, arguments, options):
    """The fastest run of each command, or None for a peer that cannot run the program."""
    runs = [[] for _ in commands]
    for _ in range(options.runs):
        for index, command in enumerate(commands):
            try:
                runs[index].append(run(command + arguments, options.folder))
            except Failed:
                if index == 0:
                    raise
    return [min(results, default=None) for results in runs]


def compare_programs(neap, peers, options):
    """Prints the table, and returns whether every program ran correctly."""
    print(f"{'program':<20}{'seconds':>8}" + "".join(f"{peer:>14}" for peer in peers) +
          f"{'peak MiB':>10}{peers[0] + ' MiB':>13}{'at boundaries':>15}")
    commands = [neap + ["--gc-stats"]] + [shlex.split(peer) for peer in peers]
    ratios = {peer: [] for peer in peers}
    correct = True
    for name, arguments in list_programs(options):
        if not re.search(options.only, name):
            continue
        try:
            (seconds, peak, output, report), *others = measure(commands, arguments, options)
        except Failed as failure:
            print(f"{name:<20}failed: {failure}")
            correct = False
            continue
        row = f"{name:<20}{seconds:8.3f}"
        for peer, other in zip(peers, others):
            if other:
                ratios[peer].append(other[0] / seconds)
            row += f"{other[0] / seconds:14.2f}" if other else f"{'failed':>14}"
        reference = others[0]
        row += f"{peak / 1024:10.1f}" + (f"{reference[1] / 1024:13.1f}" if reference else " " * 13)
        row += f"{re.search(r'at boundaries.*?([0-9.]+%)', report)[1]:>15}"
        if reference and output != reference[2]:
            row += "  (prints something else)"
            correct = correct and options.folder != HERE / "programs"
        print(row, flush=True)
    print(f"{'geometric mean':<28}" + "".join(
        f"{statistics.geometric_mean(values):14.2f}" if values else " " * 14
        for values in ratios.values()))
    return correct


def compare_startup(neap, peers):
    commands = [neap] + [shlex.split(peer) for peer in peers]
    times = [[] for _ in commands]
    for _ in range(STARTUP_RUNS):
        for command, samples in zip(commands, times):
            program = shutil.which(command[0])
            start = time.perf_counter()
            os.waitpid(os.posix_spawn(program, command + [os.devnull], os.environ), 0)
            samples.append(time.perf_counter() - start)
    own, *others = (statistics.median(samples) for samples in times)
    print(f"{'start-up':<20}{own:8.5f}" + "".join(f"{other / own:14.2f}" for other in others))


def compare_cases(neap, peer, script, options):
    """Times each case of the script, and prints the worst ratio first."""
    best = [{}, {}]
    for _ in range(options.runs):
        for command, times in zip([neap, shlex.split(peer)], best):
            for line in run(command + [script, options.only], HERE)[2].splitlines():
                name, nanoseconds = line.split("\t")
                times[name] = min(float(nanoseconds), times.get(name, float("inf")))
    rows = sorted((best[1][name] / own, name, own) for name, own in best[0].items())
    print(f"{script:<32}{'ns per call':>14}{peer:>10}")
    for ratio, name, own in rows:
        print(f"{name:<32}{own:14.1f}{ratio:10.2f}")
    print(f"{'geometric mean':<46}{statistics.geometric_mean(row[0] for row in rows):10.2f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("neap_lua", help="the command to measure, with any options")
    parser.add_argument("--folder", type=pathlib.Path, default=HERE / "programs",
                        help="run the Lua files of this folder, from inside it")
    parser.add_argument("--list", type=pathlib.Path,
                        help="a file whose lines are NAME SCRIPT ARGUMENTS..., to run in the folder")
    parser.add_argument("--patterns", action="store_true",
                        help="run the ordinary patterns of patterns.lua instead, beside lua5.4")
    parser.add_argument("--library", action="store_true", help="time the standard library instead")
    parser.add_argument("--api", type=pathlib.Path, metavar="MODULE",
                        help="time the C API instead, with crossings.c compiled as this file")
    parser.add_argument("--only", default="", help="run the names that contain this")
    parser.add_argument("--peer", action="append", help=f"replaces {', '.join(PEERS)}")
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    neap = shlex.split(options.neap_lua)
    peers = options.peer or (PEERS[:1] if options.patterns else PEERS)
    for program in [neap[0], "time"] + [shlex.split(peer)[0] for peer in peers]:
        if not shutil.which(program):
            parser.error(f"cannot find the program {program}")
    neap[0] = os.path.abspath(shutil.which(neap[0]))
    if options.api:
        os.environ["LUA_CPATH_5_4"] = str(options.api.resolve())
    if options.library or options.api:
        compare_cases(neap, peers[0], "api.lua" if options.api else "library.lua", options)
        return 0
    if not list_programs(options):
        parser.error(f"no programs in {options.list or options.folder}")
    correct = compare_programs(neap, peers, options)
    compare_startup(neap, peers)
    return 0 if correct else 1


if __name__ == "__main__":
    sys.exit(main())
