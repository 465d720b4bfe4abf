#!/usr/bin/env bash
# Installs whatever is missing: Debian's packages, then the locked Python environment.
# With the argument `torch`, also PyTorch's. With `xla`, also XLA's GPU compiler. With `browser`,
# also Chromium. With `photos`, also the pictures of an example, and their reader.
set -euo pipefail
cd "$(dirname "$0")/.."

packages=(ccache cmake libgtest-dev ninja-build nlohmann-json3-dev python3-venv rapidjson-dev)
if [ -z "${MLIR_DIR:-}" ]; then
  packages+=(clang-22 clang-format-22 clang-tidy-22 libclang-rt-22-dev libmlir-22-dev lld-22
    llvm-22-dev llvm-22-tools mlir-22-tools)
fi
# On a CPU, Inductor compiles C++ against Python's headers.
[ "${1:-}" != torch ] || packages+=(g++ python3-dev)
[ "${1:-}" != browser ] || packages+=(chromium)

if command -v dpkg-query >/dev/null; then
  missing=()
  for package in "${packages[@]}"; do
    [ "$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] ||
      missing+=("$package")
  done
  if [ ${#missing[@]} -gt 0 ]; then
    echo "Installing ${missing[*]}"
    as_root=()
    [ "$(id -u)" = 0 ] || as_root=(sudo)
    "${as_root[@]}" apt-get update -qq
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq "${missing[@]}" || {
      echo "error: apt could not install these. If it has no MLIR 22, set MLIR_DIR to one." >&2
      exit 1
    }
  fi
elif [ -z "${MLIR_DIR:-}" ]; then
  echo "error: this is not Debian: set MLIR_DIR to the lib/cmake/mlir folder of an MLIR 22." >&2
  exit 1
fi

# The copy of the lock file is written last, so an interrupted install is redone.
install() {
  local folder=$1 lock=$2
  shift 2
  cmp -s "$lock" "$folder/requirements.lock" && return
  echo "Installing the Python packages into $folder"
  [ -x "$folder/bin/pip" ] || "${PYTHON:-python3}" -m venv "$folder"
  local pip=("$folder/bin/pip" install --quiet --disable-pip-version-check --no-deps)
  "${pip[@]}" "$@" -r "$lock"
  "${pip[@]}" --no-build-isolation -e .
  cp "$lock" "$folder/requirements.lock"
}

install .venv requirements.lock
# PyTorch's Triton is not the one whose interpreter the tests patch, so it has an environment of its
# own. It is 6 GB, of which little is ever imported.
if [ "${1:-}" = torch ]; then
  install .venv-torch requirements-torch.lock --no-compile --no-cache-dir
fi
# Only the tests put this folder on their path. JAX would look for a GPU wherever it saw the plugin.
xla=.venv/xla-gpu
if [ "${1:-}" = xla ] && ! cmp -s requirements-xla.lock $xla/requirements.lock; then
  echo "Installing XLA's GPU compiler into $xla"
  rm -rf $xla
  .venv/bin/pip install --quiet --disable-pip-version-check --no-deps --no-cache-dir \
    --target $xla -r requirements-xla.lock
  cp requirements-xla.lock $xla/requirements.lock
fi
# Only scikit-image's files are read, so it needs none of its dependencies.
if [ "${1:-}" = photos ] && [ ! -d .venv/photos/skimage ]; then
  .venv/bin/pip install --quiet --disable-pip-version-check --no-deps --target .venv/photos \
    "$(grep '^pillow==' requirements.lock)" scikit-image==0.26.0
fi
