"""The `zoo` program. It imports nothing until Ctrl-C is handled."""

import signal
import sys


def main() -> None:
    interrupted = False

    def interrupt(*_: object) -> None:
        nonlocal interrupted
        interrupted = True
        raise KeyboardInterrupt

    signal.signal(signal.SIGINT, interrupt)
    try:
        from zoo import cli

        cli.main()
    except (Exception, KeyboardInterrupt):
        if not interrupted:  # An import that is interrupted can fail in any way.
            raise
        sys.exit(130)


if __name__ == "__main__":
    main()
