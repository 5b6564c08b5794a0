"""Refusing at the start a run that cannot fit in memory."""

import math
from typing import TYPE_CHECKING, Any

from jaxdial.models.transformers.checkpoint import stored_shapes, weight_files
from jaxdial.support.errors import JaxdialError
from jaxdial.support.memory import free_bytes
from jaxdial.training.pretrained.step import TuningPlan

if TYPE_CHECKING:
    from jaxdial.models.transformers.language_model import LanguageModel

_FLOAT32 = 4
# While safetensors makes a file's content, it holds that twice.
_COPIES_OF_A_FILE = 2


def require_room_for_weights(model: "LanguageModel", plan: TuningPlan) -> None:
    """Before any weight is read: what the run needs however short its conversations are."""
    one_copy = _FLOAT32 * sum(map(math.prod, stored_shapes(model.folder).values()))
    if plan.tuning.lora:
        held = sum(path.stat().st_size for path in weight_files(model.folder))
        gradient, for_writing = 0, one_copy + _COPIES_OF_A_FILE * one_copy  # the merged model
        cure = "Take a smaller model."
    else:
        # The weights, Adam's two moments, and any average.
        held = one_copy * (4 if plan.training.average_decay else 3)
        gradient, for_writing = one_copy, _COPIES_OF_A_FILE * held
        cure = "Pass --lora 16, or take a smaller model."
    needed = _on_all_devices(held + gradient, plan)
    if _is_cpu(plan):
        needed = max(needed, _on_all_devices(held, plan) + for_writing)
    _require(needed, plan, f"Fine-tuning {model.name} would need at least", cure)


def has_room_for_steps(program: Any, plan: TuningPlan) -> bool:
    """With the weights in memory: whether what the compiled step takes beside them is free."""
    return _bytes_of_a_step(program, plan) <= free_bytes(plan.mesh.local_devices[0])


def require_room_for_steps(program: Any, plan: TuningPlan) -> None:
    """Raise `JaxdialError` unless `has_room_for_steps`."""
    cure = f"Lower --max-context (now {plan.tuning.max_context:,})"
    cure += "." if plan.tuning.lora else ", or pass --lora 16."
    _require(_bytes_of_a_step(program, plan), plan, "A step would need another", cure)


def _bytes_of_a_step(program: Any, plan: TuningPlan) -> int:
    analysis = program.memory_analysis()
    # Its results take the place of its arguments.
    return _on_all_devices(analysis.temp_size_in_bytes if analysis else 0, plan)


def _is_cpu(plan: TuningPlan) -> bool:
    return plan.mesh.local_devices[0].platform == "cpu"


def _on_all_devices(each: int, plan: TuningPlan) -> int:
    """A CPU's devices share one memory."""
    return each * len(plan.mesh.local_devices) if _is_cpu(plan) else each


def _require(needed: int, plan: TuningPlan, subject: str, cure: str) -> None:
    free = free_bytes(plan.mesh.local_devices[0])
    if needed > free:
        raise JaxdialError(
            f"{subject} {needed / 1e9:,.1f} GB of memory, and {free / 1e9:,.1f} GB are free. {cure}"
        )
