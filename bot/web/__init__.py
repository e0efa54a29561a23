"""The owner's dashboard. Its pages only parse, call an action, and render its result."""
