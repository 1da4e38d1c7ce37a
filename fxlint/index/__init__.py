"""What each file imports, defines and uses, as plain data that is made from its syntax tree.

A *dotted name* is a chain of attributes as it is written, with `()` for a call and `[]` for a subscript on the way. One
that starts at a literal or an operator starts with a dot. A *unit* is a top-level function, a method, the rest of a
class, or the rest of the module. The *index* of a file lists its units, each with the dotted names that it *uses*.

    class Net(nn.Module):                       # unit "Net" derives ("Net", "nn.Module")
        def __init__(self, body: "Body"):       # unit "Net.__init__" has the annotation "Body",
            super().__init__()                  # calls "super" and "super().__init__",
            self.parts["a"] = body              # writes "self.parts[]", and reads "self.parts" and "body"

An index has no rows, comments or messages, so an edit to those leaves it equal. No name in it is resolved, and a local
variable looks like a global: it tells where to look, and `program` tells what is there.

- `uses.py`: the walk, for any node at hand.
- `units.py`: the index of a file.
- `search.py`: the files of a project whose index passes a test.
- `imports.py`: which files import which.
"""
