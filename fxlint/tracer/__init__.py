"""The abstract interpreter that evaluates constructors and traces `forward`."""
