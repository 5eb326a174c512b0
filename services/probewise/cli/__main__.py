"""Runs the command as a process of its own."""

import atexit
import gc


def run() -> None:
    # Imports make many objects that never die. Looking through them for garbage, on the way in and
    # again at the exit, would take a third of a short command's time.
    gc.set_threshold(10_000)
    atexit.register(gc.freeze)
    from probewise.cli.main import main

    main()


if __name__ == "__main__":
    run()
