"""Arguments of postprocs that the pipeline cannot rebuild."""

from .template import Case

DERIVED = {
    "comprehension": Case("FX102", "safe", "kjt = self.shift(batch.ids, [batch.dense * k for k in (1, 2)])"),
    "dict_call": Case("FX102", "safe", "kjt = self.shift(batch.ids, extras=dict(a=batch.dense.abs(), b=1))"),
    "dict_comprehension": Case(
        "FX102", "safe", "extras = {k: batch.dense + len(k) for k in KEYS}\nkjt = self.shift(batch.ids, extras)"
    ),
    "dict_filled_by_key": Case(
        "FX102 FX102",
        "safe",
        'extras = {}\nextras["a"] = batch.dense * 2\nextras.update(b=batch.labels * 9)\n'
        "kjt = self.shift(batch.ids, extras)",
    ),
    "list_filled_in_a_loop": Case(
        "FX102",
        "safe",
        "extras = []\nfor k in range(3):\n    extras.append(batch.dense * k)\nkjt = self.shift(batch.ids, extras)",
    ),
    "list_extended": Case(
        "FX102", "safe", "extras = [1]\nextras += [batch.dense * 2]\nkjt = self.shift(batch.ids, extras + [2])"
    ),
    "tuple_in_a_variable": Case("FX102", "safe", "pair = batch.dense, batch.labels\nkjt = self.shift(batch.ids, pair)"),
    "tuple_of_a_generator": Case(
        "FX102", "safe", 'kjt = self.shift(batch.ids, tuple(getattr(batch, n) for n in ("dense", "labels")))'
    ),
    "nested_list_filled_by_append": Case(
        "FX102", "safe", 'inner = []\ninner.append(batch.dense)\nkjt = self.shift(batch.ids, {"a": inner})'
    ),
    "derived_inside_nested": Case("FX102", "safe", 'kjt = self.shift(batch.ids, {"a": [batch.dense + 1, 2]})'),
    "tuple_of_postproc_outputs": Case(
        "FX102", "safe", "kjt = self.shift(batch.ids, (self.act(batch.dense), 1))", "self.act = nn.ReLU()"
    ),
    "size": Case("FX102", "safe", "kjt = self.shift(batch.ids, batch.dense.size(0))"),
    "with_a_setting": Case(
        "FX102",
        "safe",
        "kjt = self.shift(batch.ids, [batch.dense * self.scale])",
        "self.scale = scale",
        parameters=", scale",
        build="Model(3)",
    ),
    "from_a_helper": Case(
        "FX102",
        "safe",
        "kjt = self.shift(batch.ids, self.extras(batch))",
        members="def extras(self, batch):\n    return [batch.dense.exp()]",
    ),
    "from_a_function": Case(
        "FX102",
        "safe",
        "kjt = self.shift(batch.ids, extras_of(batch))",
        top='def extras_of(batch):\n    return {"a": batch.dense.exp(), "b": batch.labels}',
    ),
    "changed_in_place_first": Case(
        "FX102", "safe", "scaled = batch.dense * 4\nscaled.clamp_(max=2)\nkjt = self.shift(batch.ids, scaled)"
    ),
    "changed_in_place_later": Case(
        "FX102",
        None,
        "scaled = batch.dense * 4\nkjt = batch.ids\nscaled.clamp_(max=2)\nkjt = self.shift(kjt, scaled)",
    ),
    "mapped": Case("FX102", "safe", "kjt = self.shift(batch.ids, list(map(torch.abs, (batch.dense, batch.labels))))"),
    "list_that_the_dense_side_sums": Case(
        "FX102",
        "unsafe",
        "extras = [batch.dense * k for k in (1, 2)]\nkjt = self.shift(batch.ids, extras)",
        pooled="self.ebc(kjt).values() * sum(extras)",
    ),
    "augmented": Case("FX102", "safe", "scaled = batch.dense * 4\nscaled += 1\nkjt = self.shift(batch.ids, [scaled])"),
    "in_two_arms": Case(
        "FX102",
        "safe",
        "if self.on:\n    extra = batch.dense + 1\nelse:\n    extra = batch.labels * 7\n"
        "kjt = self.shift(batch.ids, extra)",
        "self.on = on",
        parameters=", on=True",
    ),
    "from_a_trainable_layer": Case(
        "FX102 FX107", None, "kjt = self.shift(batch.ids, self.fc(batch.dense) * 9)", "self.fc = nn.Linear(8, 2)"
    ),
    "shape_is_replayed": Case("", None, "kjt = self.shift(batch.ids, batch.dense.shape[0])"),
    "constant_tuple": Case("", None, "kjt = self.shift(batch.ids, (1, [2, 3]))"),
    "derived_for_the_dense_side": Case(
        "",
        None,
        "kjt = batch.ids",
        pooled="self.ebc(kjt).values() * total_of([batch.dense + 1])",
        top="def total_of(parts):\n    return parts[0].sum()",
    ),
    "named_tuple_argument": Case(
        "FX102",
        "safe",
        "kjt = self.shift(batch.ids, Pair(batch.dense, 1))",
        top='import collections\nPair = collections.namedtuple("Pair", "first, second")',
    ),
    "named_tuple_read_back": Case(
        "",
        None,
        "pair = Pair(batch.ids, 1)\nkjt = self.shift(pair.first, pair[1])",
        top='import typing\nPair = typing.NamedTuple("Pair", [("first", object), ("second", int)])',
    ),
}
