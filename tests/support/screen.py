"""What a program shows on a terminal of a fixed width."""

import fcntl
import os
import pty
import struct
import termios

COLUMNS = 80


def on_terminal(start):
    """Calls `start(stdout=..., stderr=...)` for a process. Returns its status, and all that a
    terminal of `COLUMNS` columns received."""
    reader, writer = pty.openpty()
    fcntl.ioctl(writer, termios.TIOCSWINSZ, struct.pack("4H", 24, COLUMNS, 0, 0))
    process = start(stdout=writer, stderr=writer)
    os.close(writer)
    shown = b""
    try:
        while chunk := os.read(reader, 4096):
            shown += chunk
    except OSError:  # Linux's way to say that the other side is closed.
        pass
    os.close(reader)
    return process.wait(), shown.decode().replace("\r\n", "\n")
