"""Outlines of TorchRec's public modules, for when it is not installed. They are read, never imported.

An outline keeps what the pipeline's verdict depends on: the parameters of constructors, the names of
children, which of them hold weights, and the route from the arguments to the lookup.
"""
