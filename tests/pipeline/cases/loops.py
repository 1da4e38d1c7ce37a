"""Loops over children and over containers of postprocs."""

from .template import LISTED, WITH_PARTS, Case

LOOPS = {
    "appended_members": Case(
        "FX103",
        "safe",
        "kjt = batch.ids\nfor step in self.steps:\n    kjt = step(kjt)",
        "self.steps: nn.ModuleList = nn.ModuleList()\nfor by in range(count):\n    self.steps.append(Shift(by))",
        parameters=", count=3",
        mentions=["self.steps: nn.Sequential = nn.Sequential()"],
    ),
    "members_beside_their_lookups": Case(
        "FX103",
        "unsafe",
        "parts = [ebc(step(batch.ids)).values() for step, ebc in zip(self.steps, self.ebcs)]",
        LISTED + "self.steps = nn.ModuleList(Shift(by) for by in (1, 2))",
        pooled=WITH_PARTS,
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
    "members_that_may_be_none": Case(
        "FX103",
        "safe",
        "kjt = batch.ids\nfor step in self.steps:\n    kjt = step(kjt)",
        "self.steps = nn.ModuleList([Shift(1)] if early else None)\nself.steps.append(Shift(2))",
        parameters=", early=False",
    ),
    "named_members_that_may_be_none": Case(
        "FX103",
        "safe",
        "kjt = batch.ids\nfor step in self.steps.values():\n    kjt = step(kjt)",
        'self.steps = nn.ModuleDict({"a": Shift(1)} if early else None)',
        parameters=", early=True",
        mentions=["self.steps = nn.ModuleDict("],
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
    "type_test_of_a_grandchild": Case(
        "FX103",
        None,
        """
        pooled = self.ebc(batch.ids).values()
        for group in list(self.children())[2:]:
            for member in group:
                if isinstance(member, EmbeddingBagCollection):
                    pooled = pooled + member(batch.ids).values()
        """,
        'self.group = nn.ModuleList([EmbeddingBagCollection(bag_tables("g"))])',
        pooled="pooled",
        mentions=["not one of the children"],
    ),
    "type_test_of_another_child_than_the_loop_has": Case(
        "FX103",
        "safe",
        """
        lookup = self.ebc
        pooled = lookup(batch.ids).values()
        for child in self.children():
            if isinstance(lookup, EmbeddingBagCollection):
                pooled = pooled * 2
        """,
        pooled="pooled",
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
