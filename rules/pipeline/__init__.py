"""FX1xx: what keeps TorchRec's train pipeline from pipelining a lookup, or changes its results."""
