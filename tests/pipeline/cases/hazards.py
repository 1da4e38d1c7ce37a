"""What goes wrong once lookups and postprocs are swapped."""

from .template import BOTH, KEYED, OTHER, WITH_PARTS, Case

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
    "device_of_a_lookup": Case("FX113", None, "kjt = batch.ids", pooled="self.ebc(kjt).values().to(self.ebc.device)"),
    "configs_of_a_lookup": Case(
        "FX113", None, "kjt = batch.ids", pooled="self.ebc(kjt).values() * len(self.ebc.embedding_bag_configs())"
    ),
    "member_that_sharding_keeps": Case(
        "", None, "kjt = batch.ids", pooled="self.ebc(kjt).values() * len(self.ebc.embedding_bags)"
    ),
    "lost_member_with_a_default": Case(
        "", None, "kjt = batch.ids", pooled='self.ebc(kjt).values().to(getattr(self.ebc, "device", "cpu"))'
    ),
    "lost_member_that_is_caught": Case(
        "",
        None,
        'kjt = batch.ids\ntry:\n    device = self.ebc.device\nexcept AttributeError:\n    device = "cpu"',
        pooled="self.ebc(kjt).values().to(device)",
    ),
}
