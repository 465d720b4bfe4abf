"""Hugging Face's models and training loops, unmodified, and their checkpoints."""

import io

import pytest
import torch
import transformers

import fp8opt
import fp8opt.torch
from torch_models import Stack, get_error, get_scales, make_llama, run_step

pytestmark = pytest.mark.filterwarnings("error:fp8opt")
DELAYED = {"recipe": "delayed", "strict": True, "quiet": True}
exhaustive = pytest.mark.exhaustive


def count_trained(model):
    gemms = fp8opt.torch.report(model)["gemms"]
    return len({gemm["site"] for gemm in gemms if gemm["converted"] and gemm["role"] == "dgrad"})


def add_adapters(model):
    import peft

    return peft.get_peft_model(model, peft.LoraConfig(r=16, target_modules=["q_proj", "up_proj"]))


def train(folder, adapters, reentrant, resume=None):
    torch.manual_seed(0)
    ids = torch.randint(96, (8, 16))
    model = make_llama()
    model = add_adapters(model) if adapters == "before" else model
    fp8opt.torch.compile(model, **DELAYED)
    model = add_adapters(model) if adapters == "after" else model
    arguments = transformers.TrainingArguments(
        folder,
        per_device_train_batch_size=2,
        max_steps=4,
        save_steps=2,
        learning_rate=1e-2,
        use_cpu=True,
        activation_checkpointing=True,
        activation_checkpointing_kwargs={"use_reentrant": reentrant},
        report_to=[],
        disable_tqdm=True,
    )
    data = [{"input_ids": row, "labels": row, "unused": 0} for row in ids]
    transformers.Trainer(model, arguments, train_dataset=data).train(resume)
    return model


@pytest.mark.parametrize(
    ("adapters", "reentrant"),
    [
        ("before", False),
        pytest.param("after", False, marks=exhaustive),
        pytest.param(None, False, marks=exhaustive),
        pytest.param(None, True, marks=exhaustive),
    ],
)
def test_trainer_resumes_bit_for_bit(adapters, reentrant, tmp_path):
    whole = train(tmp_path / "whole", adapters, reentrant)
    assert count_trained(whole) == 14
    narrow = [
        w["name"] for w in fp8opt.torch.report(whole)["weights"] if w["training"]["converted"]
    ]
    assert len(narrow) == 14
    assert not any("lora" in name for name in narrow)
    resumed = train(tmp_path / "resumed", adapters, reentrant, str(tmp_path / "whole/checkpoint-2"))
    assert get_scales(resumed) == get_scales(whole)
    torch.testing.assert_close(resumed.state_dict(), whole.state_dict(), rtol=0, atol=0)


def test_generate_runs_in_fp8_and_leaves_the_head(capsys):
    model, ids = make_llama(), torch.randint(3, 96, (1, 8))
    options = {"max_new_tokens": 1, "output_logits": True, "return_dict_in_generate": True}
    exact = model.generate(ids, **options).logits[0]
    ours = fp8opt.torch.compile(model, strict=True).generate(ids, **options).logits[0]
    assert 1e-3 < get_error(ours, exact) < 0.1
    assert "14 of 15 weights, 98% of the products' work" in capsys.readouterr().out


def test_accelerate_saves_and_loads_the_state(tmp_path):
    from accelerate import Accelerator

    accelerator = Accelerator(cpu=True)
    model = accelerator.prepare(fp8opt.torch.compile(Stack(), **DELAYED))
    accelerator.save_state(tmp_path / "first")
    run_step(model, torch.randn(8, 32))
    saved = get_scales(model)
    accelerator.save_state(tmp_path / "second")
    run_step(model, 100 * torch.randn(8, 32))
    assert len(saved) == 12
    assert get_scales(model) != saved
    accelerator.load_state(tmp_path / "second")
    assert get_scales(model) == saved
    accelerator.load_state(tmp_path / "first")
    assert not get_scales(model)


def test_a_state_dict_goes_through_torch_save():
    model, other = fp8opt.torch.compile(Stack(), **DELAYED), Stack()
    run_step(model, torch.randn(8, 32))
    torch.save(fp8opt.torch.State(model).state_dict(), file := io.BytesIO())
    file.seek(0)
    state, loaded = fp8opt.torch.State(other), torch.load(file, weights_only=True)
    state.load_state_dict(loaded)
    assert get_scales(other) == get_scales(model)
    for wrong in model.state_dict(), {"state_file": loaded["state_file"][:-9]}:
        with pytest.raises(fp8opt.Error, match="state_dict"):
            state.load_state_dict(wrong)
    assert get_scales(other) == get_scales(model)
