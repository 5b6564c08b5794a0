"""The examples in the README and the docs that download a model do what they show."""

import re
import shlex
import subprocess
import sys

import pytest

from tests.test_docs import ON_THE_HUB, assert_shows, blocks

EXAMPLES = [block for block in blocks("console") if ON_THE_HUB in block.values[0]]


@pytest.mark.parametrize("block", EXAMPLES)
def test_commands_print_what_is_shown(block, smollm2):
    (command,) = re.split(r"^\$ jaxdial ", block, flags=re.MULTILINE)[1:]
    line, _, shown = command.partition("\n")
    done = subprocess.run(
        [sys.executable, "-m", "jaxdial", *shlex.split(line)], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert_shows(shown, done.stdout)
