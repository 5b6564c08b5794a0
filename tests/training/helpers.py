import json

from jaxdial.support.tensors import read_tensors, write_tensors
from jaxdial.training.checkpoint import CHECKPOINT, load_checkpoint
from jaxdial.training.pretrained.packing import NO_TARGET


def as_released(folder, **changes):
    """Make a checkpoint like one of a release that read its data otherwise."""
    record, _ = load_checkpoint(folder)
    history = [line.model_dump() for line in record.history if line.step]
    record = record.model_dump(mode="json", exclude={"best", "release"})
    record |= {"history": history, "data_digest": "read otherwise"} | changes
    tensors, _ = read_tensors(folder / CHECKPOINT)
    write_tensors(folder / CHECKPOINT, tensors, {"format_version": "2", "run": json.dumps(record)})


def lessons(batch):
    """Each target with the tokens that the one before it sees, read off the arrays."""
    found = []
    for tokens, places, ends, sources, targets in zip(*batch, strict=True):
        for source, target in zip(sources, targets, strict=True):
            if target != NO_TARGET:
                seen = [index for index in range(source + 1) if ends[index] > source]
                assert places[seen].tolist() == list(range(len(seen)))
                found.append((tokens[seen].tolist(), target))
    return sorted(found)
