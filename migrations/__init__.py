"""Alembic revisions, applied at start. docs/architecture.md says how to add one."""
