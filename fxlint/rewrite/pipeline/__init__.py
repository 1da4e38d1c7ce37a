"""The fixes that make a lookup pipelined."""
