"""Functions of ids with any signature, called in any way that the signature allows."""

from typing import NamedTuple

from differential.parts import shifted

POSITIONAL_ONLY, ORDINARY, KEYWORD_ONLY = range(3)


class Parameter(NamedTuple):
    name: str
    kind: int
    default: str | None


def call_any_function(scope, ids, wrapped):
    """The result depends on every argument, and on where it lands."""
    parameters = _parameters(scope)
    has_rest, has_options = scope.chance(0.25), scope.chance(0.25)
    terms = [f"{weight} * {each.name}" for weight, each in enumerate(parameters, 2) if each.name != "kjt"]
    terms += ["sum((at + 7) * each for at, each in enumerate(rest))"] * has_rest
    terms += ["sum(len(key) * each for key, each in options.items())"] * has_options
    body = f"return {shifted('kjt', ' + '.join(['1', *terms]))}"
    function = scope.define(
        "scramble", f"def NAME({_written(parameters, has_rest, has_options)}):\n    {body}", wrapped
    )
    arguments = _spelled(scope, *_arguments(scope, ids, parameters, has_rest, has_options))
    if scope.chance(0.2):
        method = scope.project.fresh("hand_on")
        scope.owner.add_method(f"def {method}(self, *args, **kwargs):\n    return {function}(*args, **kwargs)")
        return f"self.{method}({arguments})"
    return f"{function}({arguments})"


def _parameters(scope):
    names = ["kjt", *scope.random.sample(["by", "top", "salt", "input"], scope.pick(0, 1, 1, 2, 3))]
    if scope.chance(0.2):
        scope.random.shuffle(names)
    kinds = sorted(scope.pick(POSITIONAL_ONLY, ORDINARY, KEYWORD_ONLY) for _ in names)
    parameters = []
    for at, (name, kind) in enumerate(zip(names, kinds, strict=True)):
        must_have = kind != KEYWORD_ONLY and any(each.default for each in parameters)
        may_have = name != "kjt" and (kind == KEYWORD_ONLY or "kjt" not in names[at:])
        default = scope.pick("2", "-3", "True", "ROWS - 1") if may_have and (must_have or scope.chance(0.6)) else None
        parameters.append(Parameter(name, kind, default))
    return parameters


def _written(parameters, has_rest, has_options):
    only, ordinary, named = (
        [each.name + (f"={each.default}" if each.default else "") for each in parameters if each.kind == kind]
        for kind in range(3)
    )
    star = ["*rest"] if has_rest else ["*"] * bool(named)
    return ", ".join([*only, *["/"] * bool(only), *ordinary, *star, *named, *["**options"] * has_options])


def _arguments(scope, ids, parameters, has_rest, has_options):
    positional, keywords, is_by_position = [], {}, True
    for name, kind, default in parameters:
        if default and (scope.chance(0.4) or (kind == POSITIONAL_ONLY and not is_by_position)):
            is_by_position &= kind == KEYWORD_ONLY
            continue
        value = ids if name == "kjt" else _number(scope)
        if kind == POSITIONAL_ONLY or (kind == ORDINARY and is_by_position and scope.chance(0.6)):
            positional.append(value)
        else:
            is_by_position &= kind == KEYWORD_ONLY
            keywords[name] = value
    if has_rest and is_by_position:
        positional += [_number(scope) for _ in range(scope.pick(0, 1, 2))]
    if has_options:  # The name of a positional-only parameter is free for a keyword.
        free = ["seed", "mode", *(each.name for each in parameters if each.kind == POSITIONAL_ONLY)]
        keywords |= {name: _number(scope) for name in scope.random.sample(free, scope.pick(0, 1, 2))}
    return positional, dict(scope.random.sample(list(keywords.items()), len(keywords)))


def _number(scope):
    if scope.chance(0.2):
        return scope.attribute("step", 4)
    return scope.pick("3", "5", "-1", "WIDTH", "batch.dense.size(0)", "batch.labels.shape[0]")


def _spelled(scope, positional, keywords):
    if positional and scope.chance(0.3):
        first = scope.random.randrange(len(positional))
        packed = scope.pick("[{}]", "({},)").format(", ".join(positional[first:]))
        positional = [*positional[:first], f"*{scope.maybe_named('packed', packed)}"]
    named = [f"{name}={value}" for name, value in keywords.items()]
    if keywords and scope.chance(0.3):
        pairs = ", ".join(f'"{name}": {value}' for name, value in keywords.items())
        named = ["**" + scope.maybe_named("named", scope.pick(f"{{{pairs}}}", f"dict({', '.join(named)})"))]
    return ", ".join([*positional, *named])
