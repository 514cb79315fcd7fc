"""One module per verb, holding a function of the same name.

Each imports what it needs inside that function, so that `--help` is instant.
"""
