"""Turns dataclasses into plain JSON values and back, checking types on the way in."""

from __future__ import annotations

import dataclasses
import math
import types
import typing
from collections.abc import Callable
from functools import cache
from typing import Any, Literal, TypeVar

T = TypeVar("T")
_Decoder = Callable[[Any], Any]
_LARGEST_INTEGER = 1 << 64


def encode(value: Any, *, compact: bool = False) -> Any:
    """Plain lists and dicts for `value`. `compact` leaves out fields that hold their default."""
    if dataclasses.is_dataclass(value):
        defaults = _defaults(typing.cast(Any, type(value))) if compact else {}
        return {
            name: encode(item, compact=compact)
            for name, item in vars(value).items()
            if name not in defaults or defaults[name] != item
        }
    if isinstance(value, (list, tuple)):
        return [encode(item, compact=compact) for item in value]
    if isinstance(value, dict):
        return {key: encode(item, compact=compact) for key, item in value.items()}
    return value


def decode(kind: type[T], value: Any) -> T:
    """Build a `kind` from parsed JSON. Unknown keys are skipped; a misfit raises ValueError."""
    return typing.cast(T, _decoder(typing.cast(Any, kind))(value))


@cache
def _defaults(kind: Any) -> dict[str, Any]:
    found = {}
    for field in dataclasses.fields(kind):
        if field.default is not dataclasses.MISSING:
            found[field.name] = field.default
        elif field.default_factory is not dataclasses.MISSING:
            found[field.name] = field.default_factory()
    return found


@cache
def _decoder(hint: Any) -> _Decoder:
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin in (types.UnionType, typing.Union):
        (present,) = (_decoder(option) for option in arguments if option is not type(None))
        return lambda value: None if value is None else present(value)
    if origin is list:
        item = _decoder(arguments[0])
        return lambda value: [item(entry) for entry in _expect(value, list)]
    if origin is dict:
        item = _decoder(arguments[1])
        return lambda value: {key: item(entry) for key, entry in _expect(value, dict).items()}
    if origin is Literal:
        return lambda value: _choice(value, arguments)
    if dataclasses.is_dataclass(hint):
        return _object_decoder(hint)
    plain: dict[Any, _Decoder] = {int: _integer, float: _number, str: _text}
    return plain.get(hint) or (lambda value: _expect(value, hint))


def _object_decoder(kind: Any) -> _Decoder:
    fields = {name: _decoder(hint) for name, hint in typing.get_type_hints(kind).items()}
    required = fields.keys() - _defaults(kind).keys()

    def build(value: Any) -> Any:
        if not required <= _expect(value, dict).keys():
            raise ValueError(f"{kind.__name__} lacks {min(required - value.keys())!r}")
        return kind(**{key: fields[key](item) for key, item in value.items() if key in fields})

    return build


def _expect(value: Any, kind: type) -> Any:
    if type(value) is not kind:
        raise ValueError(f"expected {kind.__name__}, found {type(value).__name__}")
    return value


def _text(value: Any) -> Any:
    """JSON can spell half of a surrogate pair, which no path and no stream takes."""
    try:
        _expect(value, str).encode("utf-8", "surrogateescape")
    except UnicodeEncodeError:
        return value.encode("utf-8", "backslashreplace").decode()
    return value


def _integer(value: Any) -> Any:
    if type(value) is not int or abs(value) > _LARGEST_INTEGER:
        raise ValueError("expected an integer within 64 bits")
    return value


def _number(value: Any) -> float:
    if type(value) is not float:
        return float(_integer(value))
    if not math.isfinite(value) or abs(value) > _LARGEST_INTEGER:
        raise ValueError("a number is out of range")
    return value


def _choice(value: Any, options: tuple[Any, ...]) -> Any:
    if value not in options:
        raise ValueError(f"expected one of {', '.join(map(str, options))}")
    return value
