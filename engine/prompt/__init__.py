"""A scene, as the messages that a model is given."""
