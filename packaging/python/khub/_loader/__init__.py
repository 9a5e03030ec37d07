"""Loads installed kernels. khub copies this package into each link, so it must stand alone."""
