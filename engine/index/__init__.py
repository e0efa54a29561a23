"""Searches by words and by meaning, with FAISS.

FAISS and torch each bring their own OpenMP, and on macOS two copies crash. So FAISS has a process to itself, on every
system. All that it holds is in memory, and can be made again from what its callers keep.
"""
