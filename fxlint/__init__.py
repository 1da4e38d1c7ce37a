"""A linter and codemod for PyTorch code that defeats torch.fx tracing and TorchRec pipelining."""
