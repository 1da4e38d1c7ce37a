"""FX5xx: torch.distributed.pipelining cannot cut the model, or its stages crash or compute something else."""
