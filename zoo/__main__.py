"""The `zoo` program. It imports nothing until Ctrl-C is handled."""

import atexit
import os
import signal
import sys


def _leave(succeeded: list[bool]) -> None:
    """After every other exit handler. Taking the libraries apart, object by object, is a tenth of a short command."""
    if succeeded:
        for stream in filter(None, (sys.stdout, sys.stderr)):
            stream.flush()
        os._exit(0)


def main() -> None:
    atexit.register(_leave, succeeded := list[bool]())
    interrupted = False

    def interrupt(*_: object) -> None:
        nonlocal interrupted
        interrupted = True
        raise KeyboardInterrupt

    signal.signal(signal.SIGINT, interrupt)
    try:
        from zoo import cli

        cli.main()
    except SystemExit as stop:
        if not stop.code:
            succeeded.append(True)
        raise
    except (Exception, KeyboardInterrupt):
        if not interrupted:  # An import that is interrupted can fail in any way.
            raise
        sys.exit(130)


if __name__ == "__main__":
    main()
