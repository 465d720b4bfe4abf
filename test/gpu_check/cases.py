"""What a kit holds: train steps that, between them, need every variety of kernel."""

from emulation import RECIPES

from .llama import SIZES_8B

# Tokens, features and hidden features. Sizes that are multiples of 16 get kernels of their own.
ALIGNED, ODD, LARGE = (512, 384, 640), (301, 203, 135), (8192, 8192, 8192)
SMALL_LLAMA = 256, 512, 1408

# Options beyond each recipe's defaults that change a kernel.
_VARIANTS = [
    {"recipe": "current", "pow2": True, "amax_epsilon": 0.5},
    {"recipe": "current", "split_accumulator": ["fprop"]},
    {"recipe": "delayed", "keep_gemms": ["dgrad", "wgrad"]},
    {"recipe": "delayed", "amax_compute_algo": "most_recent", "amax_history_len": 3, "interval": 2},
    {"recipe": "delayed", "margin": 1, "pow2": True, "fuse": False},
    {"recipe": "rowwise", "pow2": False},
    {"recipe": "mxfp8", "fuse": False},
    {"recipe": "blockwise", "pow2": False, "input_block_dim": 2, "weight_block_dim": 1},
]
# One recipe for each way that the kernels are built.
FAMILIES = [{"recipe": name} for name in ("delayed", "current", "rowwise", "mxfp8", "blockwise")]


def case(options, sizes, dtype="bfloat16", batch=(), timed=False, model="layers", quick=False):
    """`batch` is a leading axis of every tensor, weights included, as experts have.

    Products are our own unless the options say otherwise. `quick` cases are in the quick profile.
    """
    options = {"gemm": "kernel", **options}
    settings = (f"{name}={spell(value)}" for name, value in options.items())
    label = " ".join([*settings] if model == "layers" else ["Llama", model, *settings])
    name = f"{label} {dtype} {'x'.join(map(str, (*batch, *sizes)))}"
    fields = {"options": options, "sizes": sizes, "dtype": dtype, "batch": batch, "timed": timed}
    return {"name": name, "label": label, "model": model, "quick": quick, **fields}


def spell(value):
    """An option's value as the pipeline takes it."""
    if isinstance(value, bool):
        return "on" if value else "off"
    return ",".join(value) if isinstance(value, list) else str(value)


_HOSTED = [options | {"gemm": "host"} for options in FAMILIES[:3]]
CASES = [
    *(
        case(options, sizes, quick=options in FAMILIES)
        for options in RECIPES
        for sizes in (ALIGNED, ODD)
    ),
    *(case(options, ALIGNED) for options in _VARIANTS),
    *(case(options, sizes, quick=True) for options in _HOSTED for sizes in (ALIGNED, ODD)),
    *(case(options, ALIGNED, "float32", batch=(3,)) for options in FAMILIES + _HOSTED),
    *(case(options, ODD, "float16") for options in FAMILIES + _HOSTED),
    *(case(options, SMALL_LLAMA, model="block") for options in FAMILIES + _HOSTED),
    case({"recipe": "delayed", "dpa": True}, SMALL_LLAMA, model="block"),
    *(case(options, SIZES_8B, timed=True, model="mlp") for options in FAMILIES + _HOSTED),
    case({"recipe": "delayed"}, LARGE, timed=True),
    case({"recipe": "current", "format": "hif8"}, (8192, 4096, 4096), timed=True),
]
