"""Runs khub as a user does, in the foreground of a terminal."""

import os
import pty
import select
import subprocess
import termios
import time

from support.cli import KHUB

PATIENCE = 120


class Terminal:
    """`shown` is all that khub wrote. Leaving checks that the terminal is as it was."""

    def __init__(self, khub, *arguments, env=None):
        self._screen, self._device = pty.openpty()
        self._settings = termios.tcgetattr(self._device)
        self.shown = b""
        variables = {**khub.env, "TERM": "xterm", **(env or {})}
        # `env` sets the variables, so that a preloaded library goes into khub alone.
        assignments = [f"{name}={value}" for name, value in variables.items() if value is not None]
        start = ["setsid", "--ctty", "env", "--ignore-environment", "--default-signal=INT"]
        self.process = subprocess.Popen(
            [*start, *assignments, KHUB, *map(str, arguments)],
            cwd=khub.cwd,
            stdin=self._device,
            stdout=self._device,
            stderr=self._device,
        )

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        self.process.kill()
        self.process.wait()
        settings = termios.tcgetattr(self._screen)
        os.close(self._screen)
        os.close(self._device)
        if not failure:
            assert settings == self._settings
            assert self.shown.rfind(b"\x1b[?25l") <= self.shown.rfind(b"\x1b[?25h"), "no cursor"

    def _read_until(self, condition):
        deadline = time.monotonic() + PATIENCE
        while not condition():
            assert time.monotonic() < deadline, self.shown
            self._read(0.01)

    def _read(self, patience):
        ready = select.select([self._screen], [], [], patience)[0]
        self.shown += os.read(self._screen, 65536) if ready else b""
        return ready

    def wait_for(self, text):
        self._read_until(lambda: text in self.shown or self.process.poll() is not None)
        assert self.process.poll() is None, self.shown

    def wait(self):
        """Returns the exit status."""
        self._read_until(lambda: self.process.poll() is not None)
        while self._read(0):
            pass
        return self.process.returncode

    def interrupt(self):
        """Types Ctrl-C, and returns the exit status."""
        start = time.monotonic()
        os.write(self._screen, b"\x03")
        status = self.wait()
        print(f"ended {time.monotonic() - start:.3f} s after Ctrl-C")
        return status
