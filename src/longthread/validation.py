"""Checks options against their type hints, so that a hint is the only statement of what is valid.

A hint is evaluated when its option is first given, so options that are left out cost nothing.
"""

from __future__ import annotations

import dataclasses
import difflib
import enum
import functools
import inspect
import numbers
import sys
from collections.abc import Callable, Collection, Iterable, Mapping
from types import NoneType, SimpleNamespace, UnionType
from typing import (
    TYPE_CHECKING,
    Annotated,
    Any,
    ClassVar,
    Literal,
    NamedTuple,
    Protocol,
    TypeVar,
    Union,
    cast,
    get_args,
    get_origin,
    get_type_hints,
)

import msgspec
from msgspec import Meta

from longthread.errors import ConfigError

F = TypeVar("F", bound=Callable[..., Any])

PositiveInt = Annotated[int, Meta(ge=1)]
NonNegativeInt = Annotated[int, Meta(ge=0)]
PositiveFloat = Annotated[float, Meta(gt=0)]
NonNegativeFloat = Annotated[float, Meta(ge=0)]
Ratio = Annotated[float, Meta(gt=0, le=1)]

# The similarity from which a name is taken for a misspelling, where unknown names are allowed.
NEAR_MISS = 0.8
ANY_OTHER = "*"  # the key of the advice for every unknown name that has none of its own

_TYPE_NAMES: dict[object, str] = {
    bool: "a boolean",
    int: "a whole number",
    float: "a number",
    str: "text",
    dict: "a dict",
    Mapping: "a mapping",
    Callable: "a function",
}
_BOUND_NAMES = {"ge": "at least", "gt": "above", "le": "at most"}


def check_value(name: str, value: Any, hint: Any) -> Any:
    """Return the value if it fits the hint, with a number converted to the type that is hinted.

    The error never quotes text, which could be a key.
    """
    alternatives = _alternatives(hint)
    for alternative in alternatives:
        try:
            return _convert(value, alternative)
        except (msgspec.ValidationError, TypeError, OverflowError):
            continue
    kinds = [_without_metadata(alternative)[0] for alternative in alternatives]
    complaint = f"{name} must be {_describe(hint)}"
    if isinstance(value, numbers.Real) and (int in kinds or float in kinds):
        complaint += f", not {value}"
    elif isinstance(value, str) and (choices := [c for kind in kinds for c in _choices(kind)]):
        complaint += _did_you_mean(value, choices)
    elif not isinstance(value, str | list | tuple | set | dict):  # these may only hold a wrong part
        complaint += f", not {'None' if value is None else type(value).__name__}"
    raise ConfigError(complaint)


def check_options(
    owner: str, given: Mapping[str, Any], declared: type, advice: Mapping[str, str] | None = None
) -> dict[str, Any]:
    """Check keyword arguments against the TypedDict that declares them, and return them."""
    check_names(owner, given, declared.__annotations__, advice)
    return {name: check_value(name, value, _hint(declared, name)) for name, value in given.items()}


def check_names(
    owner: str,
    given: Iterable[str],
    known: Collection[str],
    advice: Mapping[str, str] | None = None,
) -> None:
    """Refuse an unknown name. `advice` says what to use for names that other libraries have."""
    for name in given:
        if name in known:
            continue
        advice = advice or {}
        if name in advice:
            remedy = f": {advice[name]}"
        elif ANY_OTHER in advice:  # the name may be meant as it is, however near to one of ours
            remedy = f"{_did_you_mean(name, known) or '.'} {advice[ANY_OTHER]}"
        else:
            remedy = _did_you_mean(name, known) or f": it takes {', '.join(known)}"
        raise ConfigError(f"{owner} has no option {name!r}{remedy}")


def checked(*, skip: Collection[str] = ()) -> Callable[[F], F]:
    """Make a function, or a class's constructor, check its named arguments against their hints.

    Args:
        skip: The parameters that take more than a hint can say, and are checked elsewhere.
    """

    def decorate(target: Any) -> Any:
        if isinstance(target, type):
            cast(Any, target).__init__ = decorate(cast(Any, target).__init__)
            return target
        signature = inspect.getfullargspec(target)
        parameters = [name for name in signature.args + signature.kwonlyargs if name != "self"]
        hinted = frozenset(parameters).difference(skip)

        def check(name: str, value: Any) -> Any:
            return check_value(name, value, _hint(target, name)) if name in hinted else value

        def check_name(name: str) -> None:
            """The function checks its `**options` itself, but would not suggest a parameter."""
            if signature.varkw:
                (declared,) = get_args(_hint(target, signature.varkw))
                if name in declared.__annotations__ or not nearest(name, parameters, NEAR_MISS):
                    return
            check_names(target.__qualname__.removesuffix(".__init__"), [name], parameters)

        @functools.wraps(target)
        def call(*args: Any, **keywords: Any) -> Any:
            if not hinted.isdisjoint(signature.args[: len(args)]):
                args = (*map(check, signature.args, args), *args[len(signature.args) :])
            for name, value in keywords.items():
                if name not in parameters:
                    check_name(name)
                keywords[name] = check(name, value)
            return target(*args, **keywords)

        return call

    return decorate


