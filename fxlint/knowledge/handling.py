"""What library code does with an object that it is given. Whatever is not here is an escape."""

import re
from enum import Enum, auto
from fnmatch import fnmatchcase
from functools import cache

from fxlint.knowledge import entry_points, libraries, operations


class Handling(Enum):
    LOOKS = auto()
    """It neither keeps nor changes it, and would not notice a further child without state."""
    RETURNS = auto()
    COLLECTS = auto()
    """It gives a collection of the same elements."""
    PICKS = auto()
    """It gives one of the elements, or the object itself."""
    CONTAINS = auto()
    """It gives a container module of it, or of its elements."""
    WRAPS = auto()
    PIPELINES = auto()
    CALLS = auto()
    SAVES = auto()
    ALTERS = auto()
    """It gives a layer another weight, and returns the layer."""
    COMPILES = auto()


_LOGGING = ("debug", "info", "warning", "error")
_PATTERNS = {
    Handling.LOOKS: (
        "builtins.isinstance builtins.issubclass builtins.id builtins.print builtins.repr builtins.str builtins.format "
        "builtins.hash builtins.bool builtins.callable builtins.any builtins.all builtins.*Error logging.* warnings.* "
        "torch.is_tensor torch.jit.isinstance inspect.isclass inspect.isfunction inspect.isabstract abc.* "
        "unittest.TestCase.assert[!CLSD]* unittest.*.loadTestsFrom* *.load_state_dict "
        "torch.fx.wrap torch.fx.GraphModule torch*Tracer.trace torchrec.*.plan torchrec.*.collective_plan "
        "torchrec.*.construct_module_sharding_plan torch.distributed.checkpoint.state_dict.* "
        + " ".join([*sorted(entry_points.TAKING_A_MODEL), *(f"*.{method}" for method in _LOGGING)])
    ),
    Handling.RETURNS: (
        "copy.copy copy.deepcopy typing.cast typing.final dataclasses.dataclass functools.total_ordering "
        "torchrec.*.shard_modules"
    ),
    Handling.COLLECTS: (
        "builtins.list builtins.tuple builtins.set builtins.frozenset builtins.sorted builtins.reversed builtins.iter "
        "collections.deque itertools.chain itertools.islice itertools.cycle itertools.pairwise"
    ),
    Handling.PICKS: "builtins.next builtins.min builtins.max random.choice",
    Handling.CONTAINS: " ".join(sorted(libraries.CONTAINERS)),
    Handling.WRAPS: " ".join(
        [
            *sorted(libraries.SHARDING_WRAPPERS),
            libraries.DATA_PARALLEL,
            "torch.nn.DataParallel torch.nn.SyncBatchNorm.*",
        ]
    ),
    Handling.PIPELINES: "torchrec*.TrainPipeline* torchrec*.EvalPipeline* " + " ".join(sorted(libraries.PIPELINES)),
    Handling.CALLS: "torch.utils.checkpoint.checkpoint torch.func.functional_call",
    Handling.SAVES: "torch.save pickle.dump* cloudpickle.dump* dill.dump* joblib.dump",
    Handling.ALTERS: "torch.nn.utils.weight_norm torch.nn.utils.spectral_norm",
    Handling.COMPILES: (
        "torch.jit.script torch.jit.trace torch.jit.trace_module torch.onnx.export torch.compile torch.export.export*"
    ),
}
INSIDE_A_WRAPPER = ("module", "_dmp_wrapped_module", "_orig_mod", "_model", "_original_model")
LOADING = ("torch.load", "pickle.load", "pickle.loads", "cloudpickle.load", "dill.load", "joblib.load")
IMPORTING = ("import_module", "__import__")
FINDING_BY_NAME = ("eval", "locate", "resolve_name", "get_class", "import_string")
BUILDING_BY_NAME = ("instantiate",)
"""Hydra's. With the names above, these give something that only a string names."""
SEEING_EVERY_MODULE = (
    *(f"register_module_{when}_hook" for when in ("forward", "forward_pre", "full_backward", "module_registration")),
    "get_objects",
)
ONLY_OF_MODULES = frozenset(
    {"eval", "train", "forward", "parameters", "named_parameters", "state_dict", "load_state_dict", "module"}
    | libraries.CHILD_VIEWS
)
"""A loaded file that is asked for one of these held a model, and not its weights."""
SHARING_MEMORY = frozenset({"view", "reshape", "flatten", "detach", "numpy", "to", "cpu", "cuda", "contiguous"})
VIEWING_THEIR_ARGUMENT = (
    "torch.as_tensor",
    "torch.from_numpy",
    "numpy.asarray",
    "torch.nn.Buffer",
    "torch.nn.Parameter",
)
TRANSPARENT_DECORATORS = ("builtins.", "abc.", "functools.", "contextlib.", "typing.", "torch.", "unittest.")
_COMPUTING = re.compile(
    r"(torch(?!\.(optim|multiprocessing|utils\.data))|torchrec|fbgemm_gpu|numpy(?!\.random)|einops|math|builtins|copy"
    r"|bisect|collections|dataclasses|hashlib|itertools|json|os\.path|pathlib|pprint|re|statistics|time|typing)\..*"
)
_OF_DATA = {
    *dir(dict),
    *dir(list),
    *dir(str),
    *dir(float),
    *dir(set),
    "lengths",
    "offsets",
    "weights",
    "astype",
    "to_dict",
}
_CHANGING_DATA = ("random.shuffle", "numpy.copyto", "numpy.put", "bisect.insort", "heapq.heappush", "heapq.heappop")
_IN_PLACE_COLLECTIVES = ("broadcast", "broadcast_object_list", "all_reduce", "reduce", "recv")


@cache
def of_modules(name: str) -> Handling | None:
    """A method goes by the name of its class or of the function that made its object, and an unknown one by `.name`."""
    return next((how for how, names in _PATTERNS.items() if any(fnmatchcase(name, p) for p in names.split())), None)


def only_computes(name: str) -> bool:
    """Whether it keeps no hold on the numbers, tensors and collections that it is given."""
    return is_method_of_data(name[1:]) if name.startswith(".") else _COMPUTING.fullmatch(name) is not None


def is_method_of_data(name: str) -> bool:
    """Whether tensors, jagged tensors or Python's own types have it, so that what it does is known."""
    return name in _OF_DATA or name.rstrip("_") in operations.TENSOR_METHODS or name in operations.JAGGED_RESULTS


def is_logging(method: str) -> bool:
    return method in _LOGGING


def is_known_base(name: str) -> bool:
    return name.partition(".")[0] in (*libraries.NEVER_READ, "torchrec") or libraries.is_known_by_name(name)


def changes_first_argument(name: str) -> bool:
    package, _, last = name.rpartition(".")
    if package == "torch.distributed":
        return last in _IN_PLACE_COLLECTIVES
    return name in _CHANGING_DATA or (package.startswith("torch") and last.endswith("_") and "__" not in last)
