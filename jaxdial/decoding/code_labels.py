"""What a signature calls a user's function, so that replies are not reused once it has changed."""

import dis
import hashlib
import inspect
from collections.abc import Iterator
from functools import partial
from pathlib import PurePath
from types import CodeType, FunctionType
from typing import Any

from jaxdial.search.strategies import Strategy

# What a call cannot change, as it may a list that it appends to.
_CONSTANTS = (str, bytes, int, float, type(None), PurePath, Strategy)


def label_of(function: Any) -> str:
    """`NAME@HASH`. The hash is of its code, and of the constants and own functions that it uses."""
    named = function.func if isinstance(function, partial) else function
    name = getattr(named, "__name__", type(named).__name__)
    parts = "\0".join(_parts(function, seen=set()))
    return f"{name}@{hashlib.sha256(parts.encode(errors='replace')).hexdigest()[:8]}"


def _parts(value: Any, seen: set[int]) -> Iterator[str]:
    if isinstance(value, _CONSTANTS):
        yield repr(value)
    elif isinstance(value, frozenset):
        yield from sorted(map(repr, value))
    elif isinstance(value, tuple) or id(value) not in seen:
        seen.add(id(value))
        for inner in _made_of(value):
            yield from _parts(inner, seen)


def _made_of(value: Any) -> list[Any]:
    if isinstance(value, tuple):
        return list(value)
    if isinstance(value, CodeType):
        return [value.co_code, value.co_names, value.co_consts]
    if isinstance(value, FunctionType):
        defaults = (value.__defaults__, *(value.__kwdefaults__ or {}).items())
        nonlocals, state = inspect.getclosurevars(value).nonlocals, _assigned_in(value)
        enclosed = [one for name, one in nonlocals.items() if name not in state]
        return [value.__code__, defaults, *enclosed, *_globals_used(value, value.__code__)]
    if isinstance(value, partial):
        return [value.func, value.args, *value.keywords.items()]
    if inspect.ismethod(value):
        return [value.__func__, *_settings_of(value.__self__, value.__func__)]
    if callable(value) and not inspect.isclass(value):
        code = getattr(value, "__wrapped__", type(value).__call__)
        return [code if isinstance(code, FunctionType) else None, *_settings_of(value, code)]
    return [type(value).__qualname__]


def _globals_used(function: FunctionType, code: CodeType) -> Iterator[Any]:
    """Those of its module's constants and functions that it names. Libraries are left out."""
    state = _assigned_in(function)
    for name in code.co_names:
        if name in state:
            continue
        value = function.__globals__.get(name)
        is_own = isinstance(value, FunctionType) and value.__globals__ is function.__globals__
        if is_own or isinstance(value, (*_CONSTANTS, tuple)):
            yield value
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _globals_used(function, inner)


def _settings_of(owner: Any, method: Any) -> list[tuple[str, Any]]:
    attributes, state = getattr(owner, "__dict__", {}).items(), _assigned_in(method)
    return [(name, x) for name, x in attributes if isinstance(x, _CONSTANTS) and name not in state]


def _assigned_in(function: Any) -> set[str]:
    """The names of what it changes as it runs, such as a count of calls. Those are no settings."""
    steps = dis.get_instructions(function) if isinstance(function, FunctionType) else ()
    return {x.argval for x in steps if x.opname in ("STORE_GLOBAL", "STORE_DEREF", "STORE_ATTR")}
