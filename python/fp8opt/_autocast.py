"""Recipe scopes inside traced code."""

import contextlib
from collections.abc import Iterator
from typing import Any

import jax
from jax.experimental.xla_metadata import set_xla_metadata

from fp8opt import _options

_PREFIX = "fp8_scope_"


def _depth() -> int:
    # Read from JAX and not counted here, because JAX reopens a scope by itself when it traces a
    # custom_vjp rule, long after the `with` block has ended.
    probe = jax.make_jaxpr(lambda x: jax.lax.neg(x))(0.0).eqns[0]
    return sum(key.startswith(_PREFIX) for key in probe.ctx.xla_metadata or ())


@contextlib.contextmanager
def _scope(text: str) -> Iterator[None]:
    with set_xla_metadata(**{f"{_PREFIX}{_depth()}": text}):
        yield


def autocast(enabled: bool = True, **options: Any) -> "contextlib._GeneratorContextManager[None]":
    """Sets recipe options for the products traced inside a `with` block or decorated function.

    Scopes nest, and the innermost wins. A layer's backward products follow the scope of its
    forward product. Under plain `jax.jit` a scope does nothing.
    """
    if callable(enabled):
        raise TypeError("as a decorator, autocast needs parentheses: @fp8opt.autocast(...)")
    return _scope(_options.to_text(_options.normalize({"enabled": enabled, **options})))
