"""Reads a reply and says whether it goes against the character."""
