"""The NLI model's view of a reply, which C and the papers' +NLI are defined by."""

EARLIER_TURNS = 16  # of the character's own, which a reply is read against
