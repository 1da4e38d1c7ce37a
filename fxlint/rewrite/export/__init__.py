"""Repairs for what torch.export cannot capture, or drops."""
