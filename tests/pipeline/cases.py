"""Models at the edges of the pipeline rules and their fixes, each with the findings and the fix that it must get."""

from dataclasses import dataclass, field
from textwrap import dedent, indent

HEADER = """
import random

import torch
from torch import nn
from torch.fx._symbolic_trace import is_fx_tracing
from torchrec import EmbeddingBagCollection, KeyedJaggedTensor

from batches import KEYS, ROWS, Batch, bag_tables, random_batch


def shifted(kjt, by=1):
    return KeyedJaggedTensor(kjt.keys(), (kjt.values() + by) % ROWS, lengths=kjt.lengths())


@torch.fx.wrap
def remap(kjt: KeyedJaggedTensor, by: int = 1) -> KeyedJaggedTensor:
    return shifted(kjt, by)


def total(value):
    if isinstance(value, dict | list | tuple):
        return sum(map(total, value.values() if isinstance(value, dict) else value))
    return 0 if value is None else int(torch.as_tensor(value).sum())


class Shift(nn.Module):
    def __init__(self, by=1):
        super().__init__()
        self.by = by

    def forward(self, kjt, extras=None):
        return shifted(kjt, self.by + total(extras))
"""
FOOTER = """
def build():
    return {}


def inputs(batch_size):
    return (random_batch(batch_size),)
"""
MODEL = """
class Model({bases}):
    def __init__(self{parameters}):
        super().__init__()
        self.ebc = EmbeddingBagCollection(bag_tables("a"))
        self.shift = Shift()
{init}

{members}

    def forward(self, batch: Batch):
{forward}
        pooled = {pooled}
        return pooled.sum(), pooled
"""


@dataclass
class Case:
    codes: str
    fix: str | None
    """The flag that repairs it: `safe`, `unsafe`, or None if it must be left as it is."""
    forward: str
    """Sets `kjt`, which goes to the lookup."""
    init: str = ""
    top: str = ""
    members: str = ""
    after: str = ""
    bases: str = "nn.Module"
    parameters: str = ""
    build: str = "Model()"
    pooled: str = "self.ebc(kjt).values()"
    mentions: list[str] = field(default_factory=list)
    """What the fixed source, or the reason for declining, must contain."""

    @property
    def source(self):
        blocks = {"init": 8, "members": 4, "forward": 8}
        filled = {name: indent(dedent(getattr(self, name)).strip("\n"), " " * depth) for name, depth in blocks.items()}
        model = MODEL.format(bases=self.bases, parameters=self.parameters, pooled=self.pooled, **filled)
        return "\n".join([HEADER, dedent(self.top), model, dedent(self.after), FOOTER.format(self.build)])


OTHER = 'self.other = EmbeddingBagCollection(bag_tables("b"))\n'
BOTH = "self.ebc(kjt).values() - self.other(second).values()"
KEYED = 'self.ebcs = nn.ModuleDict({k: EmbeddingBagCollection(bag_tables(k)) for k in ("clicks", "views")})\n'
LISTED = 'self.ebcs = nn.ModuleList(EmbeddingBagCollection(bag_tables(k)) for k in ("c", "v"))\n'
WITH_PARTS = "self.ebc(batch.ids).values() + parts[0] - parts[1]"

