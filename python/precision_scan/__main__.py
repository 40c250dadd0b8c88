"""`precision-scan` and `python -m precision_scan`."""

import os
import signal
import subprocess
import sys

from .door.command import InputError, command_line


def main() -> int:
    try:
        words = [*command_line(), *sys.argv[1:]]
    except InputError as error:
        print("error: " + str(error).replace("\n", "\n       "), file=sys.stderr)
        return 2
    if os.name != "nt":
        os.execv(words[0], words)
    # Windows cannot replace a process. Ctrl-C reaches the command too, which ends as it sees fit.
    signal.signal(signal.SIGINT, lambda *_: None)
    return subprocess.call(words)


if __name__ == "__main__":
    sys.exit(main())
