#!/usr/bin/env bash
# Runs the formatters and linters. Needs a finished build.
set -euo pipefail
cd "$(dirname "$0")/.."

tool() { command -v "$1-22" || command -v "$1"; }
sources() { find include lib runtime test tools -type f "(" "$@" ")" -print0; }

sources -name '*.h' -o -name '*.c' -o -name '*.cpp' |
  xargs -0 "$(tool clang-format)" --dry-run --Werror examples/integration/*/*.c*
.venv/bin/ruff check .
.venv/bin/ruff format --check .
.venv/bin/mypy
sources -name '*.c' -o -name '*.cpp' |
  xargs -0 -n 1 -P "$(nproc)" "$(tool clang-tidy)" -p build --quiet
