"""Chooses the scales of a frozen weight's rows, so that its weightiest elements round well.

A language model's largest inputs meet the columns that hold its largest weights. So a column's
amax stands for its input, and no data is needed.
"""

import torch

# For each row: the elements that choose its scale, and the scales that are tried. Those have seven
# bits, since transformers loads scales in the model's type.
_ELEMENTS, _SCALES = 16, 64
# E4M3's largest value is 448, and all up to this round to it.
_LIMIT = 464
_ROWS_AT_ONCE = 512


def _list_scales(amax: torch.Tensor) -> torch.Tensor:
    """For each row, those of one octave from the least that clips nothing."""
    least = torch.where(amax > 0, amax / _LIMIT, 1).clamp_min(2.0**-100)
    unit = 2**23 // _SCALES
    steps = torch.arange(1, _SCALES + 1, dtype=torch.int32, device=amax.device)
    return ((least.view(torch.int32) // unit + steps) * unit).view(torch.float32)


def _fit_rows(sizes: torch.Tensor, inputs: torch.Tensor) -> torch.Tensor:
    scales = _list_scales(sizes.amax(1, keepdim=True).float())
    places = (sizes * inputs).topk(min(_ELEMENTS, len(inputs)), sorted=False).indices
    scaled = sizes.gather(1, places)[:, None] / scales[..., None]
    errors = (scaled.to(torch.float8_e4m3fn).float() - scaled) * inputs[places][:, None]
    return scales.gather(1, (errors.norm(dim=2) * scales).argmin(1, keepdim=True))


def fit_inverse_scales(weight: torch.Tensor) -> torch.Tensor:
    """One f32 for each row of a matrix, or of a stack of them."""
    if weight.dim() == 3:
        return torch.stack([fit_inverse_scales(each) for each in weight])
    sizes = weight.abs().nan_to_num_(0, 0)
    inputs = sizes.amax(0).float()
    inputs /= inputs.max().clamp_min(2.0**-100)
    return torch.cat([_fit_rows(rows, inputs) for rows in sizes.split(_ROWS_AT_ONCE)])
