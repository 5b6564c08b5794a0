"""A reader who meets a class's name knows which class it is."""

import ast
from collections import defaultdict

from tests.helpers import ROOT


def test_no_two_modules_define_a_class_of_one_name():
    homes = defaultdict(list)
    for path in (ROOT / "jaxdial").rglob("*.py"):
        for node in ast.parse(path.read_text("utf-8")).body:
            if isinstance(node, ast.ClassDef) and not node.name.startswith("_"):
                homes[node.name].append(path.name)
    assert homes["Comparison"] == ["comparison.py"]
    assert {name: files for name, files in homes.items() if len(files) > 1} == {}