class Default(NamedTuple):
    """The default of a key in a TypedDict, as in `quality: Annotated[int, Default(85)]`."""

    value: object


@dataclasses.dataclass(frozen=True, init=False)
class CheckedOptions:
    """A frozen dataclass that takes its fields from a TypedDict.

    Only a TypedDict can type `**options`, so this lets it be the one declaration of each option.
    An option's default is None unless its hint has a `Default`.
    """

    _declared_by: ClassVar[type]

    def __init_subclass__(cls, declared_by: type | None = None) -> None:
        if declared_by is None:
            return
        cls._declared_by = declared_by
        cls.__annotations__ = get_type_hints(declared_by, include_extras=True)
        for name, hint in cls.__annotations__.items():
            defaults = (m.value for m in _without_metadata(hint)[1] if isinstance(m, Default))
            setattr(cls, name, next(defaults, None))
        dataclasses.dataclass(cls, frozen=True, init=False)

    def __init__(self, owner: str, given: Mapping[str, Any]) -> None:
        if given:
            vars(self).update(check_options(owner, given, self._declared_by))

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...


def nearest(word: str, known: Iterable[str], similarity: float = 0.6) -> str | None:
    """The known word that this one may be a misspelling of. The default is difflib's own."""
    return next(iter(difflib.get_close_matches(word, list(known), 1, similarity)), None)


def _did_you_mean(word: str, known: Iterable[str]) -> str:
    meant = nearest(word, known)
    return f"; did you mean {meant}?" if meant else ""


@functools.cache
def _hint(owner: Any, name: str) -> Any:
    """Evaluate one hint alone, as the others may name what is imported only for type checkers."""
    holder = SimpleNamespace(__annotations__={name: owner.__annotations__[name]})
    scope = getattr(owner, "__globals__", None) or vars(sys.modules[owner.__module__])
    return get_type_hints(holder, scope, {}, include_extras=True)[name]


def _without_metadata(hint: Any) -> tuple[Any, tuple[Any, ...]]:
    return (hint.__origin__, hint.__metadata__) if get_origin(hint) is Annotated else (hint, ())


def _alternatives(hint: Any) -> tuple[Any, ...]:
    kind, _ = _without_metadata(hint)
    return get_args(kind) if get_origin(kind) in (Union, UnionType) else (hint,)


def _choices(kind: Any) -> tuple[Any, ...]:
    if isinstance(kind, enum.EnumType):
        return tuple(member.value for member in cast(Iterable[enum.Enum], kind))
    return get_args(kind) if get_origin(kind) is Literal else ()


def _convert(value: Any, hint: Any) -> Any:
    """Raises TypeError or ValidationError. Objects and containers are returned as they are."""
    kind, _ = _without_metadata(hint)
    if kind in (int, float) and isinstance(value, numbers.Real) and not isinstance(value, bool):
        # People write 1e5 for a count, and NumPy has number types of its own.
        is_whole = isinstance(value, numbers.Integral) or (kind is int and value % 1 == 0)
        value = int(cast(float, value)) if is_whole else float(value)
    if kind in (bool, int, float, str) or _choices(kind):
        msgspec.convert(value, hint)
    elif kind is not Any and not _is_instance(value, get_origin(kind) or kind, get_args(kind)):
        raise TypeError
    return value


def _is_instance(value: Any, kind: type, item_hints: tuple[Any, ...]) -> bool:
    if Protocol in cast(tuple[Any, ...], kind.__bases__):
        return all(hasattr(value, name) for name in vars(kind) if not name.startswith("_"))
    if not isinstance(value, kind):
        return False
    if not (item_hints and issubclass(kind, Collection)):  # to read an iterator would use it up
        return True
    items: Any = value.values() if isinstance(value, Mapping) else value
    return not isinstance(value, str) and all(_fits(item, item_hints[-1]) for item in items)


def _fits(value: Any, hint: Any) -> bool:
    try:
        check_value("", value, hint)
    except ConfigError:
        return False
    return True


def _describe(hint: Any) -> str:
    kind, metadata = _without_metadata(hint)
    meta = next((m for m in metadata if isinstance(m, Meta)), Meta())
    if meta.description:
        return meta.description
    if len(alternatives := _alternatives(hint)) > 1:
        return " or ".join(_describe(each) for each in alternatives if each is not NoneType)
    if choices := _choices(kind):
        return f"one of {', '.join(map(repr, choices))}"
    origin, item_hints = get_origin(kind) or kind, get_args(kind)
    if item_hints and issubclass(origin, Collection):
        text = _TYPE_NAMES.get(origin, "a list")
        return text if item_hints[-1] is Any else f"{text} (each value {_describe(item_hints[-1])})"
    text = _TYPE_NAMES.get(origin) or f"an instance of {origin.__name__}"
    bounds = [(words, getattr(meta, key)) for key, words in _BOUND_NAMES.items()]
    limits = " and ".join(f"{words} {bound:,}" for words, bound in bounds if bound is not None)
    return f"{text} that is {limits}" if limits else text
