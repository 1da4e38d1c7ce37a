"""Applies fixes pass after pass, and writes the result safely."""
