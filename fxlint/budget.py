"""The one measure of effort. It counts work and not time, so a result is the same on every machine."""

STATEMENT = 10
"""The work of running one statement. Working out one conjunction of conditions is 1."""
MAX_WORK = 200_000 * STATEMENT
"""For one trace with the summaries that it uses, for the questions to it, and for planning one fix."""
MAX_SOURCE_OF_ALL_MODELS = 200_000
"""Characters. In a larger project, a fix that bears on every model is unsafe."""
MAX_WORK_OF_USERS = 10 * MAX_WORK
"""For all the models that one fix has to suit."""
MAX_CALL_DEPTH = 400
MAX_NESTED_COLLECTIONS = 8
MAX_SEARCHED_BYTES = 8 * 2**20
"""The source that one search for the subclasses or users of a class may parse."""
MAX_CENSUS_BYTES = 2 * 2**20
"""The source that is parsed for one question about the whole project. Past it, a fix is unsafe."""
MAX_ENTRY_BYTES = 2 * 2**20
"""The source through which a model's way to a tracer is followed, beyond the files that name the tracer."""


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


def check_search(size: int, limit: int | None = None) -> None:
    if size > (limit := limit or MAX_SEARCHED_BYTES):
        raise Exhausted(f"the limit of {limit // 2**20} MiB of source that uses one name")
