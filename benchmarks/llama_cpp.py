"""llama.cpp as a peer, through its own `llama-batched-bench`.

That program decodes several sequences after one shared prompt, and chooses no tokens. So its time
leaves out the sampling that the other peers' times include.
"""

import json
import os
import subprocess
from pathlib import Path

PROGRAM = "llama-batched-bench"


def seconds_for(path: Path, prompt: int, replies: int, tokens: int, flags: list[str]) -> float:
    """The time that llama.cpp reports for the prompt and the replies, without loading."""
    context = replies * (prompt + tokens + 256)
    command = [PROGRAM, "-m", path, "-t", os.cpu_count(), "-c", context, "-pps", *flags]
    command += ["-npp", prompt, "-ntg", tokens, "-npl", replies, "--output-format", "jsonl"]
    done = subprocess.run([*map(str, command)], capture_output=True, text=True, check=True)
    (line,) = [line for line in (done.stdout + done.stderr).splitlines() if line.startswith("{")]
    return json.loads(line)["t"]
