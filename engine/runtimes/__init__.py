"""What runs a chat model, and keeps its caches."""
