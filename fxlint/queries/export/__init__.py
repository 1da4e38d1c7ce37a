"""Questions to a trace under torch.export, which hold for its stages too."""
