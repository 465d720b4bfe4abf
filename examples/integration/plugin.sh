#!/bin/sh
# Converts a module with a stock mlir-opt.
# Usage: plugin.sh <libFP8Plugin.so> <module.mlir> [options]
exec "${MLIR_OPT:-mlir-opt-22}" --load-dialect-plugin="$1" --load-pass-plugin="$1" \
  --pass-pipeline="builtin.module(fp8-pipeline{$3})" "$2"
