"""The persona model, its file formats and the bundled characters."""
