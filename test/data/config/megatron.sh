#!/bin/bash
#SBATCH --job-name=gpt-fp8 --nodes=4
set -euo pipefail

export CUDA_DEVICE_MAX_CONNECTIONS=1
ROOT=$(cd "$(dirname "$0")" && pwd)
CHECKPOINTS=${1:-$ROOT/checkpoints}
WORLD_SIZE=$((8 * ${SLURM_NNODES:-1}))
PRECISION=${PRECISION:-fp8}
HISTORY=512

if [ ! -d "$CHECKPOINTS" ]; then
    echo "There's no $CHECKPOINTS; for BF16, leave out --fp8-format" >&2
    exit 1
fi

MODEL_ARGS="
    --use-mcore-models \
    --num-layers 24 \
    --hidden-size 2048 \
    --transformer-impl transformer_engine \
    --log-interval 10
"

PRECISION_ARGS=(--bf16)
if [[ "$PRECISION" == "fp8" ]]; then
    PRECISION_ARGS+=(
        --fp8-format hybrid
        # --fp8-recipe mxfp8
        "--fp8-amax-history-len $HISTORY"
        --fp8-amax-compute-algo=max  # not most_recent
    )
fi

if [ -f "$CHECKPOINTS/latest_checkpointed_iteration.txt" ]; then
    PRECISION_ARGS+=(--load "$CHECKPOINTS")
fi

torchrun --nproc_per_node 8 pretrain_gpt.py \
    $MODEL_ARGS \
    "${PRECISION_ARGS[@]}" \
    --no-fp8-wgrad \
    --save "$CHECKPOINTS" \
    "$@" 2>&1 | tee "logs/fp8_$(date +%F).log"
