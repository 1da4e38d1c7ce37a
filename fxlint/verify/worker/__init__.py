"""The code that runs in the user's interpreter. It needs torch and the standard library, and nothing else."""
