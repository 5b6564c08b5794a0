import jax
import numpy as np
import torch
import transformers

from jaxdial.models.batching import pad


def save_random(config, folder, dtype=torch.float32):
    """Save a model with random weights in several files, and return it as transformers loads it."""
    torch.manual_seed(0)
    made = transformers.AutoModelForCausalLM.from_config(config)
    for parameter in made.parameters():
        torch.nn.init.normal_(parameter, std=0.3)
    made.to(dtype).save_pretrained(folder, max_shard_size="30KB")
    return transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)


def assert_same_logits(decoder, peer, prompt, continuation):
    """Of the prompt's last token and of each later one, through `start` and `step`."""

    def read(model, context, tokens):
        memory, state = model.start(context, len(tokens) - 1)

        def step(state, given):
            return model.step(memory, state, *given)[::-1]

        return jax.lax.scan(step, state, (tokens, np.arange(len(tokens), dtype=np.int32)))[1]

    context = pad([prompt], 1, decoder.model.width(len(prompt)), decoder.model.padding)[0]
    ours = jax.jit(read)(decoder.stepper, context, np.array([0, *continuation], np.int32))
    with torch.inference_mode():
        theirs = peer(torch.tensor([prompt + continuation])).logits[0, len(prompt) - 1 :]
    print(f"largest difference in logits: {np.abs(ours - theirs.numpy()).max():.1e}")
    np.testing.assert_allclose(ours, theirs, atol=1e-3, rtol=0)


def forced_log_prob(peer, prompt, reply):
    with torch.inference_mode():
        logits = peer(torch.tensor([prompt + reply[:-1]]), logits_to_keep=len(reply)).logits[0]
    return float(logits.log_softmax(-1)[range(len(reply)), reply].sum())
