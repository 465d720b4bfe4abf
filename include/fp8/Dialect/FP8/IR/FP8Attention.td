// Attention, with no matrix of scores in memory. A part of FP8Ops.td.

#ifndef FP8_ATTENTION_TD
#define FP8_ATTENTION_TD

def FP8_Heads : TensorRankOf<[FP8_Code, BF16], [3]>;
def FP8_Scalar : 0DTensorOf<[F32]>;
def FP8_RowFigures : TensorRankOf<[F32], [3]>;

defvar FP8_ScoreOperands = (ins FP8_Heads:$q, FP8_Scalar:$q_inv, FP8_Heads:$k,
    FP8_Scalar:$k_inv, FP8_Heads:$v, FP8_Scalar:$v_inv);
defvar FP8_GradientOperands = (ins FP8_Heads:$grad, FP8_Scalar:$grad_inv,
    FP8_RowFigures:$max, FP8_RowFigures:$sum, FP8_RowFigures:$delta);
defvar FP8_ScoreRules = (ins Optional<TensorRankOf<[F32, BF16], [3]>>:$bias,
    F32Attr:$factor, OptionalAttr<I64Attr>:$first_key,
    OptionalAttr<I64Attr>:$last_key,
    DefaultValuedOptionalAttr<ConfinedAttr<I64Attr, [IntPositive]>, "1">:$bias_repeat);

def FP8_AttentionOp : FP8_TensorOp<"attention"> {
  let summary = "Mixes values by the softmax of the products of queries and keys";
  let description = [{
    `q` is [H, T, D], `k` is [N, S, D], `v` is [N, E, S], and `output` is
    [H, T, E]. Each is codes, or bf16 values that stand for decoded codes. N
    divides H, and each H / N neighbouring heads share their keys and values. D
    and E are known, and at most 256. `v` may go on as `fp8.pad` leaves it.

    The score of query t and key s is their product, times `factor` and both
    inverse scales, plus the bias. `bias` is [P, S, T] or [P, S, 1], and head h
    takes its entry `h / bias_repeat % P`. A query sees only the keys from
    `t + first_key` to `t + last_key`.

    Keys come in tiles of `tile`. With m the largest score up to a tile's end,
    its probabilities `exp(score - m)` are multiplied by `p_scale` and rounded
    to `p_type`, before they are normalized. Their products with the values are
    summed in f32, and divided by the sum of the probabilities as they were
    before rounding.

    `max` and `sum` are [H, T, 1]: each query's largest score, and that sum. A
    query with no score above minus infinity has the least f32 as its `max`, and
    zeros as its `sum` and `output`.

    ```mlir
    %o, %max, %sum = fp8.attention %q, %inv, %k, %inv, %v, %inv {factor = 0.25 : f32,
        last_key = 0, tile = 128, p_type = f8E4M3FN, p_scale = 256.0 : f32}
        : (tensor<4x9x16xf8E4M3FN>, tensor<f32>, tensor<2x9x16xf8E4M3FN>, tensor<f32>,
           tensor<2x16x9xf8E4M3FN>, tensor<f32>)
        -> (tensor<4x9x16xbf16>, tensor<4x9x1xf32>, tensor<4x9x1xf32>)
    ```
  }];
  let arguments = !con(FP8_ScoreOperands, FP8_ScoreRules,
      (ins I64Attr:$tile, TypeAttr:$p_type, F32Attr:$p_scale));
  let results = (outs TensorRankOf<[FP8_Wide], [3]>:$output,
                      FP8_RowFigures:$max, FP8_RowFigures:$sum);
  let extraClassDeclaration = "static constexpr int64_t kLargestHead = 256;";
}

def FP8_AttentionDeltaOp : FP8_TensorOp<"attention_delta",
    [AllShapesMatch<["grad", "output"]>]> {
  let summary = "Sums each row of attention's output times its gradient";
  let description = [{
    The gradient is as `fp8.attention_grad` sees it, so that each row of that
    op's `dp` sums to 0.

    ```mlir
    %delta = fp8.attention_delta %do, %do_inv, %o
        : (tensor<4x9x16xf8E5M2>, tensor<f32>, tensor<4x9x16xbf16>) -> tensor<4x9x1xf32>
    ```
  }];
  let arguments = (ins FP8_Heads:$grad, FP8_Scalar:$grad_inv,
                       TensorRankOf<[FP8_Wide], [3]>:$output);
  let results = (outs FP8_RowFigures:$result);
}

def FP8_AttentionGradOp : FP8_TensorOp<"attention_grad"> {
  let summary = "Finds the gradients of attention's queries, keys and values";
  let description = [{
    The scores are those of `fp8.attention`, but `v` is [N, S, E]. `grad` is the
    gradient of its output, `max` and `sum` are its results, and `delta` comes
    from `fp8.attention_delta`.

    The probabilities are `p = exp(score - max) / sum`, and the gradient of the
    products is `dp = factor * p * (grad . v - delta)`. For `dv`, p is multiplied
    by `p_scale` and rounded to `p_type`. For `dq` and `dk`, dp is multiplied by
    `dp_scale` and rounded to `dp_type`. Those types may be bf16. The results
    have the shapes of `q`, `k` and `v`.

    ```mlir
    %d:3 = fp8.attention_grad %q, %inv, %k, %inv, %v, %inv, %do, %do_inv, %max, %sum,
        %delta, %p_scale, %dp_scale {factor = 0.25 : f32, p_type = f8E4M3FN, dp_type = f8E5M2}
        : (tensor<4x9x16xf8E4M3FN>, tensor<f32>, tensor<2x9x16xf8E4M3FN>, tensor<f32>,
           tensor<2x9x16xf8E4M3FN>, tensor<f32>, tensor<4x9x16xf8E5M2>, tensor<f32>,
           tensor<4x9x1xf32>, tensor<4x9x1xf32>, tensor<4x9x1xf32>, tensor<f32>, tensor<f32>)
        -> (tensor<4x9x16xf32>, tensor<2x9x16xf32>, tensor<2x9x16xf32>)
    ```
  }];
  let arguments = !con(FP8_ScoreOperands, FP8_GradientOperands,
      (ins FP8_Scalar:$p_scale, FP8_Scalar:$dp_scale), FP8_ScoreRules,
      (ins TypeAttr:$p_type, TypeAttr:$dp_type));
  let results = (outs FP8_RowFigures:$dq, FP8_RowFigures:$dk, FP8_RowFigures:$dv);
}

def FP8_AttentionAmaxOp : FP8_TensorOp<"attention_amax"> {
  let summary = "Finds the amax of the gradient of attention's products";
  let description = [{
    That gradient is the `dp` of `fp8.attention_grad`.

    ```mlir
    %amax = fp8.attention_amax %q, %inv, %k, %inv, %v, %inv, %do, %do_inv, %max, %sum,
        %delta {factor = 0.25 : f32}
        : (tensor<4x9x16xf8E4M3FN>, tensor<f32>, tensor<2x9x16xf8E4M3FN>, tensor<f32>,
           tensor<2x9x16xf8E4M3FN>, tensor<f32>, tensor<4x9x16xf8E5M2>, tensor<f32>,
           tensor<4x9x1xf32>, tensor<4x9x1xf32>, tensor<4x9x1xf32>) -> tensor<f32>
    ```
  }];
  let arguments = !con(FP8_ScoreOperands, FP8_GradientOperands, FP8_ScoreRules);
  let results = (outs FP8_Scalar:$result);
}

#endif // FP8_ATTENTION_TD
