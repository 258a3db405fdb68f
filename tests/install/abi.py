"""Checks libneap's binary interface against its headers and against abi/neap.abi.

    abi.py exports INCLUDE_DIR LIBRARY...   each library defines the headers' functions, inline
                                            ones too, and shows no other name
    abi.py check INCLUDE_DIR RECORD         the interface is the recorded one
    abi.py record INCLUDE_DIR RECORD NEWS   records the interface

The record has one line for each fact that a compiled client depends on. Once NEWS lists a release,
a fact may be changed or removed only together with NEAP_ABI_VERSION, which makes the library
refuse older programs. An inline body is recorded by its hash, so that a change is noticed; whether
old copies of it still work is for its author to judge.
"""

import difflib
import hashlib
import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

CC = shlex.split(os.environ.get("CC", "cc"))
NM = shlex.split(os.environ.get("NM", "nm"))
ATTRIBUTE = re.compile(r"__attribute__ \( \( (?:[^()]|\([^()]*\))* \) \) ")
HEADING = "# What compiled clients depend on. Written by `make abi-record`.\n"


def output(command: list[str], source: str = "") -> str:
    return subprocess.run(command, input=source, stdout=subprocess.PIPE, text=True,
                          check=True).stdout


def header_tokens(include_dir: str) -> Iterator[str]:
    """The tokens of Neap's own headers. Macros are left unexpanded, so any compiler agrees."""
    for header in sorted(Path(include_dir, "neap").glob("*.h")):
        text = re.sub(r"/\*.*?\*/|//[^\n]*", " ", header.read_text(), flags=re.S)
        text = re.sub(r'^extern "C\+\+" \{.*?^\}\n\}', "", text, flags=re.M | re.S)
        text = re.sub(r"^\s*#(?:.*\\\n)*.*|NEAP_(?:BEGIN|END)_DECLS", "", text, flags=re.M)
        yield from re.findall(r'"[^"]*"|\w+|\S', text)


def declarations(include_dir: str) -> Iterator[str]:
    """Each top-level declaration, as tokens with a space between them."""
    tokens: list[str] = []
    depth = 0
    for token in header_tokens(include_dir):
        tokens.append(token)
        depth += (token == "{") - (token == "}")
        if depth == 0 and (token == ";" or (token == "}" and "NEAP_INLINE" in tokens)):
            yield ATTRIBUTE.sub("", " ".join(tokens))
            tokens = []


def functions(include_dir: str) -> dict[str, tuple[str, str]]:
    """Maps each public function to its prototype and, if it is inline, its body."""
    found = {}
    for declaration in declarations(include_dir):
        if match := re.match(r".*?NEAP_(?:API|INLINE) ([^(]*?(\w+) \([^{;]*) (?:;|(\{.*))",
                             declaration):
            found[match[2]] = (match[1], match[3] or "")
    return found


def measurements(declaration: str) -> Iterator[tuple[str, str]]:
    """The label and C expression of each size, offset and constant that a declaration fixes."""
    if match := re.match(r"(?:typedef )?struct (\w+) \{(.*)\}", declaration):
        name = match[1]
        yield f"size {name}", f"sizeof(struct {name})"
        yield f"align {name}", f"_Alignof(struct {name})"
        for member in re.sub(r"union \{|\} ;", "", match[2]).split(";")[:-1]:
            field = (re.search(r"\( \* (\w+) \)", member)
                     or re.search(r"(\w+) (?:\[.*\] )?$", member))[1]
            yield f"offset {name}.{field} ({compact(member)})", f"offsetof(struct {name}, {field})"
    elif match := re.match(r"(?:typedef )?enum (?:\w+ )?\{(.*)\}", declaration):
        for constant in re.findall(r"(?:^|,) (\w+)", match[1]):
            if not constant.endswith("_COUNT"):
                yield f"constant {constant}", constant


def compact(tokens: str) -> str:
    return re.sub(r"(?<=[(*\[]) | (?=[,)\[\]])|(?<=[\w)]) (?=\((?! \*))", "", tokens.strip())


def interface(include_dir: str) -> list[str]:
    found = list(declarations(include_dir))
    measured = [("version", "NEAP_ABI_VERSION")] + [m for d in found for m in measurements(d)]
    prints = "".join(f'printf("{label} = %lld\\n", (long long)({value}));\n'
                     for label, value in measured)
    with tempfile.TemporaryDirectory() as folder:
        program = f"{folder}/measure"
        output([*CC, "-I", include_dir, "-x", "c", "-", "-o", program],
               f"#include <neap/neap.h>\n#include <stdio.h>\nint main(void) {{\n{prints}}}\n")
        facts = output([program]).splitlines()
    facts += [compact(d[:-1]) for d in found if d.startswith("typedef") and "{" not in d]
    for name, (prototype, body) in sorted(functions(include_dir).items()):
        facts.append(f"function {compact(prototype)}")
        if body:
            facts.append(f"inline {name} = {hashlib.sha256(body.encode()).hexdigest()[:12]}")
    return [HEADING] + [fact + "\n" for fact in facts]


def defined_symbols(library: str) -> set[str]:
    """Global names with their versions. A version node is itself an absolute symbol."""
    scope = "--extern-only" if library.endswith(".a") else "--dynamic"
    rows = (line.split() for line in output([*NM, scope, "--defined-only", library]).splitlines())
    return {row[2] for row in rows if len(row) == 3 and row[1] != "A"}


def check_exports(include_dir: str, *libraries: str) -> list[str]:
    declared = set(functions(include_dir))
    faults = []
    for library in libraries:
        symbols = defined_symbols(library)
        names = {symbol.partition("@")[0] for symbol in symbols}
        faults += [f"{library} lacks {name}" for name in sorted(declared - names)]
        faults += [f"{library} shows {name}, which no header declares"
                   for name in sorted(names - declared)]
        if not library.endswith(".a"):
            faults += [f"{library}: {symbol} has no version"
                       for symbol in sorted(symbols) if "@NEAP_" not in symbol]
    return faults


def recorded(record: str) -> list[str]:
    return Path(record).read_text().splitlines(keepends=True)


def check_record(include_dir: str, record: str) -> list[str]:
    changes = "".join(difflib.unified_diff(recorded(record), interface(include_dir), record,
                                           "the headers", n=0))
    advice = "The binary interface has changed. If that is meant, run `make abi-record`."
    return [changes, advice] if changes else []


def write_record(include_dir: str, record: str, news: str) -> list[str]:
    old, new = recorded(record), interface(include_dir)
    broken = [fact.strip() for fact in old if fact not in new and not fact.startswith("inline")]
    released = re.search(r"^Neap \d(?!.*(?:not yet |un)released)", Path(news).read_text(), re.M)
    if released and broken and not broken[0].startswith("version"):
        return ["Released programs rely on these, so raise NEAP_ABI_VERSION:", *broken]
    Path(record).write_text("".join(new))
    return []


if __name__ == "__main__":
    commands = {"exports": check_exports, "check": check_record, "record": write_record}
    if len(sys.argv) < 4 or sys.argv[1] not in commands:
        sys.exit(__doc__)
    sys.exit("\n".join(commands[sys.argv[1]](*sys.argv[2:])) or None)
