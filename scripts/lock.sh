#!/usr/bin/env bash
# Brings the lock files up to date with pyproject.toml. Needs uv.
set -euo pipefail
cd "$(dirname "$0")/.."

lock() {
  uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate "$@"
}

lock pyproject.toml --extra={gpu,examples,dev} -o requirements.lock
# It has no JAX, so the tests show that the PyTorch front needs none.
lock pyproject.toml --extra={torch,torch-mlir,gpu,torch-dev} -o requirements-torch.lock
# The plugin must have jaxlib's version.
sed -n 's/^jaxlib==/jax-cuda13-plugin==/p' requirements.lock |
  lock --group xla-gpu --constraints - --no-emit-package nvidia-cuda-crt -o requirements-xla.lock
