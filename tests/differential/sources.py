"""Ways to get a lookup's ids out of the batch. `field` is read by no other lookup of the model."""

import re

from differential.constructs import Stage
from differential.parts import offset_child, shifted

SOURCES = Stage("source")
FIELDS = (
    "batch.ids",
    "batch.session.ids",
    "batch.history[0]",
    'batch.sparse_features["clicks"]',
    'batch.sparse_features["views"]',
)


@SOURCES.harmless(8)
def batch_field(scope, field):
    return field


@SOURCES.harmless(2)
def get_or_getattr(scope, field):
    field = re.sub(r'\[(".*")\]', r".get(\1)", field)
    return 'getattr(batch, "ids")' if field == "batch.ids" else field


@SOURCES.harmless()
def configured_field(scope, field):
    return scope.variable("chosen", f"{field} if {scope.flag('use_main')} else batch.spare")


@SOURCES.harmless()
def key_from_property(scope, field):
    name = scope.project.fresh("feature_key")
    scope.owner.add_method(f'@property\ndef {name}(self) -> str:\n    return "likes"')
    return f"batch.sparse_features[self.{name}]"


def _selector(scope, field, wrapped):
    return scope.define("select_ids", f"def NAME(batch: Batch) -> KeyedJaggedTensor:\n    return {field}", wrapped)


@SOURCES.harmless()
def plain_selector(scope, field):
    return f"{_selector(scope, field, wrapped=False)}(batch)"


def _reader(scope, statement):
    template = f"class NAME(nn.Module):\n    def forward(self, batch: Batch):\n        {statement}"
    return scope.child("reader", f"{scope.define('Reader', template)}()")


@SOURCES.harmless()
def unpacked_postproc(scope, field):
    reader = _reader(scope, f"return {shifted(field, 2)}, batch.dense.sqrt()")
    ids = scope.project.fresh("ids")
    scope.emit(f"{ids}, _ = {reader}(batch)")
    return ids


@SOURCES.harmless()
def indexed_postproc(scope, field):
    reader = _reader(scope, f'return {{"main": {shifted(field, 2)}}}')
    return f'{reader}(batch)["main"]'


@SOURCES.harmless()
def field_rebound(scope, field):
    if field == "batch.ids":
        scope.emit(f"batch.ids = {offset_child(scope)}(batch.ids)")
    return field


@SOURCES.defect()
def wrapped_selector(scope, field):
    return f"{_selector(scope, field, wrapped=True)}(batch)"


@SOURCES.defect()
def wrapped_whole_batch(scope, field):
    template = "def NAME(batch: Batch) -> Batch:\n    assert len(batch.labels) > 0\n    return batch"
    checked = scope.maybe_named("checked", f"{scope.define('validate', template, wrapped=True)}(batch)")
    return checked + field.removeprefix("batch")


@SOURCES.defect(2)
def get_with_default(scope, field):
    return f'batch.sparse_features.get("absent", {field})'


@SOURCES.defect(2)
def kjt_from_fields(scope, field):
    ids = scope.named("raw", field)
    values = scope.pick(f"KEYS, {ids}._values", f"keys=KEYS, values={ids}._values")
    return f"KeyedJaggedTensor({values}, lengths={ids}._lengths)"


@SOURCES.defect()
def batch_changed_by_function(scope, field):
    template = f"def NAME(batch: Batch) -> None:\n    {field} = {shifted(field, 3)}"
    scope.emit(f"{scope.define('patch_batch', template, wrapped=True)}(batch)")
    return field


@SOURCES.defect()
def batch_changed_by_module(scope, field):
    scope.emit(f"{_reader(scope, f'{field} = {shifted(field, 3)}')}(batch)")
    return field


@SOURCES.defect()
def batch_item_assigned(scope, field):
    key = scope.project.fresh("derived")
    scope.emit(f'batch.sparse_features["{key}"] = {offset_child(scope)}({field})')
    return f'batch.sparse_features["{key}"]'
