"""What TorchRec's train pipeline makes of a trace."""
