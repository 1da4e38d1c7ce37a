"""Wrapped functions on the way to a lookup."""

from .template import BOTH, KEYED, LISTED, OTHER, WITH_PARTS, Case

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
    "only_in_eval_mode": Case("FX101 FX117", None, "kjt = batch.ids\nif not self.training:\n    kjt = remap(kjt)"),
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
    "through_a_named_tuple": Case(
        "FX101",
        "safe",
        "kjt = Pair(remap(batch.ids), 1).first",
        top='import collections\nPair = collections.namedtuple("Pair", "first, second")',
    ),
    "through_a_named_tuple_subclass": Case(
        "FX101",
        "safe",
        "kjt = Pair(remap(batch.ids), 1).first",
        top='from collections import namedtuple\nclass Pair(namedtuple("Pair", ["first", "second"])):\n    pass',
    ),
    "through_a_defaultdict": Case(
        "FX101",
        "safe",
        'groups = defaultdict(list)\ngroups["a"].append(remap(batch.ids))\nkjt = groups["a"][0]',
        top="from collections import defaultdict",
    ),
    "beside_it_in_a_defaultdict": Case(
        "",
        None,
        """
        groups = defaultdict(list)
        groups["a"].append(batch.ids)
        groups["b"].append(remap(batch.spare))
        kjt = groups["a"][0]
        """,
        top="from collections import defaultdict",
    ),
    "a_named_tuple_is_a_tuple": Case(
        "",
        None,
        "pair = Pair(batch.ids, 1)\nkjt = pair[0] if isinstance(pair, tuple) else remap(batch.ids)",
        top='from collections import namedtuple\nPair = namedtuple("Pair", "first second")',
    ),
}
