"""FX501 to FX507 and FX6xx: torch.export cannot capture the model, or its program computes something else."""
