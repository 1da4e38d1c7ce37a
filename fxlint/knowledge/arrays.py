"""What NumPy's functions give for plain numbers. Their results are no Python numbers, though they look it."""

ARRAY, INTEGER = "numpy.ndarray", "numpy.integer"
FLOAT = "numpy.float64"
"""A subclass of `float`, which a graph holds and then prints as `np.float64(2.0)`."""
FLOAT_OR_ARRAY = "numpy.floating"
"""The result of a function such as `sqrt`, of what may be a list."""
FLOATS = (FLOAT, FLOAT_OR_ARRAY)
KINDS = (ARRAY, INTEGER, FLOAT_OR_ARRAY, FLOAT)
"""Arithmetic on two gives the earlier, or something that a graph holds no better."""

_OF_FLOATS = "sqrt log log2 log10 log1p exp sin cos tan tanh arctan arccos ceil floor mean float64 deg2rad radians"
_OF_ARRAYS = """
    arange argsort array asarray concatenate cumsum eye full linspace ones random.permutation repeat stack tile zeros
"""
RESULTS = {
    **{f"numpy.{name}": FLOAT for name in _OF_FLOATS.split()},
    **{f"numpy.{name}": ARRAY for name in _OF_ARRAYS.split()},
    **{f"numpy.{name}": INTEGER for name in ("prod", "int32", "int64", "float16", "float32")},
}
"""`INTEGER` also stands for the narrow floats: no graph holds any of them."""
