"""Kinds that people have reported against the train pipeline, and their healthy neighbours."""

from .template import Case

REPORTED = {
    "buffer_assigned_while_planning": Case(
        "FX120",
        None,
        "kjt = batch.ids\nself.mean = 0.5 * self.mean + batch.dense.mean()",
        init='self.register_buffer("mean", torch.zeros(()))',
        pooled="self.ebc(kjt).values() + self.mean",
    ),
    "counter_run_ahead": Case(
        "FX120",
        None,
        "kjt = batch.ids\nself.steps += 1",
        init="self.steps = 0",
        pooled="self.ebc(kjt).values() / self.steps",
    ),
    "exact_type_of_a_lookup": Case(
        "FX113",
        None,
        "kjt = batch.ids\nscale = 2 if type(self.ebc) is EmbeddingBagCollection else 1",
        pooled="self.ebc(kjt).values() * scale",
    ),
    "through_a_namespace": Case(
        "", None, "kjt = SimpleNamespace(ids=batch.ids).ids", top="from types import SimpleNamespace"
    ),
    "wrapped_behind_a_namespace": Case(
        "FX101", "safe", "kjt = SimpleNamespace(ids=remap(batch.ids)).ids", top="from types import SimpleNamespace"
    ),
    "member_also_found_by_its_path": Case(
        "FX111",
        None,
        'kjt = self.steps["hash"](batch.ids)',
        init='self.steps = nn.ModuleDict({"hash": Shift()})',
        members='def first_step(self):\n    return self.get_submodule("steps.hash")',
        mentions=["by their paths"],
    ),
    "through_a_copy": Case("", None, "kjt = copy.copy(batch).ids", top="import copy"),
    "batch_replaced": Case(
        "FX208", "safe", "kjt = dataclasses.replace(batch, dense=batch.dense * 2).ids", top="import dataclasses"
    ),
    "compiled_postproc": Case(
        "FX220", None, "kjt = self.fast(batch.ids)", init='self.fast = torch.compile(Shift(), backend="eager")'
    ),
    "compiled_function": Case(
        "",
        None,
        "kjt = batch.ids",
        top='@torch.compile(backend="eager")\ndef double(x):\n    return x * 2',
        pooled="double(self.ebc(kjt).values())",
    ),
    "compiled_member": Case(
        "",
        None,
        "kjt = batch.ids",
        init='self.heads = nn.ModuleList([torch.compile(nn.Tanh(), backend="eager")])',
        pooled="self.heads[0](self.ebc(kjt).values())",
    ),
    "compiled_leaf": Case(
        "",
        None,
        "kjt = batch.ids",
        init='self.head = torch.compile(nn.Tanh(), backend="eager")',
        pooled="self.head(self.ebc(kjt).values())",
    ),
}
