"""`jaxdial decode`: one message, a chat, a file of dialogues, or two systems talking."""

import sys
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from jaxdial.cli import dialogue_flags, hosts, talking
from jaxdial.cli.decode_tables import check_outputs, show_report
from jaxdial.cli.options import given, with_settings
from jaxdial.cli.search_flags import (
    SEARCH_SETTINGS,
    SELECT_HELP,
    STRATEGY_DEFAULT,
    STRATEGY_HELP,
)
from jaxdial.conversation.dialogues import Context, Dialogue, Example, examples_of
from jaxdial.decoding.selection import selector_of
from jaxdial.decoding.strategies import check_strategies, strategies_for
from jaxdial.dialogues.messages import persona_lines
from jaxdial.models.settings import Precision
from jaxdial.replies.journal import digest, journal_path, resumable_output, written_at_the_end
from jaxdial.support.cache import keep_compiled_programs
from jaxdial.support.errors import JaxdialError
from jaxdial.support.settings import only_with

if TYPE_CHECKING:
    from jaxdial.decoding.decoder import Decoder

_MANY, _SELF = "Many conversations", "Self-chat"
_CONVERSATIONS, _EXCHANGES = 20, 6


def _flag(panel: str, description: str, *names: str, **more: Any) -> Any:
    return Option(*names, help=description, rich_help_panel=panel, **more)


