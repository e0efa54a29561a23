"""Health, logs, and the lanes that work runs in."""
