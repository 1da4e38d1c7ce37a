"""The one memory of a run: answers to questions about the project, each with what it read. See `answers.py`."""

from fxlint.store.answers import Answer, Store, answer, cyclic_answer, fact, observation

__all__ = ["Answer", "Store", "answer", "cyclic_answer", "fact", "observation"]
