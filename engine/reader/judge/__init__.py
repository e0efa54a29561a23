"""Reads a reply and says whether it goes against the character."""

EARLIER_TURNS = 16  # of the character's own, which a reply is read against
