"""Repairs for models that torch.distributed.pipelining cuts into stages."""
