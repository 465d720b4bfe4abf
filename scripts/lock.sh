#!/usr/bin/env bash
# Brings both lock files up to date with pyproject.toml. Needs uv.
set -euo pipefail
cd "$(dirname "$0")/.."

lock() {
  uv pip compile pyproject.toml --quiet --universal --python-version 3.11 --no-header \
    --no-annotate "$@"
}

lock --extra={gpu,examples,dev} -o requirements.lock
# JAX stays out, so that the tests show that the PyTorch front needs none.
lock --extra={torch,torch-dev} --no-emit-package={jax,jaxlib,opt-einsum,scipy} \
  -o requirements-torch.lock
