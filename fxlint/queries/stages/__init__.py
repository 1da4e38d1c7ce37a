"""What becomes of a model that torch.distributed.pipelining cuts into stages."""
