"""One function for each thing that a person can do.

An action takes an `Actor` and typed input, asks `rights` whether they may, and returns a typed result. One that takes a
`Store` is part of its caller's transaction, and has changed nothing if it raises.
"""
