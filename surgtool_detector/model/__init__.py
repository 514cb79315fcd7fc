"""The network, written once in torch, and its weights file.

`info` needs no torch, so that a CPU engine with a warm cache starts without importing it.
"""
