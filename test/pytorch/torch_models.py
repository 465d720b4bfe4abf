"""Small models, and their twins whose layers multiply through the NumPy reference."""

import copy

import numpy as np
import torch
from torch import nn

import emulation
import fp8opt.torch
import reference


def compile_fp8(model, dynamic=None, **options):
    return torch.compile(model, backend="fp8", dynamic=dynamic, options=options)


class Block(nn.Module):
    def __init__(self, width=32, breaks=False):
        super().__init__()
        self.up, self.down = nn.Linear(width, 48), nn.Linear(48, width, bias=False)
        self.breaks = breaks

    def forward(self, x):
        hidden = torch.relu(self.up(x))
        if self.breaks:
            torch._dynamo.graph_break()
        return x + self.down(hidden)


class Stack(nn.Module):
    """`call` runs a block, such as under checkpointing."""

    def __init__(self, call=lambda block, x: block(x), **options):
        super().__init__()
        self.blocks, self.call = nn.ModuleList(Block(**options) for _ in range(2)), call

    def forward(self, x):
        for block in self.blocks:
            x = self.call(block, x)
        return x


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(context, x, w, layer):
        context.layer = layer
        x, w = x.detach().float().numpy(), w.detach().float().numpy()
        quantize = layer.quantizers
        # The backward pass uses the scales of its own forward pass.
        context.operands = quantize["weight"](w.T), quantize["input"](x.T)
        y = reference.dot(quantize["input"](x), quantize["weight"](w))
        context.observed = layer.take_amaxes("input", "weight")
        return torch.from_numpy(y.astype(np.float32))

    @staticmethod
    def backward(context, grad):
        quantize, grad = context.layer.quantizers["grad"], grad.numpy()
        results = map(reference.dot, (quantize(grad), quantize(grad.T)), context.operands)
        results = [torch.from_numpy(result.astype(np.float32)) for result in results]
        context.layer.commit(context.observed | context.layer.take_amaxes("grad"))
        return *results, None


class ReferenceLinear(nn.Module):
    def __init__(self, linear, options):
        super().__init__()
        self.weight, self.bias = linear.weight, linear.bias
        self.quantizers = emulation.Linear(options).quantizers

    def forward(self, x):
        y = _Product.apply(x.flatten(0, -2), self.weight, self)
        y = y.unflatten(0, x.shape[:-1])
        return y if self.bias is None else y + self.bias

    def take_amaxes(self, *roles):
        amaxes = {role: getattr(self.quantizers[role], "observed", None) for role in roles}
        for role in roles:
            self.quantizers[role].observed = np.float32(0)
        return amaxes

    def commit(self, amaxes):
        for role, amax in amaxes.items():
            self.quantizers[role].observed = amax
            self.quantizers[role].end_step()


def make_twin(model, **options):
    twin = copy.deepcopy(model)
    for module in list(twin.modules()):
        for name, child in module.named_children():
            if isinstance(child, nn.Linear):
                setattr(module, name, ReferenceLinear(child, options))
    return twin


def get_scales(model):
    """Of a twin or a compiled model: those that a step has set."""
    scales = fp8opt.torch.State(model).scales()
    for name, module in model.named_modules():
        for role, quantizer in getattr(module, "quantizers", {}).items():
            scales[f"{name.replace('.', '/')}/weight/{role}"] = float(quantizer.scale)
    return {name: scale for name, scale in scales.items() if scale}


def get_error(ours, exact):
    return float((ours - exact).detach().float().norm() / exact.detach().float().norm())


def run_step(model, x):
    """The output, and the gradients of the input and of the trainable parameters."""
    x = x.clone().requires_grad_()
    model.zero_grad()
    y = model(x)
    y.float().square().sum().backward()
    return [y.detach(), x.grad, *(p.grad for p in model.parameters() if p.requires_grad)]


def assert_agree(ours, expected, tolerance=1e-5):
    errors = [get_error(a, b) for a, b in zip(ours, expected, strict=True)]
    assert all(error < tolerance for error in errors), errors


def list_converted(model):
    gemms = fp8opt.torch.report(model)["gemms"]
    return {(gemm["site"], gemm["role"]) for gemm in gemms if gemm["converted"]}


def make_gpt2(**options):
    import transformers

    sizes = {"vocab_size": 96, "n_positions": 32, "n_embd": 32, "n_layer": 2, "n_head": 2}
    config = transformers.GPT2Config(**sizes, bos_token_id=0, eos_token_id=0, **options)
    return transformers.GPT2LMHeadModel(config).eval()


def make_llama():
    import transformers

    config = transformers.LlamaConfig(
        vocab_size=96,
        hidden_size=64,
        intermediate_size=80,
        num_hidden_layers=2,
        num_attention_heads=4,
        num_key_value_heads=2,
    )
    return transformers.LlamaForCausalLM(config).eval()


def make_mixture(family, implementation, inner=48, **options):
    """One block with six experts."""
    import transformers

    own = {
        "mixtral": {"num_local_experts": 6, "intermediate_size": inner},
        "qwen3_moe": {"num_experts": 6, "moe_intermediate_size": inner},
        "llama4_text": {"num_local_experts": 6, "intermediate_size": inner, "head_dim": 32},
    }
    own["gpt_oss"], own["granitemoe"] = own["llama4_text"], own["mixtral"]
    config = transformers.AutoConfig.for_model(
        family,
        vocab_size=96,
        hidden_size=64,
        num_hidden_layers=1,
        num_attention_heads=2,
        num_key_value_heads=1,
        **own[family] | {"num_experts_per_tok": 2} | options,
    )
    build = transformers.AutoModelForCausalLM.from_config
    return build(config, experts_implementation=implementation)
