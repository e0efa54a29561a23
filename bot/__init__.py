"""The application: platforms, commands, sessions and reports."""
