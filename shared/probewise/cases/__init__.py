"""The case state machine: state and input give events. No I/O; the clock is an argument."""
