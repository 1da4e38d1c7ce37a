"""Spares running a function, a method or a child again for each call and each model that reaches it.

A summary is a cache. It is used only where entering the call would give the same findings, and
`Summaries(enabled=False)` turns all of them off. Terms:

- A *key* describes a value by its kind, and not by its identity: "a Proxy of a tensor", "the constant 2".
- A *symbolic argument* is a value that is built from a key. It stands for an *actual* value of the caller.
- A *summary* is what a call does with symbolic arguments: its result, its effects, and a trace of its own.
- A *question* is what the summary asks its caller while it is made, such as an attribute of `self`. The answer is a
  key too, so the summary serves every caller with equal keys and equal answers.
- To *apply* a summary is to put the actual values for the symbolic ones. The caller's trace gets a `Link` to the
  summary's, and rules are asked about that one once.

Take `y = self.scale(x)`, where `scale` returns `x * self.factor if self.on else x`. The key of the call is (a module of
any subclass, a Proxy). The summary asks for `on`, hears "a setting", and runs both arms under a fact `f` about it. Its
result is `Either(f: a new node, not f: x)`. Applied to a caller whose `on` is some other setting, `f` becomes that
caller's own fact about it, and `x` its own node.

A child's `forward` is such a method. If nothing has changed the child since it was built, its key is its class and the
keys of its constructor's arguments. The summary then builds it and has nothing to ask, and the caller never runs the
constructor.

| File | Job |
|---|---|
| `machine` | The state that the rest share |
| `keys` | The caller's side: describes values, and answers questions |
| `symbolic` | The summary's side: builds symbolic arguments, and asks |
| `summary`, `applying` | What is kept, and how it becomes values of a caller |
| `retries` | Whether a finished trace has to be made again with fewer summaries |
| `table` | Finds a summary in the store, and charges its work |
| `making` | Runs a call on symbolic arguments, and refuses one whose meaning depends on its caller |
| `general` | Whether the trace of a class on its own can serve as the summary of a call |
| `calls` | Chooses a summary for a call, if one is exact |
| `interpreter` | The interpreter that uses all this, and the only file that other packages import |
"""
