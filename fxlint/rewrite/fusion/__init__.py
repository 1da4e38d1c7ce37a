"""Finds chains of chunk, reshape and concat, and rewrites them as fewer operations."""
