"""A mock judge of the replies of `reply_set`, and its files."""

import json
import re

from tests.study.trials.helpers import toml


def verdict(answer):
    return json.dumps({"reason": "So it is.", "answer": answer})


def material(request):
    return json.loads(request.messages[-1]["content"])


def by_number(request):
    """The higher a system's number, the better. System 0 is wrong, and every chat gets a 3."""
    instructions, shown = request.messages[0]["content"], material(request)
    numbers = [int(n) for n in re.findall(r"Answer (\d+)", json.dumps(shown))]
    if "is a short text" in instructions:
        return verdict("It is shorter.")
    if len(numbers) == 2:
        return verdict("A" if numbers[0] > numbers[1] else "B")
    if '"yes" or "no"' in instructions:
        return verdict("yes" if numbers == [0] else "no")
    return verdict(numbers[0] + 1 if numbers else 3)


def judge_table(endpoint, name="mock", **settings):
    """One request at a time, so that a script's responses go to known questions."""
    return {"name": name, "base_url": endpoint.url, "model": "m", "concurrency": 1} | settings


def add_judge(folder, table):
    with (folder / "study.toml").open("a") as config:
        config.write("\n[[judges]]\n")
        config.writelines(f"{key} = {toml(value)}\n" for key, value in table.items())
    return folder


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def stored(folder, name="mock"):
    return list(map(json.loads, (folder / f"verdicts/{name}.jsonl").read_text().splitlines()))
