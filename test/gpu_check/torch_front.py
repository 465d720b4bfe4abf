"""Small steps through `torch.compile`, of the kinds that `_scaled_mm` is most likely to refuse."""

import warnings
from functools import partial

import torch

from fp8opt.torch._backend import compile_graph
from fp8opt.torch._race import _find_drift

from . import torch_graphs
from .compare import REFUSALS, Mismatch


def _check(options, tokens=(256,), width=512, hidden=1024, dtype=torch.bfloat16):
    torch.compiler.reset()
    torch.manual_seed(0)
    layers = torch.nn.Linear(width, hidden), torch.nn.GELU(), torch.nn.Linear(hidden, width)
    model = torch.nn.Sequential(*layers).to("cuda", dtype)
    options = {"min_size": 0, "strict": True, **options}
    compiled = torch.compile(model, backend=compile_graph, options=options)
    for count in tokens:
        x, dy = (torch.randn(count, width).to("cuda", dtype) for _ in range(2))

        def run(module, x=x, dy=dy):
            y = module(x.requires_grad_())
            return [y.detach(), *torch.autograd.grad(y, [x, *model.parameters()], dy)]

        with warnings.catch_warnings():
            warnings.filterwarnings("error", REFUSALS)
            results = run(compiled)
        if not (drift := _find_drift(results, run(model))) < 0.2:
            raise Mismatch(f"a result is {drift:.1%} off the wide one, with {count} tokens")


def _check_attention(tokens, is_causal):
    def attend(*operands):
        settings = {"is_causal": is_causal, "enable_gqa": True}
        return torch.nn.functional.scaled_dot_product_attention(*operands, **settings)

    def run(function):
        y = function(*operands)
        return [y.detach(), *torch.autograd.grad(y, operands, dy)]

    torch.compiler.reset()
    *operands, dy = (
        torch.randn(2, heads, tokens, 64).to("cuda", torch.bfloat16).requires_grad_()
        for heads in (4, 2, 2, 4)
    )
    with warnings.catch_warnings():
        warnings.filterwarnings("error", REFUSALS)
        results = run(torch.compile(attend, backend=compile_graph, options={"dpa": True}))
    if not 0 < (drift := _find_drift(results, run(attend))) < 0.2:
        raise Mismatch(f"a result is {drift:.1%} off the wide one")


def list_checks():
    shapes = {
        "aligned": {},
        "odd": {"tokens": (301,), "width": 203, "hidden": 135},
        "symbolic tokens": {"tokens": (256, 77, 130)},
        "f32": {"dtype": torch.float32},
        "f16": {"dtype": torch.float16},
    }
    checks = [({"recipe": "current"}, name) for name in ("odd", "symbolic tokens", "f32")]
    checks += [({"recipe": "rowwise"}, name) for name in ("odd", "f16")]
    checks += [({"recipe": "blockwise"}, name) for name in ("aligned", "symbolic tokens", "f32")]
    checks += [({"recipe": "current", "target": "portable"}, "odd")]
    checks += [({"recipe": "mxfp8", "target": "portable"}, "f32")]
    return [
        ("a captured step", torch_graphs.check_captured_step),
        ("causal attention", partial(_check_attention, 301, is_causal=True)),
        ("attention", partial(_check_attention, 512, is_causal=False)),
        ("reduce-overhead", torch_graphs.check_reduce_overhead),
        *(
            (", ".join([*options.values(), name]), partial(_check, options, **shapes[name]))
            for options, name in checks
        ),
    ]
