"""Types at neap-lua's prompt through a terminal, and reports in TAP."""
import ctypes.util
import os
import pty
import select
import signal
import sys
import termios
import time

PATIENCE = 60
HAS_EDITOR = ctypes.util.find_library("edit") == "libedit.so.2"
UP, LEFT, CTRL_C = "\x1b[A", "\x1b[D", "\x03"

# A test is what to type, and what must then appear, in turn.
INTERRUPTS = {
    "Ctrl-C stops a loop, and the prompt goes on": [
        ("n = 0 while true do n = n + 1 if n == 1e6 then print(n + 1) end end\n", "1000001"),
        (CTRL_C, "interrupted!"), ("", "> "), ("6 * 7\n", "42")],
    "pcall catches Ctrl-C": [
        ("print(pcall(function() print(6 * 7) while true do end end))\n", "42"),
        (CTRL_C, "false\t")],
}
EDITS = {
    "a line is edited": [(f"1 * 7{LEFT * 4}1\n", "77")],
    "a line is recalled": [("6 * 7\n", "42"), ("", "> "), (f"{UP}00\n", "4200")],
    "a line may hold UTF-8": [("#'\u00e9\u00e9' * 111\n", "444")],
}


def fault(steps):
    process, terminal = pty.fork()
    if process == 0:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        os.execve(f"{os.environ['abs_builddir']}/neap-lua", ["neap-lua", "-E"],
                  {**os.environ, "TERM": "vt100", "LC_ALL": "C.UTF-8", "EDITRC": os.devnull})
    shown = b""
    try:
        for typed, wanted in [("", "> "), *steps]:
            deadline = time.monotonic() + PATIENCE
            # The editor shows its prompt before it takes the terminal out of line mode.
            while (HAS_EDITOR and typed.endswith("\n") and time.monotonic() < deadline and
                   termios.tcgetattr(terminal)[3] & termios.ICANON):
                time.sleep(0.01)
            os.write(terminal, typed.encode())
            while wanted.encode() not in shown:
                if not select.select([terminal], [], [], PATIENCE)[0]:
                    return f"{wanted!r} did not appear in {shown!r}"
                shown += os.read(terminal, 4096)
            shown = shown.partition(wanted.encode())[2]
        return None
    except OSError:
        return f"it ended after {shown!r}"
    finally:
        os.kill(process, signal.SIGKILL)
        os.waitpid(process, 0)
        os.close(terminal)


def main():
    tests = {**INTERRUPTS, **EDITS}
    for number, (name, steps) in enumerate(tests.items(), 1):
        if name in EDITS and not HAS_EDITOR:
            print(f"ok {number} - {name} # SKIP libedit is not installed")
        elif found := fault(steps):
            print(f"not ok {number} - {name}\n# {found}")
        else:
            print(f"ok {number} - {name}")
        sys.stdout.flush()
    print(f"1..{len(tests)}")


main()
