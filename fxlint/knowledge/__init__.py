"""What is known of torch, TorchRec and einops without reading them. Each fact stands here once."""
