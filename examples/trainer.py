"""Fine-tunes a language model in FP8 with Hugging Face's Trainer, LoRA and checkpointing.

The FP8 run stops halfway and resumes. It runs in PyTorch's own environment.
"""

import argparse
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import peft
import torch
import transformers

import fp8opt.torch
from examples import text

BATCH, LENGTH, LIMIT = 2, 64, 0.005


class _StopAtCheckpoint(transformers.TrainerCallback):
    def on_save(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        control.should_training_stop = True


def make_trainer(name: str, steps: int, folder: Path, recipe: str | None) -> Any:
    transformers.set_seed(0)
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    model = peft.get_peft_model(model, peft.LoraConfig("CAUSAL_LM", target_modules="all-linear"))
    if recipe:
        fp8opt.torch.compile(model, recipe=recipe, strict=True)

    encode = transformers.AutoTokenizer.from_pretrained(name).backend_tokenizer.encode
    train, held_out = (np.array(encode(part).ids) for part in text.read_text())
    train_rows = np.concatenate(list(text.sample_batches(train, steps, BATCH, LENGTH, seed=0)))
    held_out_rows = np.concatenate(list(text.split_batches(held_out, BATCH, LENGTH)))
    arguments = transformers.TrainingArguments(
        str(folder),
        max_steps=steps,
        save_steps=steps // 2,
        learning_rate=1e-3,
        per_device_train_batch_size=BATCH,
        per_device_eval_batch_size=BATCH,
        activation_checkpointing=True,
        prediction_loss_only=True,
        report_to=[],
    )
    train_set, held_out_set = (
        [{"input_ids": row[:LENGTH], "labels": row[:LENGTH]} for row in rows]
        for rows in (train_rows, held_out_rows)
    )
    return transformers.Trainer(model, arguments, None, train_set, held_out_set)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M")
    parser.add_argument("--recipe", default="delayed")
    parser.add_argument("--steps", type=int, default=30)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        wide = make_trainer(arguments.model, arguments.steps, Path(folder, "wide"), None)
        before = wide.evaluate()["eval_loss"]
        wide.train()
        expected = wide.evaluate()["eval_loss"]

        setting = arguments.model, arguments.steps, Path(folder, "fp8"), arguments.recipe
        stopped = make_trainer(*setting)
        stopped.add_callback(_StopAtCheckpoint)
        stopped.train()
        resumed = make_trainer(*setting)
        resumed.train(resume_from_checkpoint=True)
        served = resumed.evaluate()["eval_loss"]
        # Running any weights in FP8 costs some loss, which is no fault of their training.
        wide.model.load_state_dict(resumed.model.state_dict())
        loss = wide.evaluate()["eval_loss"]
    gap = loss / expected - 1
    print(f"held-out loss: {before:.4f} before training, and {expected:.4f} after it in f32")
    print(f"trained in FP8: {loss:.4f} ({gap:+.2%})")
    print(f"trained and evaluated in FP8: {served:.4f} ({served / expected - 1:+.2%})")
    if gap > LIMIT:
        sys.exit(f"error: the gap is above {LIMIT:.1%}")


if __name__ == "__main__":
    main()
