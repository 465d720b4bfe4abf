"""Searches a language model's checkpoint, for `python -m fp8opt.convert --budget`."""

import contextlib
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
# In characters. A longer text is sampled, since a tokenizer needs many times a text's memory.
_EXCERPT = 4096


class Budget(NamedTuple):
    share: float
    # A file of text. Without one, the model writes its own.
    text: str | None


def _load_tokenizer(folder: Path) -> Any:
    with contextlib.suppress(OSError, ValueError):
        return transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
    return None


def _add_start(rows: torch.Tensor, tokenizer: Any) -> torch.Tensor:
    """A model whose tokenizer starts each text with a token computes otherwise without it."""
    if tokenizer is None or tokenizer("a").input_ids[:1] != [tokenizer.bos_token_id]:
        return rows
    return torch.nn.functional.pad(rows, (1, 0), value=tokenizer.bos_token_id)


def _read_text(path: str) -> str:
    try:
        text = Path(path).read_text("utf-8-sig")
    except OSError as error:
        raise Error(f"cannot read '{path}': {error.strerror}") from None
    except UnicodeError as error:
        raise Error(f"'{path}' is not plain text in UTF-8: {error}") from None
    if "\0" in text:
        raise Error(f"'{path}' is not plain text in UTF-8: it has zero bytes, as UTF-16 does")
    step = max(len(text) // (_BATCHES * _ROWS), _EXCERPT)
    return "".join(text[start : start + _EXCERPT] for start in range(0, len(text), step))


def _read_rows(path: str, tokenizer: Any, length: int) -> torch.Tensor:
    text = _read_text(path)
    if tokenizer is None:
        raise Error("--text needs the model's tokenizer, and the checkpoint has none that loads")
    ids = torch.tensor(tokenizer(text, add_special_tokens=False, verbose=False).input_ids)
    if len(ids) < (least := 2 * _ROWS * length):
        raise Error(
            f"'{path}' has {len(ids)} tokens, but a search needs {least}, and uses up to "
            f"{_BATCHES * _ROWS * length}"
        )
    # A row that chose the plan could not verify it.
    if len(rows := ids.unfold(0, length, length).unique(dim=0)) < 2 * _ROWS:
        raise Error(f"'{path}' only repeats itself; give text like that which the model will read")
    rows = rows[torch.randperm(len(rows))[: min(len(rows) // _ROWS, _BATCHES) * _ROWS]]
    return _add_start(rows, tokenizer)[:, :length].contiguous()


@torch.no_grad()
def _write_rows(model: Any, tokenizer: Any, length: int) -> torch.Tensor:
    """Plain samples, whatever the model's settings for `generate` are."""
    model.generation_config = transformers.GenerationConfig(
        do_sample=True, top_k=0, max_length=length, remove_invalid_values=True
    )
    starts = torch.randint(model.config.get_text_config().vocab_size, (_BATCHES * _ROWS, 1))
    starts = _add_start(starts, tokenizer)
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
    tokenizer = _load_tokenizer(folder)
    length = min(_LENGTH, getattr(skeleton.config, "max_position_embeddings", None) or _LENGTH)
    with torch.random.fork_rng():
        torch.manual_seed(0)
        # A fault of the text shows before the model has loaded.
        rows = None if budget.text is None else _read_rows(budget.text, tokenizer, length)
        model = type(skeleton).from_pretrained(folder)
        rows = _write_rows(model, tokenizer, length) if rows is None else rows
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
