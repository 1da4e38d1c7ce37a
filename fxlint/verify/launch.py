"""Reads what `torchrun` tells the processes that it starts."""

import os

from fxlint.errors import UsageError
from fxlint.verify.protocol import Launch

VARIABLES = ("RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT")


def current_launch() -> Launch | None:
    """Raises UsageError. A cluster may set the other variables for every process, so they are no sign."""
    if "TORCHELASTIC_RUN_ID" not in os.environ:
        return None
    try:
        rank, size, local_rank, local_size, host, port = (os.environ[name] for name in VARIABLES)
        has_store = os.environ.get("TORCHELASTIC_USE_AGENT_STORE") == "True"
        return Launch(int(rank), int(size), int(local_rank), int(local_size), host, int(port), has_store)
    except (KeyError, ValueError) as error:
        raise UsageError(f"torchrun's variables are incomplete: {error}.") from None
