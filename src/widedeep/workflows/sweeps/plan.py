"""From `hydra.sweeper.params` and the command line to a search space in which every parameter makes sense."""

import itertools
import random
from collections.abc import Callable, Iterable, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.errors import HydraException
from hydra.types import HydraContext
from omegaconf import DictConfig, OmegaConf

from widedeep.core.config.schema import Config
from widedeep.core.config.section import as_list
from widedeep.core.config.validation import STUDY_MARK, flatten
from widedeep.core.errors import InputError, located, suggest
from widedeep.data.examples import examples_of
from widedeep.workflows.sweeps.parameters import Condition, Parameter, override_text
from widedeep.workflows.sweeps.space import ABSENT, DEPTH, UNITS, Base, Space, Values, is_layer_key, layer_of

_UNSEARCHABLE = {
    "name": "a study's trials share one MLflow experiment",
    "sweep": "it selects the study itself",
    "training.threads": "a process can set its threads only once",
}
_CONTEXTS_TRIED = 20


def plan_space(context: HydraContext, master: DictConfig, params: Mapping[str, Any], arguments: Sequence[str]) -> Space:
    """The space of the sweep file's `params`, changed by the command line's `arguments`. Bad ones are refused."""
    parser = OverridesParser.create(config_loader=context.config_loader)
    given, conditions = _read_params(parser, params)
    for override in parser.parse_overrides(list(arguments)):
        given = {
            key: earlier for key, earlier in given.items() if key in _typed(arguments) or not _fixes(override, key)
        }
        given[_key(override)] = override

    searched = {}
    for key, override in given.items():
        if override.is_sweep_override():
            with located(f"{key}={override.get_value_string()}"):
                searched[key] = Parameter.parse(override, conditions.get(key, ()))
    if not searched:
        raise InputError("There is nothing to search. List keys under hydra.sweeper.params, or add KEY=choice(A,B).")
    fixed = {key: override for key, override in given.items() if key not in searched}
    texts = tuple(str(override.input_line) for key, override in fixed.items() if not is_layer_key(key))
    layers = {key: override.value() for key, override in fixed.items() if is_layer_key(key)}

    def compose(extra: Sequence[str]) -> Base:
        return base_of(context.config_loader.load_sweep_config(master, [*texts, *extra]))

    _refuse_unsearchable(searched, layers)
    groups = tuple(key for key in searched if _is_group(context, key, searched[key]))
    bases = {}
    for options in itertools.product(*((ABSENT, *searched[group].choices) for group in groups)):
        chosen = [(searched[group], option) for group, option in zip(groups, options, strict=True)]
        bases[options] = compose([f"{p.prefix}{p.key}={override_text(o)}" for p, o in chosen if o is not ABSENT])
    space = Space(_in_order(searched, groups), groups, bases, texts, layers)
    space.config({})
    for parameter in space.parameters:
        _check_keys(space, parameter)
    for parameter in space.parameters:
        _check_values(space, parameter)
    return space


def base_of(composed: DictConfig) -> Base:
    """What Hydra composed, without its own section and with the interpolations left as they are."""
    content: Any = OmegaConf.to_container(composed, resolve=False)
    content.pop(STUDY_MARK, None)
    choices = content.pop("hydra")["runtime"]["choices"]
    return Base(content, {group: option for group, option in choices.items() if not group.startswith("hydra/")})


def refuse_unfair_metric(keys: Iterable[str], config: Config, metric: str, place: str) -> None:
    """`place` names the metric. The ranking loss is among the candidates, so it falls as retrieval finds fewer."""
    keys = list(keys)
    if metric == "cost" and (priced := next((key for key in keys if key.startswith("decision.costs")), None)):
        raise InputError(
            "the cost would favour the trials whose mistakes are priced lowest.", place=priced, fix="Give it one value"
        )
    changed = next(filter(examples_of(config.data).changes_loss, keys), None)
    if changed and metric in ("loss", "average_loss"):
        cause = f"this changes the candidates, and {metric} favours those that are fewer or worse."
        raise InputError(cause, place=changed, setting=f"{place}={config.data.make_task().metrics[0].name}")


def _key(override: Override) -> str:
    return override.get_key_element().lstrip("+")


def _typed(arguments: Sequence[str]) -> set[str]:
    return {argument.partition("=")[0].lstrip("+") for argument in arguments}


def _fixes(override: Override, key: str) -> bool:
    """Whether an override on the command line takes the place of a parameter of the sweep file."""
    name = override.key_or_group
    return name == key or (name == UNITS and is_layer_key(key))


