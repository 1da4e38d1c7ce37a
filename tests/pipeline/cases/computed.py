"""Computation on the way to a lookup."""

from .template import Case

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
    "intermediate_deleted_later": Case(
        "FX105",
        "safe",
        "ids = batch.ids.values() % 7\nkjt = KeyedJaggedTensor(KEYS, ids, lengths=batch.ids.lengths())\ndel ids",
    ),
    "intermediate_read_through_locals": Case(
        "FX105",
        "safe",
        "values = batch.ids.values() % 7\nkjt = KeyedJaggedTensor(KEYS, values, lengths=batch.ids.lengths())",
        pooled='self.ebc(kjt).values() * locals()["values"].sum()',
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
    "deep_copy_of_a_field": Case("FX208", "safe", "kjt = copy.deepcopy(batch.ids)", top="import copy"),
    "deep_copy_beside_the_route": Case(
        "FX208",
        "safe",
        "kjt, dense = batch.ids, deepcopy(batch.dense)",
        top="from copy import deepcopy",
        pooled="self.ebc(kjt).values() + dense.sum()",
    ),
    "deep_copy_by_an_imported_name": Case(
        "FX208", "safe", "kjt = deepcopy(batch.ids)", top="from copy import deepcopy"
    ),
}