WRAPPED = {
    "aliased_wrap": Case(
        "FX101",
        "safe",
        "kjt = bump(batch.ids)",
        top="from torch.fx import wrap as leaf\n\n@leaf\ndef bump(kjt):\n    return shifted(kjt)",
    ),
    "wrapped_by_function": Case(
        "FX101", "safe", "kjt = bump(batch.ids)", top="def bump(kjt): return shifted(kjt)\nbump = torch.fx.wrap(bump)"
    ),
    "variadic_function": Case(
        "FX101",
        "safe",
        "kjt = first(*[batch.ids, batch.spare])",
        top="@torch.fx.wrap\ndef first(*kjts):\n    return shifted(kjts[0])",
    ),
    "nested_calls": Case("FX101 FX101", "safe", "kjt = remap(remap(batch.ids), 2)"),
    "derived_argument_of_wrapped": Case("FX101", "safe", "kjt = remap(batch.ids, batch.dense.sum().long())"),
    "unpacked_result": Case(
        "FX101",
        "safe",
        "kjt, scale = prepare(batch)",
        top="@torch.fx.wrap\ndef prepare(batch):\n    return shifted(batch.ids), batch.dense.mean()",
        pooled="self.ebc(kjt).values() * scale",
    ),
    "in_a_conditional": Case(
        "FX101", "safe", "kjt = remap(batch.ids) if self.on else batch.ids", "self.on = on", parameters=", on=True"
    ),
    "clashing_names": Case(
        "FX101", "safe", "kjt = remap(batch.ids, self.remap)", "self.remap = 3", top="Remap = 1", mentions=["Remap = 1"]
    ),
    "in_a_mixin": Case(
        "FX101",
        "safe",
        "kjt = self.prepare(batch)",
        top="class Preparing:\n    def prepare(self, batch):\n        return remap(batch.ids)",
        bases="Preparing, nn.Module",
    ),
    "in_an_override": Case(
        "FX101",
        "safe",
        "kjt = self.prepare(batch)",
        members="def prepare(self, batch):\n    return batch.ids",
        after="class Child(Model):\n    def prepare(self, batch):\n        return remap(batch.spare)",
        build="Child()",
    ),
    "random_numbers": Case(
        "FX101",
        "unsafe",
        "kjt = jitter(batch.ids)",
        top="@torch.fx.wrap\ndef jitter(kjt):\n    return shifted(kjt, 1 + random.randint(0, 0))",
    ),
    "global_counter": Case(
        "FX101",
        "unsafe",
        "kjt = counted(batch.ids)",
        top="CALLS = []\n\n@torch.fx.wrap\ndef counted(kjt):\n    CALLS.append(1)\n    return shifted(kjt)",
    ),
    "changing_attribute": Case(
        "FX101",
        None,
        "kjt = remap(batch.ids, self.by)",
        "self.by = 1",
        members="def anneal(self):\n    self.by += 1",
        mentions=["freeze"],
    ),
    "buffer_argument": Case(
        "FX101", None, "kjt = remap(batch.ids, self.by)", 'self.register_buffer("by", torch.tensor(2))'
    ),
    "helper_called_twice": Case(
        "FX101",
        "unsafe",
        "kjt, second = self.prepare(batch.ids), self.prepare(batch.spare)",
        OTHER,
        members="def prepare(self, kjt):\n    return remap(kjt)",
        pooled=BOTH,
    ),
    "helper_called_twice_by_a_subclass": Case(
        "FX101",
        "unsafe",
        "kjt = self.prepare(batch.ids)",
        members="def prepare(self, kjt):\n    return remap(kjt)",
        after="""
        class Pair(Model):
            def __init__(self):
                super().__init__()
                self.other = EmbeddingBagCollection(bag_tables("b"))

            def forward(self, batch):
                pooled = self.other(self.prepare(batch.spare)).values() - super().forward(batch)[1]
                return pooled.sum(), pooled
        """,
        build="Pair()",
    ),
    "private_helper_for_each_lookup": Case(
        "FX101",
        "safe",
        "parts = [self._embed(self.ebc, batch.ids), self._embed(self.other, batch.spare, by=2)]",
        OTHER,
        members="def _embed(self, lookup, kjt, by=1):\n    kjt = remap(kjt, by)\n    return lookup(kjt).values()",
        pooled="parts[0] - parts[1]",
    ),
    "helper_in_a_loop": Case(
        "FX101",
        "unsafe",
        "parts = [ebc(self._ids(batch, key)).values() for key, ebc in self.ebcs.items()]",
        KEYED,
        members="def _ids(self, batch, key):\n    return remap(batch.sparse_features[key])",
        pooled=WITH_PARTS,
    ),
    "helper_with_other_users": Case(
        "FX101",
        None,
        "kjt, second = self._prepare(batch.ids), self._prepare(batch.spare)",
        OTHER,
        members="def _prepare(self, kjt):\n    return remap(kjt)\n\ndef export(self):\n    return self._prepare",
        pooled=BOTH,
        mentions=["more than once"],
    ),
    "would_expose_a_lookup_called_twice": Case(
        "FX101 FX101 FX114",
        None,
        "kjt = remap(batch.ids)",
        pooled="self.ebc(kjt).values() - self.ebc(remap(batch.spare)).values()",
        mentions=["fixed first"],
    ),
    "would_expose_a_postproc_called_twice": Case(
        "FX101 FX101 FX109",
        "unsafe",
        "kjt, second = remap(self.shift(batch.ids)), remap(self.shift(batch.spare))",
        OTHER,
        pooled=BOTH,
    ),
    "would_miss_an_assigned_field": Case(
        "FX101 FX115",
        None,
        "batch.ids = batch.spare\nkjt = of_batch(batch)",
        top="@torch.fx.wrap\ndef of_batch(batch):\n    return shifted(batch.ids)",
    ),
    "children_used_elsewhere": Case(
        "FX101",
        None,
        "kjt = remap(batch.ids)",
        members="def describe(self):\n    return [type(child) for child in self.children()]",
    ),
    "in_a_zipped_loop": Case(
        "FX101",
        "unsafe",
        """
        parts = []
        for ebc, key in zip(self.ebcs, ("clicks", "views")):
            parts.append(ebc(remap(batch.sparse_features[key])).values())
        """,
        LISTED,
        pooled=WITH_PARTS,
    ),
    "in_a_comprehension": Case(
        "FX101",
        "unsafe",
        "parts = [ebc(remap(batch.sparse_features[key])).values() for key, ebc in self.ebcs.items()]",
        KEYED,
        pooled=WITH_PARTS,
    ),
    "only_in_eval_mode": Case("FX101", "unsafe", "kjt = batch.ids\nif not self.training:\n    kjt = remap(kjt)"),
    "only_for_some_batches": Case(
        "FX101", "unsafe", "kjt = remap(batch.ids)\nif batch.spare is None:\n    kjt = batch.ids"
    ),
    "mode_tested_after_the_lookup": Case(
        "FX101",
        "safe",
        "out = self.ebc(remap(batch.ids)).values()\nif self.training:\n    out = out * 2",
        pooled="out",
    ),
    "under_autocast": Case("FX101", "unsafe", 'with torch.autocast("cpu"):\n    kjt = remap(batch.ids)'),
    "attribute_set_from_outside": Case(
        "FX101",
        "unsafe",
        "kjt = remap(batch.ids, self.by)",
        "self.by = 1",
        after="def anneal(model: Model):\n    model.by = 2",
    ),
    "through_a_local_alias": Case("FX101", "safe", "prepare = remap\nkjt = prepare(batch.ids)"),
    "in_a_class_method": Case(
        "FX101",
        "safe",
        "kjt = self.prepare(batch)",
        members="@classmethod\ndef prepare(cls, batch):\n    return remap(batch.ids)",
    ),
    "logging_and_recursion": Case(
        "FX101",
        "safe",
        "kjt = logged(batch.ids)",
        top="""
        import logging

        log = logging.getLogger(__name__)

        @torch.fx.wrap
        def logged(kjt):
            log.debug("keys: %s", kjt.keys())
            return shifted(kjt, total([1, [2, [3]]]))
        """,
    ),
    "dataclass_of_settings": Case(
        "FX101",
        "safe",
        "kjt = by_settings(batch.ids, self.settings)",
        "self.settings = Settings()",
        top="""
        from dataclasses import dataclass

        @dataclass
        class Settings:
            by: int = 2

        @torch.fx.wrap
        def by_settings(kjt, settings):
            return shifted(kjt, settings.by)
        """,
    ),
    "chained_in_a_loop": Case("FX101", "safe", "kjt = batch.ids\nfor by in (1, 2):\n    kjt = remap(kjt, by)"),
}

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
}

