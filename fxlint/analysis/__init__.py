"""Import paths that rule packs were written against."""
