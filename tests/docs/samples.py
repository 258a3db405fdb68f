"""Checks every ```c block of README.md and docs/*.md, and reports in TAP.

A block is a whole program: it must compile with no warning and exit with 0. A ```output block that
comes next is what it must print. A block opened as ```c from PATH is instead an excerpt, whose
lines must stand in that file in the same order, indentation aside; a line of /* ... */ skips ahead.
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


def program_fault(code, output):
    with tempfile.TemporaryDirectory() as work:
        Path(work, "sample.c").write_text(code, encoding="utf-8")
        build = shlex.split(f"{os.environ['CC']} {os.environ['SANITIZER_FLAGS']}") + [
            "-O1", "-Wall", "-Wextra", "-Werror", "-pthread", f"-I{SOURCE}/abi", "sample.c",
            f"-L{LIBRARIES}", f"-Wl,-rpath,{LIBRARIES}", "-lneap", "-o", "sample"]
        for command in build, ["./sample"]:
            run = subprocess.run(command, cwd=work, stdin=subprocess.DEVNULL, capture_output=True,
                                 text=True, timeout=120, check=False)
            if run.returncode != 0:
                return f"{command[0]} exited with {run.returncode}\n{run.stderr}"
    if output is not None and run.stdout != output:
        return f"it printed:\n{run.stdout}"
    return None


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
    count = 0
    for page in [SOURCE / "README.md", *sorted(SOURCE.glob("docs/*.md"))]:
        for line, fault in samples(page):
            count += 1
            print(f"{'not ok' if fault else 'ok'} {count} - {page.relative_to(SOURCE)}:{line}")
            for remark in (fault or "").splitlines():
                print(f"# {remark}")
    if count == 0:
        sys.exit("the manual has no C samples")
    print(f"1..{count}")


main()
