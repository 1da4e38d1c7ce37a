"""Spares running a function, or tracing a child, again for each model that reaches it.

A summary is made by a machine of its own, which sees nothing of its caller but outlines: the kinds of the arguments,
and of whatever it then asks about. So it is the same whichever caller came first.

| File | Job |
|---|---|
| `calls`, `parts`, `holders` | When a function, a child under fx, or a child with lookups is summarised |
| `outlines` | The caller's side: describes its values, and answers questions |
| `caller`, `heirs` | The summary's side: builds stand-ins from outlines, and asks |
| `store` | Finds a summary by its questions and answers, and counts its work |
| `summary`, `applying` | What is kept, and how it becomes values of a caller |
| `assumptions` | Whether a finished trace was right to use summaries |
"""