COMPUTED = {
    "several_statements": Case(
        "FX105",
        "safe",
        """
        ids = batch.ids
        # fold the ids
        values = ids.values() % 7  # seven buckets
        lengths = ids.lengths()
        kjt = KeyedJaggedTensor(
            keys=KEYS,  # in order
            values=values,
            lengths=lengths,
        )
        """,
        mentions=["# fold the ids", "# seven buckets", "# in order"],
    ),
    "intermediate_used_later": Case(
        "FX105",
        "safe",
        "values = batch.ids.values() % 7\nkjt = KeyedJaggedTensor(KEYS, values, lengths=batch.ids.lengths())",
        pooled="self.ebc(kjt).values() * values.sum()",
    ),
    "static_method": Case(
        "FX104",
        "safe",
        "kjt = self.fold(batch.ids)",
        members="@staticmethod\ndef fold(kjt):\n    return shifted(kjt, 2)",
    ),
    "settings_object": Case(
        "FX104",
        "safe",
        "kjt = folded(batch.ids, self.settings)",
        "self.settings = Settings()",
        top="class Settings:\n    by = 2\n\ndef folded(kjt, settings):\n    return shifted(kjt, settings.by)",
    ),
    "local_constant_tensor": Case("FX104", "safe", "by = torch.tensor(2)\nkjt = shifted(batch.ids, by)"),
    "lambda": Case("FX104", None, "fold = lambda k: shifted(k)\nkjt = fold(batch.ids)"),
    "mode_dependent": Case("FX104", "unsafe", "kjt = shifted(batch.ids, int(self.training) + 1)"),
    "concatenation": Case("FX105", "safe", "kjt = KeyedJaggedTensor.concat(batch.ids.split([1, 1]))"),
    "selector_function": Case("", None, "kjt = pick(batch)", top="def pick(batch):\n    return batch.session.ids"),
    "get_with_none": Case("", None, 'kjt = batch.sparse_features.get("clicks", None)'),
}

