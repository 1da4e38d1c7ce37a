"""FX4xx: operations that can be fused."""
