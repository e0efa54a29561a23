"""Reads meaning: the reader, the NLI judge and the embedder."""
