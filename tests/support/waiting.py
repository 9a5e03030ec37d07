"""Waiting for another process."""

import time


def wait_until(condition, patience=300):
    deadline = time.monotonic() + patience
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.01)
    return result
