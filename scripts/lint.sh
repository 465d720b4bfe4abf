#!/usr/bin/env bash
# Runs the formatters and linters. Needs a finished build. With the argument `all`, every check of
# clang-tidy runs on every file, which takes twice as long.
set -euo pipefail
cd "$(dirname "$0")/.."

tool() { command -v "$1-22" || command -v "$1"; }
sources() { find include lib runtime test tools -type f "(" "$@" ")" -print0; }

sources -name '*.h' -o -name '*.c' -o -name '*.cpp' |
  xargs -0 "$(tool clang-format)" --dry-run --Werror examples/integration/*/*.{c,cpp}
.venv/bin/ruff check .
.venv/bin/ruff format --check .
.venv/bin/mypy

tidy() { xargs -0 -r -n 1 -P "$(nproc)" "$(tool clang-tidy)" -p build --quiet "$@"; }
units() { sources -name '*.c' -o -name '*.cpp'; }
if [ "${1:-}" = all ]; then
  units | tidy
  exit
fi
# These map the parents of every node in MLIR's headers, for 4 seconds a file. Files that move
# nothing need that only for the last four.
slow=-bugprone-use-after-move,-performance-move-const-arg,-bugprone-swapped-arguments
slow+=,-bugprone-unused-raii,-misc-redundant-expression,-readability-container-size-empty
mapfile -d '' files < <(units)
grep -lZ 'std::move' "${files[@]}" | tidy
grep -LZ 'std::move' "${files[@]}" | tidy --checks="$slow"
