"""Searches of the whole project: who calls a function, compiles a model, fills a registry or supplies a child."""
