"""The detector node: its inputs, worker thread, publishers and diagnostics."""
