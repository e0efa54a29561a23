"""Finds what was said or written, for the message at hand."""
