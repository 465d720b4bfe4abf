"""Searches a language model's checkpoint, for `python -m fp8opt.convert --budget`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import torch
import tqdm
import transformers

from fp8opt._errors import Error
from fp8opt._search.plan import Plan
from fp8opt.torch._search import search

_BATCHES, _ROWS, _LENGTH = 24, 4, 128
_ROWS_AT_ONCE = 32


class Budget(NamedTuple):
    share: float
    # A file of text. Without one, the model writes its own.
    text: str | None


def _read_rows(path: str, folder: Path, length: int) -> torch.Tensor:
    try:
        text = Path(path).read_text("utf-8-sig")
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
    except (OSError, ValueError) as error:
        raise Error(f"cannot read '{path}' as UTF-8 with the model's tokenizer: {error}") from None
    ids = torch.tensor(tokenizer(text, add_special_tokens=False, verbose=False).input_ids)
    if len(ids) < (least := 2 * _ROWS * length):
        raise Error(
            f"'{path}' has {len(ids)} tokens, but a search needs {least}, and uses up to "
            f"{_BATCHES * _ROWS * length}"
        )
    rows = ids.unfold(0, length, length)
    return rows[torch.randperm(len(rows))[: min(len(rows) // _ROWS, _BATCHES) * _ROWS]]


@torch.no_grad()
def _write_rows(model: Any, length: int) -> torch.Tensor:
    """Plain samples, whatever the model's settings for `generate` are."""
    model.generation_config = transformers.GenerationConfig(
        do_sample=True, top_k=0, max_length=length, remove_invalid_values=True
    )
    starts = torch.randint(model.config.get_text_config().vocab_size, (_BATCHES * _ROWS, 1))
    parts = tqdm.tqdm(starts.split(_ROWS_AT_ONCE), "Writing text", leave=False, unit="batch")
    return torch.cat([model.generate(x, attention_mask=torch.ones_like(x)) for x in parts])


def _find_loss(model: Any, rows: torch.Tensor) -> torch.Tensor:
    return model(rows, labels=rows, use_cache=False).loss


def search_checkpoint(
    skeleton: Any, folder: Path, budget: Budget, given: Mapping[str, Any], recipe: str
) -> Plan:
    """`recipe` is the format's own. Only a plan that converts something is returned."""
    if not skeleton.can_generate() or skeleton.config.is_encoder_decoder:
        raise Error(
            f"--budget takes a causal language model, not {type(skeleton).__name__}; call "
            "fp8opt.torch.search with a loss of your own, and give its recipe file to --config"
        )
    model = type(skeleton).from_pretrained(folder)
    length = min(_LENGTH, getattr(model.config, "max_position_embeddings", None) or _LENGTH)
    with torch.random.fork_rng():
        torch.manual_seed(0)
        rows = (
            _read_rows(budget.text, folder, length) if budget.text else _write_rows(model, length)
        )
    plan = search(
        model,
        _find_loss,
        rows.split(_ROWS),
        budget=budget.share,
        recipes=given["recipe"] or recipe,
        weight_only=bool(given["weight_only"]),
        include=given["include"],
        exclude=given["exclude"],
        # One token at a time takes as long as the weights' bytes do, on any device.
        target="cpu",
        batch_scale=1 / (_ROWS * length),
    )
    if not plan.gain:
        raise Error(f"no layer fits the budget {budget.share}, so there is nothing to write")
    return plan
