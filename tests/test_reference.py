"""Every public name is on the reference page, and `help` describes each of its arguments."""

import dataclasses
import inspect
import re

import pytest

import jaxdial
import jaxdial.search
from tests.helpers import ROOT


def public_names():
    """Each exported object once, by its shortest name, with its class's methods and properties."""
    found = {}
    for module in (jaxdial, jaxdial.search):
        for name in module.__all__:
            found.setdefault(getattr(module, name), f"{module.__name__}.{name}")
    for owner, prefix in list(found.items()):
        for name, member in vars(owner).items():
            is_code = inspect.isfunction(member) or isinstance(member, property | classmethod)
            is_override = any(hasattr(base, name) for base in getattr(owner, "__bases__", ()))
            if is_code and not is_override and not name.startswith("_"):
                found[getattr(member, "__func__", member)] = f"{prefix}.{name}"
    return {name: thing for thing, name in found.items()}


PUBLIC = public_names()


def arguments(thing):
    """A function's parameters or a record's fields. Users do not construct the other classes."""
    if inspect.isfunction(thing) or dataclasses.is_dataclass(thing) or hasattr(thing, "_fields"):
        return [name for name in inspect.signature(thing).parameters if name not in ("self", "cls")]
    return []


def test_the_page_lists_exactly_the_public_names():
    page = (ROOT / "docs/reference.md").read_text("utf-8")
    exported = {name for name in PUBLIC if name.rpartition(".")[0] not in PUBLIC}
    assert set(re.findall(r"`(jaxdial\.[\w.]+)`", page)) == exported | {"jaxdial.search"}


@pytest.mark.parametrize("name", PUBLIC)
def test_the_docstring_describes_each_argument(name):
    text = inspect.cleandoc(PUBLIC[name].__doc__ or "")
    # A dataclass or a named tuple without a docstring is given its signature as one.
    assert text
    assert not text.startswith(f"{name.rpartition('.')[2]}(")
    if isinstance(PUBLIC[name], type) and issubclass(PUBLIC[name], jaxdial.search.Strategy):
        text += jaxdial.search.Strategy.__doc__
    described = re.findall(r"^ +\*{0,2}(\w+): \S", text, re.MULTILINE)
    assert [argument for argument in arguments(PUBLIC[name]) if argument not in described] == []