@with_settings(SEARCH_SETTINGS)
def decode(
    message: Annotated[
        list[str] | None,
        Argument(help="The conversation so far, one turn each; the last is yours."),
    ] = None,
    model: Annotated[
        str | None,
        Option(help="A model folder, or a Hugging Face name.", show_default="the bundled model"),
    ] = None,
    strategy: Annotated[
        list[str] | None,
        Option(help=STRATEGY_HELP, show_default=STRATEGY_DEFAULT),
    ] = None,
    select: Annotated[str, Option(help=SELECT_HELP)] = "score",
    persona: Annotated[
        list[str] | None, Option(help="A line of the model's persona. Repeat it for more.")
    ] = None,
    system_prompt: Annotated[
        str | None, Option(help="A chat model's system message. Any persona follows it.")
    ] = None,
    thinking: Annotated[
        bool, Option("--thinking", help="Let a model such as Qwen3 think before it answers.")
    ] = False,
    chat: Annotated[bool, Option("--chat", help="Talk with the model.")] = False,
    precision: Annotated[
        Precision, Option(help="Of the decoder's products. Only float32 is exact.")
    ] = "float32",
    as_json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False,
    data: Annotated[
        Path | None, _flag(_MANY, "Answer every turn of these dialogues, or these prompts.")
    ] = None,
    dataset: Annotated[
        str | None, _flag(_MANY, "In place of --data: convai2, or what `datasets` loads.")
    ] = None,
    dataset_config: dialogue_flags.DatasetConfig = None,
    split: dialogue_flags.Split = None,
    encoding: dialogue_flags.Encoding = None,
    prompts: Annotated[
        bool, _flag(_MANY, "Of a dialogue that ends with the user, answer only that.", "--prompts")
    ] = False,
    replay: Annotated[
        bool, _flag(_MANY, "Let it see its own earlier replies.", "--replay")
    ] = False,
    limit: Annotated[int | None, _flag(_MANY, "Only the first so many replies.", min=1)] = None,
    output: Annotated[Path | None, _flag(_MANY, "Save every candidate, as JSON Lines.")] = None,
    plots: Annotated[
        Path | None, _flag(_MANY, "Draw likelihood and diversity.", metavar="DIR")
    ] = None,
    overwrite: Annotated[
        bool, _flag(_MANY, "Replace --output and --plots.", "--overwrite")
    ] = False,
    resume: Annotated[
        bool, _flag(_MANY, "Go on with this command's unfinished --output.", "--resume")
    ] = False,
    batch_size: Annotated[
        int | None, _flag(_MANY, "Contexts searched at once.", min=1, max=4096)
    ] = None,
    self_chat: Annotated[
        bool, _flag(_SELF, "Two strategies talk, with the personas of any --data.", "--self-chat")
    ] = False,
    conversations: Annotated[
        int | None, _flag(_SELF, "How many.", min=1, max=10**6, show_default=str(_CONVERSATIONS))
    ] = None,
    exchanges: Annotated[
        int | None,
        _flag(_SELF, "Replies of each side.", min=1, max=1000, show_default=str(_EXCHANGES)),
    ] = None,
    partner_model: Annotated[str | None, _flag(_SELF, "The second side's --model.")] = None,
    partner_select: Annotated[str | None, _flag(_SELF, "The second side's --select.")] = None,
    distributed: hosts.Distributed = False,
    coordinator: hosts.Coordinator = None,
    num_processes: hosts.NumProcesses = None,
    process_id: hosts.ProcessId = None,
    **settings: Any,
) -> None:
    """Search for replies: to a MESSAGE, in a --chat, to every turn of --data, or in --self-chat."""
    many = bool(data or dataset or self_chat)
    recorded = many and not self_chat
    several_hosts = bool(distributed or coordinator)
    if sum(map(bool, (message, many, chat))) != 1:
        raise JaxdialError(
            'Pass one of: a message (as in "hi!"), --data FILE, --chat or --self-chat.'
        )
    only_with("a command that has no --data", not data, dataset=dataset)
    only_with("--dataset", dataset, dataset_config=dataset_config, split=split)
    only_with("--data", data, encoding=encoding)
    only_with("a message or --chat", not many, persona=persona)
    only_with("a message or --data", not chat, json=as_json)
    only_with("--data", many, output=output, plots=plots, batch_size=batch_size)
    only_with("--data", many, distributed=distributed, coordinator=coordinator)
    only_with("--data and no --self-chat", recorded, limit=limit, replay=replay, prompts=prompts)
    only_with("--self-chat", self_chat, conversations=conversations, exchanges=exchanges)
    only_with("--self-chat", self_chat, partner_model=partner_model, partner_select=partner_select)
    only_with("--output or --plots", output or plots, overwrite=overwrite)
    only_with("--output, on one host", output and not several_hosts, resume=resume)
    names = strategy or []
    different = check_strategies(names, given(settings))
    if chat and different > 1:
        raise JaxdialError("--chat uses one strategy. Pass one --strategy.")
    if self_chat and different > 2:
        raise JaxdialError("--self-chat has two sides. Pass one --strategy, or two.")
    selector = selector_of(select)
    partners_selector = selector_of(partner_select) if partner_select else selector
    if resume and output and output.is_file() and not overwrite:
        _refuse_finished(output)
    check_outputs(output, plots, overwrite, data)
    source = dialogue_flags.Source(data, encoding, dataset, dataset_config, split)
    opening = tuple(persona_lines(system_prompt or ""))
    examples = _first_examples(source.dialogues(prompts), opening, limit) if recorded else []
    personas = [(*opening, *lines) for lines in source.personas()] if self_chat else []
    persona = [*opening, *(persona or [])]

    with hosts.joined_hosts(distributed, coordinator, num_processes, process_id) as reports:
        decoder = _load(model, precision, thinking, everywhere=many)
        strategies = list(strategies_for(decoder.model, names, given(settings)).values())
        if message:
            return talking.answer(decoder, Context(message, persona), strategies, selector, as_json)
        if chat:
            return talking.chat(decoder, persona, strategies[0], selector)
        from jaxdial.api.recorded import evaluate
        from jaxdial.api.self_chat import let_them_talk
        from jaxdial.api.systems import System

        systems = {one.name: System(decoder, one, selector) for one in strategies}
        if self_chat:
            other = (
                _load(partner_model, precision, thinking, everywhere=True)
                if partner_model
                else decoder
            )
            partners = list(strategies_for(other.model, names, given(settings)).values())[-1]
            sides = systems[strategies[0].name], System(other, partners, partners_selector)
            conversations, exchanges = conversations or _CONVERSATIONS, exchanges or _EXCHANGES
            run = partial(let_them_talk, sides, personas, conversations, exchanges)
            signature = " || ".join(side.signature for side in sides)
        else:
            run = partial(evaluate, systems, examples, replay=replay)
            signature = decoder.signature(strategies, selector)
        with ExitStack() as stack:
            file = journal = None
            if output and not several_hosts:
                decisive = {
                    "--self-chat": self_chat,
                    "--replay": replay,
                    "--conversations": conversations,
                    "--exchanges": exchanges,
                    "--batch-size": batch_size,
                    "the number of examples": len(examples),
                    "the data's checksum": digest(personas or map(_content, examples)),
                    "the signature": signature,
                    "the number of devices": decoder.mesh.size,
                }
                saving = resumable_output(output, decisive, resume, overwrite)
                file, journal = stack.enter_context(saving)
            elif output and reports:
                file = stack.enter_context(written_at_the_end(output))
            report = run(batch_size=batch_size, output=file, journal=journal)
        return show_report(report, as_json, plots) if reports else None


def _refuse_finished(output: Path) -> None:
    if not journal_path(output).exists():
        raise JaxdialError(
            f"{output}: is complete, so there is nothing to resume. `jaxdial select` reports on "
            "saved candidates. To decode again, pass --overwrite or another --output."
        )


def _content(example: Example) -> tuple[Any, ...]:
    return example.episode, example.context, example.reference


def _load(model: str | None, precision: str, thinking: bool, everywhere: bool) -> "Decoder":
    from jaxdial.decoding.decoder import load_decoder
    from jaxdial.support.devices import all_devices, one_device

    keep_compiled_programs()
    mesh = all_devices() if everywhere else one_device()
    return load_decoder(model, precision, mesh, thinking=thinking)


def _first_examples(
    dialogues: list[Dialogue], opening: tuple[str, ...], limit: int | None
) -> list[Example]:
    """Each dialogue's persona begins with the lines of `opening`."""
    opened = (replace(one, persona=(*opening, *one.persona)) for one in dialogues)
    return list(islice(examples_of(opened), limit and min(limit, sys.maxsize)))
