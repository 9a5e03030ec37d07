"""Follows what importing a package would do, by reading its source. None of it is run.

khub compiles these modules in, and gives them to an isolated Python: see core/check/import_trace.
"""
