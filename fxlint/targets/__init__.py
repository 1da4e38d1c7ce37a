"""What is traced for a file, and how the project's pipelined models use a class."""
