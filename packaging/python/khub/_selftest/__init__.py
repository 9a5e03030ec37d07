"""The child process of `khub test`."""
