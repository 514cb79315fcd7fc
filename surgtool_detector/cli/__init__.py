"""The `surgtool` command line: arguments and printing, no logic."""
