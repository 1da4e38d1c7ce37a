"""What Python's objects and torch's layers do under torch.fx, as `tests/operations/objects.py` found it."""

from pathlib import Path

_LINES = Path(__file__).with_name("facts_of_objects.txt").read_text(encoding="ascii").splitlines()
_FACTS = {word: frozenset(names) for word, *names in map(str.split, _LINES)}

A_PROXY_IS, A_TENSOR_IS = _FACTS["a-proxy-is"], _FACTS["a-tensor-is"]
"""The abstract classes for which `isinstance` holds."""
FOREIGN_MAPPINGS, FOREIGN_SEQUENCES = _FACTS["foreign-mappings"], _FACTS["foreign-sequences"]
"""They act as a dict or a list does, and a graph cannot hold them."""
FOREIGN_BASES = (
    FOREIGN_MAPPINGS
    | FOREIGN_SEQUENCES
    | {
        f"{home}.{kind}{name}"
        for home in ("collections.abc", "typing")
        for kind in ("", "Mutable")
        for name in ("Mapping", "Sequence")
    }
)
MAKING_TUPLES = _FACTS["making-tuples"]
"""They take a Proxy for a sequence, and loop over it."""
GIVEN_THE_INPUT = _FACTS["given-the-input"]
"""The methods that a layer's `forward` calls with its input, and that a subclass may override."""
GIVING_PLAIN_VALUES = _FACTS["giving-plain-values"]
"""Functions of torch and members of a tensor, but for the questions that start with `is_`."""