LOOPS = {
    "appended_members": Case(
        "FX103",
        "safe",
        "kjt = batch.ids\nfor step in self.steps:\n    kjt = step(kjt)",
        "self.steps: nn.ModuleList = nn.ModuleList()\nfor by in range(count):\n    self.steps.append(Shift(by))",
        parameters=", count=3",
        mentions=["self.steps: nn.Sequential = nn.Sequential()"],
    ),
    "generated_members": Case(
        "FX103",
        "safe",
        "kjt = batch.ids\nfor step in self.steps:\n    kjt = step(kjt)",
        "self.steps = nn.ModuleList(Shift(by) for by in (1, 2))",
    ),
    "module_dict": Case(
        "FX103",
        "safe",
        "kjt = batch.ids\nfor _, step in self.steps.items():\n    kjt = step(kjt)",
        'self.steps = nn.ModuleDict({"b": Shift(1), "a": Shift(2)})',
    ),
    "extra_arguments": Case(
        "FX103",
        "safe",
        "kjt = batch.ids\nfor index, step in enumerate(self.steps):\n    kjt = step(kjt, index)",
        "self.steps = nn.ModuleList([Shift(1), Shift(2)])",
    ),
    "by_index": Case(
        "FX103",
        "safe",
        "kjt = batch.ids\nfor i in range(len(self.steps)):\n    kjt = self.steps[i](kjt)",
        "self.steps = nn.ModuleList([Shift(1), Shift(2)])",
    ),
    "container_measured_later": Case(
        "FX103",
        None,
        "kjt = batch.ids\nfor step in self.steps:\n    kjt = step(kjt)",
        "self.steps = nn.ModuleList([Shift(1), Shift(2)])",
        pooled="self.ebc(kjt).values() * len(self.steps)",
    ),
    "type_tests_in_arms": Case(
        "FX103",
        "safe",
        """
        kjt, pooled = batch.ids, batch.dense
        for name, child in reversed(list(self.named_children())):
            if isinstance(child, Shift):
                kjt = child(kjt)
            elif not isinstance(child, EmbeddingBagCollection):
                continue
            else:
                pooled = pooled + child(kjt).values()
        """,
        pooled="pooled",
    ),
    "type_test_with_unknown_children": Case(
        "FX103",
        "safe",
        "parts = [c(batch.ids).values() for c in self.children() if isinstance(c, EmbeddingBagCollection)]",
        'for index in range(count):\n    self.add_module(f"e{index}", EmbeddingBagCollection(bag_tables(f"t{index}")))',
        parameters=", count=2",
        pooled="batch.dense + sum(parts)",
    ),
    "children_added_by_a_subclass": Case(
        "FX103",
        "safe",
        "kjt = batch.ids\nscale = batch.dense\nfor child in list(self.children())[2:]:\n    scale = child(scale)",
        "self.act = nn.Tanh()",
        after="class Child(Model):\n    def __init__(self):\n        super().__init__()\n"
        "        self.fc = nn.Linear(8, 8)",
        build="Child()",
        pooled="self.ebc(kjt).values() * scale",
    ),
    "children_added_from_outside": Case(
        "FX103",
        None,
        "kjt = batch.ids\nscale = batch.dense\nfor child in list(self.children())[2:]:\n    scale = child(scale)",
        after='def extended():\n    model = Model()\n    model.add_module("act", nn.Tanh())\n    return model',
        build="extended()",
        pooled="self.ebc(kjt).values() * scale",
    ),
    "children_counted": Case("FX103", "safe", "kjt = batch.ids", pooled="self.ebc(kjt).values() * len(self._modules)"),
    "torch_layers_in_a_list_are_leaves": Case(
        "",
        None,
        "extra = batch.dense\nfor act in self.acts:\n    extra = act(extra)\nkjt = self.shift(batch.ids, extra)",
        "self.acts = nn.ModuleList([nn.ReLU(), nn.Softsign()])",
    ),
}