def _read_params(
    parser: OverridesParser, params: Mapping[str, Any]
) -> tuple[dict[str, Override], dict[str, list[Condition]]]:
    given, conditions = {}, {}
    for key, entry in params.items():
        place = f"hydra.sweeper.params.{key}"
        if entry is None:  # removes a parameter of an inherited file
            continue
        entry = entry if isinstance(entry, dict) else {"search": entry}
        if "search" not in entry or set(entry) - {"search", "when"}:
            fix = "Write KEY: VALUES with a dotted key, or KEY: {search: VALUES, when: CONDITION}"
            raise InputError("this is no parameter.", place=place, fix=fix)
        text = entry["search"] if isinstance(entry["search"], str) else override_text(entry["search"])
        try:
            override = parser.parse_override(f"{key}={text}")
        except HydraException as error:
            raise InputError(f"{text!r} can't be read: {str(error).splitlines()[0]}", place=place) from None
        if entry.get("when") and not override.is_sweep_override():
            raise InputError(f"only a searched key has a condition. Write choice({text}).", place=place)
        given[_key(override)] = override
        with located(f"{place}.when"):
            conditions[_key(override)] = [Condition.parse(item) for item in as_list(entry.get("when"))]
    return given, conditions


def _refuse_unsearchable(searched: Mapping[str, Parameter], fixed_layers: Values) -> None:
    for key in searched:
        if key in _UNSEARCHABLE or key.startswith(("hydra.", "hydra/", "~")):
            raise InputError(f"{key} can't be searched: {_UNSEARCHABLE.get(key, 'it is no setting of the model')}.")
    if UNITS in searched and (other := next(filter(is_layer_key, [*searched, *fixed_layers]), None)):
        raise InputError(f"{UNITS} and {other} both set the layers. Search only one of them.")


def _is_group(context: HydraContext, key: str, parameter: Parameter) -> bool:
    options = [] if "." in key else context.config_loader.get_group_options(key.partition("@")[0])
    if not options:
        return False
    for choice in parameter.choices or ["a range"]:
        if choice is not None and choice not in options:
            raise InputError(f"the group has no option {choice!r}. {suggest(choice, options)}", place=key)
    return True


def _in_order(searched: Mapping[str, Parameter], groups: Sequence[str]) -> tuple[Parameter, ...]:
    """The parameters, each after the config groups and the keys that its conditions name."""

    def needs(key: str) -> list[str]:
        keys = [condition.key for condition in searched[key].conditions if condition.key != key]
        keys += [DEPTH] * bool(layer_of(key))
        return [other for other in (*keys, *(() if key in groups else groups)) if other in searched]

    try:
        TopologicalSorter({key: needs(key) for key in searched}).prepare()
    except CycleError as error:
        raise InputError(f"The conditions of {' and '.join(error.args[1][1:])} go round in a circle.") from None

    def with_needs(key: str) -> list[str]:
        return [*(earlier for other in needs(key) for earlier in with_needs(other)), key]

    return tuple(searched[key] for key in dict.fromkeys(key for last in searched for key in with_needs(last)))


def _check_keys(space: Space, parameter: Parameter) -> None:
    def exists(key: str) -> bool:
        return is_layer_key(key) or any(base.get(key) is not ABSENT for base in space.bases.values())

    known = [*flatten(space.base({}).settings), *space.base({}).choices, DEPTH, "model.width_1"]
    searched = {other.key: other for other in space.parameters}
    # The keys of a section that is switched off, such as model.trees, can't be looked up.
    is_off = any(c.key not in searched and not c.holds(space.base({}).get(c.key)) for c in parameter.conditions)
    if not parameter.prefix and not is_off and not exists(parameter.key):
        hint = suggest(parameter.key, known)
        hint = "" if hint.startswith("Choose") else f" {hint}"
        raise InputError(f"There is no key {parameter.key!r} to search.{hint} To add one, write +{parameter.key}.")
    for condition in parameter.conditions:
        if condition.key not in searched and not exists(condition.key):
            hint = suggest(condition.key, known)
            raise InputError(f"The condition of {parameter.key} names {condition.key!r}, which is no key. {hint}")
    layer = layer_of(parameter.key)
    is_beyond = layer and all(base.get(parameter.key) is ABSENT for base in space.bases.values())
    if is_beyond and DEPTH not in searched and DEPTH not in space.fixed_layers:
        raise InputError(f"{UNITS} has no layer {layer}. Search {DEPTH} too, or add the layer.", place=parameter.key)


def _check_values(space: Space, parameter: Parameter) -> None:
    """Refuse a value that makes no valid config, alone or with other parameters' values."""
    for value in parameter.extremes():
        problem = None
        for values in _contexts(space, parameter, value):
            try:
                space.config(values)
                break
            except InputError as error:
                problem = problem or error
        else:
            if problem:
                advice = " For whole numbers, write int(interval(LOW, HIGH))." * ("valid integer" in str(problem))
                raise InputError(f"The search over {parameter.key} reaches a value that is refused. {problem}{advice}")


def _contexts(space: Space, parameter: Parameter, value: Any) -> list[Values]:
    """Trials that have this value: one that is otherwise the current config, and then some at the extremes."""
    draws = random.Random(0)

    def with_others(choose: Callable[[Parameter], Any]) -> Values:
        return space.draw(lambda other: value if other is parameter else choose(other))

    trials = [with_others(lambda other: space.base({}).get(other.key))]
    trials += [with_others(lambda other: draws.choice(other.extremes())) for _ in range(_CONTEXTS_TRIED)]
    return [values for values in trials if parameter.key in values]
