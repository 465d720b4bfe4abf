#!/usr/bin/env bash
# fuzz.sh SECONDS [TARGET...]: runs each fuzzer for that long, and stops at the first failure.
# What they learn stays in build/fuzz, so the next run goes on from there.
set -euo pipefail
cd "$(dirname "$0")/.."

seconds=$1
shift
[ $# -gt 0 ] || set -- $(ls test/fuzz/corpus)
for target in "$@"; do
  seeds=("test/fuzz/corpus/$target")
  [ "$target" != config ] || seeds+=(test/data/config)
  work=build/fuzz/$target
  mkdir -p "$work/corpus"
  if ! FP8_FUZZ=$target build/test/fuzz/fp8-fuzz "$work/corpus" "${seeds[@]}" \
    -max_total_time="$seconds" -max_len=4096 -timeout=20 -artifact_prefix="$work/" \
    2>"$work/log"; then
    tail -n 60 "$work/log"
    echo "error: the fuzzer '$target' failed. Mend the fault, and add its input to ${seeds[0]}." >&2
    exit 1
  fi
  echo "$target: $(grep -a DONE "$work/log")"
done
