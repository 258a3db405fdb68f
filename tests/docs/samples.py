"""Checks every ```c block of README.md and docs/*.md, and reports in TAP.

A block is a whole program: it must compile with no warning and exit with 0. A ```output block that
comes next is what it must print. A block opened as ```c from PATH is instead an excerpt, whose
lines must stand in that file in the same order, indentation aside; a line of /* ... */ skips ahead.

A program that makes a heap, and each one in examples/, is also run with a bad option and with its
first allocations and requests for memory refused in turn. It must get over the failure, or exit
with 1 and the library's message.
"""
import os
import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

SOURCE = Path(os.environ["abs_srcdir"])
LIBRARIES = Path(os.environ["abs_builddir"]) / ".libs"
BLOCK = re.compile(r"^ *```([^\n]*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)
MOST_REFUSALS = 40
EXAMPLE_INPUTS = {"lisp": "(print (list 1 'two))", "wordcount": "to be or not to be"}


def unindented(text):
    return "".join(f"\n{line.strip()}" for line in text.splitlines() if line.strip()) + "\n"


def excerpt_fault(code, name):
    if not (SOURCE / name).is_file():
        return f"there is no file {name}"
    text = unindented((SOURCE / name).read_text(encoding="utf-8"))
    position = 0
    for piece in map(unindented, code.split("/* ... */")):
        position = text.find(piece, position)
        if position < 0:
            return f"{name} does not hold:{piece}"
        position += len(piece) - 1
    return None


def run_in(work, command, options=""):
    return subprocess.run(command, cwd=work, env={**os.environ, "NEAP_OPTIONS": options},
                          stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=120,
                          check=False)


def without_statistics(output):
    """Getting over a failure takes a collection, and so changes how the memory came back."""
    return re.sub(r"\d+ [a-zA-Z ]+, \d+ collections", "", output)


def failure_fault(work, command, output):
    run = run_in(work, command, "no_such_option")
    if run.returncode != 1 or "unknown option 'no_such_option'" not in run.stderr:
        return f"with a bad option it exited with {run.returncode}\n{run.stderr}"
    report = Path(work, "report")
    for option, cause in (("fail", "made to fail|not enough memory for a Lua state"),
                          ("fail_map", "memory|room|limit")):
        for number in range(1, MOST_REFUSALS + 1):
            report.write_text("", encoding="utf-8")
            run = run_in(work, command, f"{option}={number},backtrace=0,report=report")
            recovered = (run.returncode == 0 and
                         without_statistics(run.stdout) == without_statistics(output))
            if not recovered and not (run.returncode == 1 and re.search(cause, run.stderr)):
                return (f"with {option}={number} it exited with {run.returncode}\n"
                        f"{run.stdout}{run.stderr}")
            if "injected:" not in report.read_text(encoding="utf-8"):
                break
    return None


def example_fault(name):
    command = [LIBRARIES.parent / "examples" / name, "input"]
    with tempfile.TemporaryDirectory() as work:
        Path(work, "input").write_text(EXAMPLE_INPUTS.get(name, ""), encoding="utf-8")
        return failure_fault(work, command, run_in(work, command).stdout)


def program_fault(code, output):
    with tempfile.TemporaryDirectory() as work:
        Path(work, "sample.c").write_text(code, encoding="utf-8")
        build = shlex.split(f"{os.environ['CC']} {os.environ['SANITIZER_FLAGS']}") + [
            "-O1", "-Wall", "-Wextra", "-Werror", "-pthread", f"-I{SOURCE}/abi", "sample.c",
            f"-L{LIBRARIES}", f"-Wl,-rpath,{LIBRARIES}", "-lneap", "-o", "sample"]
        for command in build, ["./sample"]:
            run = run_in(work, command)
            if run.returncode != 0:
                return f"{command[0]} exited with {run.returncode}\n{run.stderr}"
        if output is not None and run.stdout != output:
            return f"it printed:\n{run.stdout}"
        return failure_fault(work, ["./sample"], run.stdout) if "neap_heap_create" in code else None


def samples(page):
    """Yields the line and the fault, if any, of each C block."""
    text = page.read_text(encoding="utf-8")
    blocks = list(BLOCK.finditer(text))
    for block, following in zip(blocks, blocks[1:] + [None]):
        line = text.count("\n", 0, block.start()) + 1
        words = block[1].split()
        if not words or words[0].lower() != "c":
            continue
        if len(words) == 1:
            has_output = following is not None and following[1].strip() == "output"
            yield line, program_fault(block[2], following[2] if has_output else None)
        elif len(words) == 3 and words[1] == "from":
            yield line, excerpt_fault(block[2], words[2])
        else:
            yield line, "a block opens with ```c or with ```c from PATH"


def main():
    results = [(f"{page.relative_to(SOURCE)}:{line}", fault)
               for page in [SOURCE / "README.md", *sorted(SOURCE.glob("docs/*.md"))]
               for line, fault in samples(page)]
    if not results:
        sys.exit("the manual has no C samples")
    results += [(f"examples/{path.name}", example_fault(path.stem))
                for path in sorted(SOURCE.glob("examples/*.c"))]
    for number, (name, fault) in enumerate(results, 1):
        print(f"{'not ok' if fault else 'ok'} {number} - {name}")
        for remark in (fault or "").splitlines():
            print(f"# {remark}")
    print(f"1..{len(results)}")


main()
