"""The measure of effort, and every number that changes precision, each with what happens past it.

Effort is counted in work and not in time, so a result is the same on every machine. Limits on the files that can be
read at all are in `source/limits.py`.
"""

# Effort

STATEMENT = 10
"""The work of running one statement. Working out one conjunction of conditions is 1."""
MAX_WORK = 200_000 * STATEMENT
"""For one trace with its summaries, for the questions to it, and for one fix. Past it, FX003, or no fix."""
MAX_WORK_OF_USERS = 10 * MAX_WORK
"""For all the models that one fix has to suit. Past it, there is no fix."""
MAX_CALL_DEPTH = 400
"""Calls inside one another. Past it, FX003."""
MAX_SEARCHED_UNITS = 5000
"""The functions and classes that pass the test of one search of the index. Past it, FX003, or an unsafe fix."""
MAX_UNITS_READ = 3000
"""Those of the files that one question about an attribute or a call reads. Past it, a fix is unsafe."""
MAX_UNITS_OF_HEIRS = 10_000
"""Those of the files that derive from one class, which are all kept open. Past it, FX003, or no fix."""

# Conditions

MAX_GUESSES = 16
"""In one search for a configuration that meets a condition. Past it, the condition counts as possible."""
WEIGHT_OF_KINDS = 16
"""What one construct may add to the weight of a condition. Past it, one variable stands for the condition."""
WEIGHT_OF_ROUTES = 48
"""The same where routes from the batch are followed, since a verdict on a lookup turns on finer conditions."""
MAX_INHERITED_WEIGHT = 40
"""The weight of the path on which a function is entered. Past it, one variable stands for that path."""
MAX_WEIGHT_OF_UNION = 200
"""What pooling options may add to the weight of the path. Past it, one variable stands for their union."""
MAX_WEIGHT_OF_DATA = 4
"""The weight of a condition inside data that a summary stores. Past it, one variable stands for the condition."""

# Values

MAX_OPTIONS = 3
"""The options of a value. Past it, Proxies of one kind are pooled, and so are tensors and plain settings."""
MAX_SETTINGS = 8
"""The options of a value. Past it, constants, collections and torch's layers are pooled too."""
MAX_ROUTES = 24
"""The ways from the batch that are kept apart in one value. Past it, they are pooled like other Proxies."""
MAX_NESTED_COLLECTIONS = 8
"""Collections inside one another. Past it, a value is Unknown, with FX003 if it holds more than data."""
MAX_UNROLLED = 200
"""The entries that are copied or looped over one by one. Past it, one entry stands for all."""
MAX_UNROLLED_SETTINGS = 4
"""The numbers and settings that a loop takes one by one. Past it, it runs once, on any of them."""
MAX_RANGE = 8
"""The length of a `range` whose numbers are known. Past it, a loop over it runs once, on an unknown number."""
MAX_COPIES = 16
"""The entries of `sequence * count`. Past it, the length is not known."""
MAX_UNKNOWN_KEYS = 8
"""The modules or Proxies that a collection keeps apart under unknown keys. Past it, one entry stands for all."""
MAX_FOLDED_NUMBER = 10**12
"""The size of an operand in arithmetic on constants. Past it, the result is a number that is not known."""
MAX_FOLDED_TEXT = 1000
"""The length of a constant string that is added to another. Past it, the result is a string that is not known."""
MAX_PARSED_DIGITS = 20
"""The length of a string that `int` converts. Past it, the result is a number that is not known."""
MAX_HINT_DEPTH = 8
"""Aliases and brackets inside an annotation. Past it, the annotation says nothing."""

# Calls and modules

MAX_RECURSION = 2
"""How often a function is entered inside itself. The last time its numbers are unknown, so all its code is read."""
MAX_UNPOOLED_CALLEES = 4
"""The options of a callee. Past it, the calls that they make of one another are pooled by their arguments' kinds."""
MAX_UNPOOLED_FLAGS = 64
"""The optional parameters of a child's constructors and `forward`. Past it, its calls in one trace are pooled too."""
MAX_INNER_CALLS = 8
"""The different calls that the options of a callee make of any one of them. Past it, the result is Unknown."""
MAX_NESTED_INSTANCES = 3
"""Modules of one class inside one another. Past it, the class of the innermost is not known."""
MAX_MODULES_WALKED = 40
"""The modules that `modules()` gives one by one. Past it, an unknown module stands for the rest."""
MAX_KEY_ENTRIES = 48
"""The entries of a collection in the key of a summary. Past it, the call is entered."""

# Questions to a trace

MAX_STORED_DEPTH = 4
"""Collections inside an argument of a node. Past it, nothing is reported as an argument that fx cannot store."""
MAX_RECIPE_DEPTH = 30
"""The steps by which two routes from the batch are compared. Past it, only the very same value is equal."""
MAX_WAYS = 8
"""The calls that are compared to tell which settings a finding needs. Past it, the others are not looked at."""
MAX_HIDDEN_CHANGE_DEPTH = 3
"""The calls inside a leaf that are followed to find a change in place. Past it, none is reported."""

# Fixes

MAX_FOLLOWED = 4000
"""The places to which the escape analysis follows one subject. Past it, the subject escapes."""
MAX_WAY_STEPS = 5
"""The collections and functions that may lie around a subject. Past it, the subject escapes."""
MAX_CALLEE_DEPTH = 24
"""The assignments and calls that are followed to find what a callee or a model is. Past it, it may be anything."""
MAX_FEEDERS = 60
"""The nodes that are searched for the fix that caused a new finding. Past it, none is withdrawn for that finding."""
MAX_HELPER_PARAMETERS = 6
MAX_HELPER_STATEMENTS = 12
"""Past either, a helper is too hard to read, and there is no such fix."""
MAX_SCRIPT_TYPE_DEPTH = 8
"""The steps that are followed to find a value's type in TorchScript. Past it, the type is not known."""
MAX_SHAPE_ALIASES = 4
"""The variables that are followed to show that an expression is a shape. Past it, it is not taken for one."""
MAX_ARITHMETIC_DEPTH = 8
"""The operators that are followed to show that a value is a tensor. Past it, it is not taken for one."""
MAX_RETURN_DEPTH = 4
"""The calls that are followed to find the collections that a function returns. Past it, none is assumed."""
MAX_EXTRA_STATEMENTS = 4
"""The neighbours that may move into a helper with a statement. Past it, there is no such fix."""
MAX_NAMED_PIECES = 8
"""The pieces of a value that a fix writes out one by one. Past it, there is no such fix."""
MAX_LISTED_CHILDREN = 10
"""The children that a fix lists by name. Past it, it does not list them."""


class Exhausted(Exception):
    """A limit was reached. The message names it, as a noun phrase."""

    def __init__(self, limit: str, budget: "Budget | None" = None) -> None:
        super().__init__(limit)
        self.budget = budget


class Budget:
    __slots__ = ("limit", "spent")

    def __init__(self) -> None:
        self.limit = MAX_WORK
        self.spent = 0

    def spend(self, work: int) -> None:
        self.spent += work
        if self.spent > self.limit:
            raise Exhausted("the limit of work", self)