HAZARDS = {
    "postproc_shared_with_the_dense_side": Case(
        "FX109",
        "unsafe",
        "kjt = self.shift(batch.ids, self.act(batch.labels))",
        "self.act = nn.ReLU()",
        pooled="self.ebc(kjt).values() * self.act(batch.dense).sum()",
    ),
    "postproc_in_a_loop": Case(
        "FX109",
        "unsafe",
        "parts = [ebc(self.shift(batch.sparse_features[key])).values() for key, ebc in self.ebcs.items()]",
        KEYED,
        pooled=WITH_PARTS,
    ),
    "same_call_twice": Case("", None, "kjt, second = self.shift(batch.ids), self.shift(batch.ids)", OTHER, pooled=BOTH),
    "applied_to_its_own_output": Case("", None, "kjt = self.shift(self.shift(batch.ids))"),
    "lookup_once_in_each_mode": Case(
        "",
        None,
        'if self.mode == "a":\n    out = self.ebc(batch.ids)\nif self.mode == "b":\n    out = self.ebc(batch.spare)',
        "self.mode = mode",
        parameters=', mode="a"',
        pooled="out.values()",
    ),
    "lookup_after_an_early_return": Case(
        "",
        None,
        "if self.on:\n    if self.fast:\n        early = self.ebc(batch.spare).values()\n"
        "        return early.sum(), early\nkjt = batch.ids",
        "self.on, self.fast = on, fast",
        parameters=", on=False, fast=False",
    ),
    "nested_field_assigned": Case("FX115", None, "batch.session.ids = batch.spare\nkjt = batch.session.ids"),
    "ids_changed_in_place": Case("FX115", None, "batch.ids.values().clamp_(max=3)\nkjt = self.shift(batch.ids)"),
    "other_field_changed": Case("", None, "batch.dense.clamp_(max=1)\nkjt = batch.ids"),
    "changed_unless_tracing": Case("FX117", None, "kjt = batch.ids\nif not is_fx_tracing():\n    kjt = shifted(kjt)"),
    "attribute_read": Case(
        "FX113", "unsafe", "kjt = self.shift(batch.ids)", pooled="self.ebc(kjt).values() * self.shift.by"
    ),
    "attribute_probed": Case(
        "FX113", None, "kjt = self.shift(batch.ids)", pooled='self.ebc(kjt).values() * (1 + hasattr(self.shift, "by"))'
    ),
    "forward_of_a_lookup": Case("FX110", "unsafe", "kjt = batch.ids", pooled="self.ebc.forward(kjt).values()"),
    "lookup_in_a_plain_list": Case(
        "FX119", None, "kjt = batch.ids", "self.lookups = [self.ebc]", pooled="self.lookups[0](kjt).values()"
    ),
    "batch_replaced": Case(
        "FX208", "safe", "kjt = dataclasses.replace(batch, ids=batch.spare).ids", top="import dataclasses"
    ),
    "callback_without_traced_arguments": Case(
        "",
        None,
        "kjt = batch.ids if self.ask() else batch.spare",
        "self.ask = ask",
        parameters=", ask",
        build="Model(bool)",
    ),
    "forward_of_a_sequential": Case(
        "FX110", "unsafe", "kjt = self.steps.forward(batch.ids)", "self.steps = nn.Sequential(Shift(2))"
    ),
    "member_by_key": Case(
        "FX111", "unsafe", 'kjt = self.steps["hash"](batch.ids)', 'self.steps = nn.ModuleDict({"hash": Shift(2)})'
    ),
    "flag_on_the_class": Case(
        "FX112",
        "unsafe",
        "kjt = self.open(batch.ids)",
        "self.open = Open()",
        top="class Open(Shift):\n    _is_pytorch_fx_traceable = True",
    ),
    "no_arguments": Case(
        "FX118",
        None,
        "kjt = self.shift(batch, self.two())",
        "self.two, self.shift = Two(), OfBatch()",
        top="""
        class Two(nn.Module):
            def forward(self):
                return torch.tensor(2)

        class OfBatch(nn.Module):
            def forward(self, batch, by):
                return shifted(batch.ids, by)
        """,
    ),
}

CASES = WRAPPED | DERIVED | COMPUTED | LOOPS | HAZARDS
