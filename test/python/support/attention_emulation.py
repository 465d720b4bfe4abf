"""The layer of models/attention.py in FP8, forward and backward, in NumPy alone."""

import numpy as np

import emulation
import reference
from models.attention import HEAD, HEADS, LENGTH

_ROLES = {"qkv": "input", "s": "input", "o": "input", "do": "grad", "dp": "grad", "dqkv": "grad"}


def _transpose(x):
    return x.swapaxes(-1, -2)


def _round(quantizer, x):
    """The values that the codes of `x` stand for, blocked along its last axis."""
    rows = x.astype(np.float32).reshape(-1, x.shape[-1])
    return reference.exact_value(*quantizer(rows)).reshape(x.shape)


def _round_together(quantizer, *tensors):
    if quantizer.rule == "stored":
        return [_round(quantizer, x) for x in tensors]
    flat = _round(quantizer, np.concatenate([x.ravel() for x in tensors]))
    parts = np.split(flat, np.cumsum([x.size for x in tensors[:-1]]))
    return [part.reshape(x.shape) for part, x in zip(parts, tensors, strict=True)]


class Projection:
    def __init__(self, options):
        self.quantizers = emulation.Linear(options).quantizers

    def _product(self, lhs_role, lhs, rhs_role, rhs):
        return _round(self.quantizers[lhs_role], lhs) @ _round(self.quantizers[rhs_role], rhs).T

    def forward(self, x, w):
        self._x, self._w = x.reshape(-1, x.shape[-1]), w
        return self._product("input", x, "weight", w.T)

    def backward(self, dy):
        dw = self._product("input", self._x.T, "grad", dy.reshape(-1, dy.shape[-1]).T)
        return self._product("grad", dy, "weight", self._w), dw


class Core:
    """Softmax(Q K^T) V on [batch, head, position, feature]. K and V may have fewer heads.

    This is attention that writes out its scores. `query_factor` is the part of 1/sqrt(d) that the
    model applies before the product.
    """

    def __init__(self, options, fp8_backward, query_factor):
        self._per_tensor = options["recipe"] in ("current", "delayed")
        self._rounds_results = self._per_tensor and not options.get("mha")
        self._fp8_backward, self._query_factor = fp8_backward, query_factor
        self._score_factor = HEAD**-0.5 / query_factor
        self.quantizers = {
            name: emulation.Linear(options).quantizers[role] for name, role in _ROLES.items()
        }
        if options["recipe"] == "current":
            latest = {
                "recipe": "delayed",
                "amax_history_len": 1,
                "amax_compute_algo": "most_recent",
            }
            for name in "s", "dp":
                self.quantizers[name] = emulation.Linear(latest).quantizers[_ROLES[name]]

    def _product(self, lhs_name, lhs, rhs_name, rhs, fp8=True):
        def prepare(name, x):
            is_rounded = name == "qkv" and self._per_tensor
            return _round(self.quantizers[name], x) if fp8 and not is_rounded else x

        return prepare(lhs_name, lhs) @ _transpose(prepare(rhs_name, _transpose(rhs)))

    def forward(self, q, k, v):
        self._group = HEADS // k.shape[1]
        self._qkv = q * self._query_factor, k.repeat(self._group, 1), v.repeat(self._group, 1)
        q, k, v = self._qkv
        if self._per_tensor:
            q, k, v = _round_together(self.quantizers["qkv"], q, k, v)
        if self._fp8_backward:
            self._qkv = q, k, v
        scores = self._product("qkv", q, "qkv", _transpose(k)) * self._score_factor
        powers = np.exp(scores - scores.max()) * np.tri(LENGTH)
        self._s = powers / powers.sum(-1, keepdims=True)
        o = self._product("s", self._s, "qkv", v)
        return _round(self.quantizers["o"], o) if self._rounds_results else o

    def backward(self, do):
        (q, k, v), s, fp8 = self._qkv, self._s, self._fp8_backward
        ds = self._product("do", do, "qkv", _transpose(v), fp8)
        dp = s * (ds - (s * ds).sum(-1, keepdims=True)) * self._score_factor
        dq = self._product("dp", dp, "qkv", k, fp8)
        dk = self._product("dp", _transpose(dp), "qkv", q, fp8)
        dv = self._product("s", _transpose(s), "do", do, fp8)
        return self._hand_on(dq, dk, dv)

    def _hand_on(self, dq, dk, dv):
        dk, dv = (x.reshape(len(x), -1, self._group, LENGTH, HEAD).sum(2) for x in (dk, dv))
        if self._fp8_backward and self._rounds_results:
            dq, dk, dv = _round_together(self.quantizers["dqkv"], dq, dk, dv)
        return dq * self._query_factor, dk, dv


class FusedCore(Core):
    """Rounds each of Q, K and V once, and the probabilities before it normalizes them."""

    def forward(self, q, k, v):
        self._group, cast = HEADS // k.shape[1], self.quantizers["qkv"]
        q, k, v = q * self._query_factor, k.repeat(self._group, 1), v.repeat(self._group, 1)
        if self._per_tensor:
            q, k, v = _round_together(cast, q, k, v)
        else:
            q, k, v = _round(cast, q), _round(cast, k), _transpose(_round(cast, _transpose(v)))
        self._qkv, self._scores = (q, k, v), reference.scores(q, k, self._score_factor, last_key=0)
        self._o, self._largest, self._total = reference.attend(self._scores, v, cast.fmt, 256)
        # Only the backward pass uses this scale, but the forward one records its amax.
        _round(self.quantizers["s"], 1 / self._total)
        return _round(self.quantizers["o"], self._o) if self._rounds_results else self._o

    def backward(self, do):
        (q, k, v), fp8 = self._qkv, self._fp8_backward
        do = _round(self.quantizers["do"], do) if fp8 else reference.round_to(do, "bf16")
        delta = (do * self._o).sum(-1, keepdims=True)
        s, dp = reference.attention_slopes(
            self._scores, self._largest, self._total, do, v, delta, self._score_factor
        )
        if fp8 and self._per_tensor:
            s, dp = _round(self.quantizers["s"], s), _round(self.quantizers["dp"], dp)
        else:
            s, dp = (reference.round_to(x, "bf16") for x in (s, dp))
        return self._hand_on(dp @ k, _transpose(dp) @ q, _transpose(s) @ do)


def _split_heads(x):
    return x.reshape(len(x), LENGTH, -1, HEAD).swapaxes(1, 2)


def _join_heads(x):
    return x.swapaxes(1, 2).reshape(len(x), LENGTH, -1)


class Layer:
    def __init__(self, options, fp8_backward=True, query_factor=1.0, fused=True):
        self.core = (FusedCore if fused else Core)(options, fp8_backward, query_factor)
        self._projections = {name: Projection(options) for name in "qkvo"}

    def forward(self, x, w):
        qkv = (_split_heads(self._projections[name].forward(x, w[name])) for name in "qkv")
        return x + self._projections["o"].forward(_join_heads(self.core.forward(*qkv)), w["o"])

    def backward(self, dy):
        """Also ends the step."""
        grads = {}
        do, grads["o"] = self._projections["o"].backward(dy)
        for name, d in zip("qkv", self.core.backward(_split_heads(do)), strict=True):
            dx, grads[name] = self._projections[name].backward(_join_heads(d))
            dy = dy + dx
        for part in self.core, *self._projections.values():
            for quantizer in part.quantizers.values():
                quantizer.end_step()
        return dy, grads
