"""What the source says without being run: names, classes, annotations and the flow of variables."""
