"""Wrapped functions of each kind of signature, called in each way."""

from .template import Case


def _calling(signature, call, by="by", **options):
    top = f"@torch.fx.wrap\ndef clip({signature}):\n    return shifted(kjt, {by})"
    return Case("FX101", "safe", f"kjt = {call}", top=top, **options)


_HANDS_ON = "def hand_on(self, *args, **kwargs):\n    return clip(*args, **kwargs)"

SIGNATURES = {
    "keyword_only_default": _calling(
        "kjt, *, by=3", "clip(batch.ids)", mentions=["def forward(self, kjt):", "return clip(kjt)"]
    ),
    "keyword_only_given": _calling("kjt, *, by", "clip(batch.ids, by=2)", mentions=["self.clip(batch.ids, by=2)"]),
    "only_keywords": _calling("*, kjt, by=3", "clip(kjt=batch.ids)"),
    "private_keyword": _calling("kjt, *, __by=3", "clip(batch.ids, **{'__by': 2})", "__by"),
    "keyword_named_self": _calling("kjt, *, self=3", "clip(batch.ids, self=2)", "self"),
    "positional_only": _calling("kjt, by=2, /", "clip(batch.ids, 4)"),
    "positional_only_name_as_keyword": _calling(
        "kjt, by=2, /, **options", "clip(batch.ids, by=5)", "by + 2 * options['by']"
    ),
    "computed_default": _calling("kjt, *, by=ROWS - 1", "clip(batch.ids)"),
    "default_that_looks_like_code": _calling("kjt, *, by='$0, \"a\"=\\n'", "clip(batch.ids)", "len(by)"),
    "every_kind_of_parameter": _calling(
        "kjt, /, a, *rest, by=1, **options", "clip(batch.ids, 2, 3, by=4, b=5)", "a + sum(rest) + by + options['b']"
    ),
    "keywords_from_a_setting": _calling(
        "kjt, *, by=3", "clip(batch.ids, **self.options)", init="self.options = {'by': 2}"
    ),
    "arguments_handed_on": _calling(
        "kjt, *, by=3", "self.hand_on(batch.ids, by=2)", members=_HANDS_ON, mentions=["return clip(*args, **kwargs)"]
    ),
    "arguments_handed_on_to_a_variadic": _calling(
        "kjt, *rest, by=3", "self.hand_on(batch.ids, 1, by=2)", "by + sum(rest)", members=_HANDS_ON
    ),
}
