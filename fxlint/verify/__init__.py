"""Runs models in worker processes. Only those workers import torch."""
