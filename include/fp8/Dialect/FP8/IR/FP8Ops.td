#ifndef FP8_OPS_TD
#define FP8_OPS_TD

include "fp8/Dialect/FP8/IR/FP8Base.td"
include "fp8/Dialect/FP8/IR/FP8Sites.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

class FP8_Op<string mnemonic, list<Trait> traits = []>
    : Op<FP8_Dialect, mnemonic, traits>;

// An op that computes on tensors, and folds when its operands are constants.
class FP8_TensorOp<string mnemonic, list<Trait> traits = []>
    : FP8_Op<mnemonic, traits # [Pure]> {
  let assemblyFormat = "operands attr-dict `:` functional-type(operands, results)";
  let hasVerifier = 1;
}

def FP8_UngroupedBuilder : OpBuilder<(ins "::mlir::Type":$type,
    "::mlir::Value":$input, "::mlir::Value":$scales,
    "::mlir::DenseI64ArrayAttr":$block), [{
  build($_builder, $_state, type, input, scales, ::mlir::Value(), block);
}]>;

def FP8_AmaxOp : FP8_TensorOp<"amax"> {
  let summary = "Finds the largest magnitude in each block";
  let description = [{
    NaN and infinity are skipped. A block with no finite element gives 0.

    ```mlir
    %amax = fp8.amax %x {block = array<i64: 1, 32>}
        : (tensor<4x40xbf16>) -> tensor<4x2xf32>
    ```
  }];
  let arguments = (ins FP8_WideMatrix:$input, FP8_Groups:$groups,
                       FP8_Block:$block);
  let results = (outs FP8_Scales:$result);
  let builders = [OpBuilder<(ins "::mlir::Type":$type, "::mlir::Value":$input,
      "::mlir::DenseI64ArrayAttr":$block), [{
    build($_builder, $_state, type, input, ::mlir::Value(), block);
  }]>];
  let hasFolder = 1;
}

def FP8_ScaleOp : FP8_TensorOp<"scale", [
    AllShapesMatch<["input", "scale", "scale_inv"]>]> {
  let summary = "Finds each block's scale and its inverse";
  let description = [{
    | rule | input | scale |
    |---|---|---|
    | `ratio` | amax | `target / max(amax, epsilon)`, at most the largest f32; 1 if that amax is 0 or not finite; rounded down to a power of two with `pow2` |
    | `stored` | a delayed scale | the input; if that is 0, the `ratio` scale of `amax`, or 1 without `amax` |
    | `rceil` | amax | the largest power of two that maps amax to at most `target` |
    | `floor` | amax | the power of two that gives amax the exponent of `target` |

    `scale_inv` is `1 / scale`: an `f8E8M0FNU` under `rceil` and `floor`, and
    otherwise an f32.

    Under `stored`, `amax` is the tensor's own. With `limit`, it also decides the
    scale where the input would take it above that limit.

    ```mlir
    %scale, %scale_inv = fp8.scale ratio %amax {target = 448.0 : f32}
        : (tensor<f32>) -> (tensor<f32>, tensor<f32>)
    ```
  }];
  let arguments = (ins FP8_ScaleRule:$rule, FP8_Scales:$input,
                       Optional<FP8_Scales>:$amax,
                       OptionalAttr<F32Attr>:$target,
                       OptionalAttr<F32Attr>:$epsilon, UnitAttr:$pow2,
                       OptionalAttr<F32Attr>:$limit);
  let results = (outs FP8_Scales:$scale, FP8_InverseScales:$scale_inv);
  let assemblyFormat = [{
    $rule $input (`,` $amax^)? attr-dict `:` functional-type(operands, results)
  }];
  let builders = [OpBuilder<(ins "::mlir::Type":$scale, "::mlir::Type":$scaleInv,
      "ScaleRule":$rule, "::mlir::Value":$input, "::mlir::FloatAttr":$target,
      "::mlir::FloatAttr":$epsilon, "bool":$pow2), [{
    build($_builder, $_state, scale, scaleInv, rule, input, ::mlir::Value(),
          target, epsilon, pow2, ::mlir::FloatAttr());
  }]>];
  let hasFolder = 1;
}

def FP8_QuantizeOp : FP8_TensorOp<"quantize", [
    AllShapesMatch<["input", "result"]>]> {
  let summary = "Scales a matrix and rounds it to an FP8 format";
  let description = [{
    Computes `input * scale`, clamps it to the format's finite range and rounds
    once: ties to even, or away from zero for HiF8. A NaN or infinite input
    gives the NaN code. `scale` must be finite and positive.

    ```mlir
    %codes = fp8.quantize %x, %scale
        : (tensor<4x8xbf16>, tensor<f32>) -> tensor<4x8xf8E4M3FN>
    ```
  }];
  let arguments = (ins FP8_WideMatrix:$input, FP8_Scales:$scale,
                       FP8_Groups:$groups, FP8_Block:$block);
  let results = (outs FP8_CodeMatrix:$result);
  let builders = [FP8_UngroupedBuilder];
  let hasFolder = 1;
}

def FP8_DequantizeOp : FP8_TensorOp<"dequantize", [
    AllShapesMatch<["input", "result"]>]> {
  let summary = "Widens codes and undoes their scale";
  let description = [{
    Computes `decode(input) * scale_inv` and rounds once to the result's type.
    It never cancels against `fp8.quantize`.

    ```mlir
    %x = fp8.dequantize %codes, %scale_inv
        : (tensor<4x8xf8E4M3FN>, tensor<f32>) -> tensor<4x8xbf16>
    ```
  }];
  let arguments = (ins FP8_CodeMatrix:$input, FP8_InverseScales:$scale_inv,
                       FP8_Groups:$groups, FP8_Block:$block);
  let results = (outs FP8_WideMatrix:$result);
  let builders = [FP8_UngroupedBuilder];
  let hasFolder = 1;
}

def FP8_TransposeOp : FP8_TensorOp<"transpose", [
    AllElementTypesMatch<["input", "result"]>]> {
  let summary = "Swaps the last two axes of codes or of their scales";
  let description = [{
    The block of the result is the block of the input with its last two entries
    swapped.

    With `groups`, the input is codes, and each group's columns are aligned for
    tensor cores. The result has `slot * (M / slot + G + 1)` columns. Group g,
    which starts at row r, has those from `slot * (r / slot + g)` on, and zeros
    fill the gaps. So if blocks have `slot` rows, their transposed scales are
    those of a plain matrix.

    ```mlir
    %t = fp8.transpose %codes : (tensor<4x8xf8E4M3FN>) -> tensor<8x4xf8E4M3FN>
    ```
  }];
  let arguments = (ins TensorRankOf<[FP8_Code, F32, F8E8M0FNU], [2, 3]>:$input,
                       FP8_Groups:$groups, OptionalAttr<I64Attr>:$slot);
  let results = (outs AnyRankedTensor:$result);
  let builders = [OpBuilder<(ins "::mlir::Value":$input)>,
                  OpBuilder<(ins "::mlir::Value":$input, "::mlir::Value":$groups,
                                 "int64_t":$slot)>];
  let hasFolder = 1;
}

def FP8_PadOp : FP8_TensorOp<"pad", [SameOperandsAndResultElementType]> {
  let summary = "Appends zeros to each row of codes, up to a multiple of 16";
  let description = [{
    Tensor cores and their libraries need rows of that length. Blocks are no
    shorter, so the scales stay as they are. Only GPU kernels can hold this op.

    ```mlir
    %padded = fp8.pad %codes : (tensor<4x7xf8E4M3FN>) -> tensor<4x16xf8E4M3FN>
    ```
  }];
  let arguments = (ins FP8_CodeMatrix:$input);
  let results = (outs FP8_CodeMatrix:$result);
  let builders = [OpBuilder<(ins "::mlir::Value":$input)>];
  let extraClassDeclaration = "static constexpr int64_t kMultiple = 16;";
}

def FP8_DotOp : FP8_TensorOp<"dot"> {
  let summary = "Multiplies two quantized matrices";
  let description = [{
    `lhs` is [M, K], `rhs` is [N, K] and the result is [M, N], each with or
    without a batch axis. Both operands have K last because tensor cores read
    them so. Their blocks must have the same length along K.

    For each block of K, the products of the decoded codes are summed in f32 and
    multiplied by both inverse scales. The blocks are added, and the sum is
    rounded once to the result's type. The order of summation is free. Without
    `split_accumulator`, a tensor core may keep partial sums in its own narrower
    accumulator.

    `lhs` may be wide, and its values then stand for decoded codes. No GPU kernel
    takes such a product.

    With `groups`, it is a product of experts, in one of two forms:

    - `lhs` is [M, K] in groups, `rhs` is [G, N, K] and the result is [M, N]. The
      rows of group g are multiplied by entry g, and those of the last give zeros.
    - Both operands come from `fp8.transpose` with these groups, and the result
      is [G, M, N]. Entry g sums over the columns of group g. `slot` is the
      blocks' length along K, or else 128, and then each group has its own scales.

    With `depth_first`, an operand whose blocks have one row gives its scales
    transposed. A GPU then finds those of one step of K side by side.

    Two promises allow faster code: `pow2`, that all scales are powers of two,
    and `padded`, that a symbolic K is a multiple of 16.

    ```mlir
    %y = fp8.dot %x, %x_inv, %w, %w_inv {split_accumulator}
        : (tensor<4x8xf8E4M3FN>, tensor<f32>, tensor<2x8xf8E5M2>, tensor<f32>)
        -> tensor<4x2xbf16>
    ```
  }];
  let arguments = (ins FP8_AnyMatrix:$lhs, FP8_InverseScales:$lhs_scale_inv,
                       FP8_CodeMatrix:$rhs, FP8_InverseScales:$rhs_scale_inv,
                       FP8_Groups:$groups,
                       FP8_Block:$lhs_block, FP8_Block:$rhs_block,
                       UnitAttr:$split_accumulator, UnitAttr:$pow2,
                       UnitAttr:$padded, UnitAttr:$depth_first);
  let results = (outs FP8_WideMatrix:$result);
  let builders = [OpBuilder<(ins "::mlir::Type":$type, "::mlir::Value":$lhs,
      "::mlir::Value":$lhsScaleInv, "::mlir::Value":$rhs,
      "::mlir::Value":$rhsScaleInv, "::mlir::DenseI64ArrayAttr":$lhsBlock,
      "::mlir::DenseI64ArrayAttr":$rhsBlock), [{
    build($_builder, $_state, type, lhs, lhsScaleInv, rhs, rhsScaleInv,
          ::mlir::Value(), lhsBlock, rhsBlock);
  }]>];
  let extraClassDeclaration = [{
    /// Whether the groups divide the rows of the result, or else K.
    bool hasGroupedRows() { return getGroups() && getType().getRank() == 2; }
    bool hasGroupedDepth() { return getGroups() && getType().getRank() == 3; }
    /// Whether the scales of the operand that has `block` are transposed.
    bool hasDepthFirst(::mlir::DenseI64ArrayAttr block) {
      return getDepthFirst() && block && block.size() > 1 &&
             block[block.size() - 2] == 1;
    }
    bool hasWideLhs() {
      return !findFormat(getLhs().getType().getElementType());
    }
  }];
}

include "fp8/Dialect/FP8/IR/FP8Attention.td"

def FP8_UpdateScaleOp : FP8_TensorOp<"update_scale", [
    AllTypesMatch<["scale", "amax", "target", "new_scale"]>,
    AllTypesMatch<["history", "new_history"]>,
    AllTypesMatch<["steps", "new_steps"]>,
    AllShapesMatch<["scale", "steps"]>]> {
  let summary = "Commits one step of delayed scaling for many slots";
  let description = [{
    For each slot, `history[0]` first takes its maximum with `amax`. If that is
    0, only `steps` advances. Otherwise let `a` be `history[0]` with
    `most_recent`, or else the largest entry of the history. If `steps` is a
    multiple of `interval`, the scale becomes that of `fp8.scale ratio` for `a`
    and `target`. The history then rotates left by one, and `history[0]` becomes
    0. An amax that is not finite counts as 0.

    ```mlir
    %new:3 = fp8.update_scale %scale, %history, %steps, %amax, %target
        {update = #fp8.update<history_len = 16, interval = 1,
                              most_recent = false, pow2 = false>}
        : (tensor<3xf32>, tensor<3x16xf32>, tensor<3xi32>, tensor<3xf32>,
           tensor<3xf32>) -> (tensor<3xf32>, tensor<3x16xf32>, tensor<3xi32>)
    ```
  }];
  let arguments = (ins 1DTensorOf<[F32]>:$scale, 2DTensorOf<[F32]>:$history,
                       1DTensorOf<[I32]>:$steps, 1DTensorOf<[F32]>:$amax,
                       1DTensorOf<[F32]>:$target, FP8_UpdateAttr:$update);
  let results = (outs 1DTensorOf<[F32]>:$new_scale,
                      2DTensorOf<[F32]>:$new_history,
                      1DTensorOf<[I32]>:$new_steps);
}

def FP8_ReadScaleOp : FP8_Op<"read_scale", [Pure]> {
  let summary = "Reads a slot's stored scale";
  let description = [{
    State does not change during a step, so every read of a slot gives the same
    value. `fp8-thread-state` replaces the op by a slice of a state argument.

    A result of n elements holds all of the slot's states or, with an index i,
    those from i * n on.

    ```mlir
    %stored = fp8.read_scale <"fc/kernel", input, e4m3, margin = 0,
        <history_len = 16, interval = 1, most_recent = false, pow2 = false>>
        : tensor<f32>
    ```
  }];
  let arguments = (ins FP8_SlotAttr:$slot, FP8_SlotIndex:$index);
  let results = (outs StaticShapeTensorOf<[F32]>:$result);
  let assemblyFormat = [{
    $slot (`[` $index^ `:` type($index) `]`)? attr-dict `:` type($result)
  }];
  let hasVerifier = 1;
}

def FP8_RecordAmaxOp : FP8_Op<"record_amax", [MemoryEffects<[MemWrite]>]> {
  let summary = "Notes an amax for a slot's update at the end of the step";
  let description = [{
    Several records for one slot combine by maximum. `fp8-thread-state` gathers
    them into `fp8.update_scale`. The index is as for `fp8.read_scale`.

    ```mlir
    fp8.record_amax %amax, <"fc/kernel", input, e4m3, margin = 0,
        <history_len = 16, interval = 1, most_recent = false, pow2 = false>>
        : tensor<f32>
    ```
  }];
  let arguments = (ins StaticShapeTensorOf<[F32]>:$amax, FP8_SlotAttr:$slot,
                       FP8_SlotIndex:$index);
  let assemblyFormat = [{
    $amax `,` $slot (`[` $index^ `:` type($index) `]`)? attr-dict `:` type($amax)
  }];
  let hasVerifier = 1;
}

def FP8_ObserveOp : FP8_Op<"observe", [
    MemoryEffects<[MemWrite]>, AllShapesMatch<["input", "codes"]>,
    AttrSizedOperandSegments]> {
  let summary = "Asks for statistics of a cast";
  let description = [{
    `codes` and `scale_inv` stand for `input`, which is the tensor `role` of one of
    `sites`. With `by_batch`, each entry of its batch axis is a site of its own,
    and with `groups` each group but the last. The index is as for `fp8.read_scale`, and an empty name stands for a site
    that is not reported. `delayed` says that the scale comes from earlier steps.
    `fp8-record-stats` turns all these ops into one result.

    ```mlir
    fp8.observe input %x, %codes, %scale_inv {sites = ["fc/kernel"]}
        : tensor<4x8xbf16>, tensor<4x8xf8E4M3FN>, tensor<f32>
    ```
  }];
  let arguments = (ins FP8_TensorRole:$role, FP8_WideMatrix:$input,
                       FP8_CodeMatrix:$codes, FP8_InverseScales:$scale_inv,
                       FP8_SlotIndex:$index, FP8_Groups:$groups, FP8_Block:$block,
                       StrArrayAttr:$sites, UnitAttr:$by_batch,
                       UnitAttr:$delayed);
  let assemblyFormat = [{
    $role $input `,` $codes `,` $scale_inv (`[` $index^ `:` type($index) `]`)?
    (`groups` `(` $groups^ `:` type($groups) `)`)?
    attr-dict `:` type($input) `,` type($codes) `,` type($scale_inv)
  }];
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    /// The number of sites that one run of the op observes.
    int64_t getNumObserved() {
      if (getGroups())
        return getGroups().getType().getDimSize(0);
      return getByBatch() ? getInput().getType().getDimSize(0) : 1;
    }
  }];
}

def FP8_KernelOp : FP8_Op<"kernel", [
    Pure, IsolatedFromAbove, SingleBlock]> {
  let summary = "Ops that run as one launch";
  let description = [{
    The body takes the operands and yields the results. It has one of four
    forms:

    - A *cast* works on matrices of one shape, its *domain*. It holds `fp8.amax`
      and `fp8.quantize` of those, `fp8.scale` for them, `fp8.transpose` of
      codes and inverse scales, and `fp8.pad` of codes. An amax over whole columns
      or the whole matrix is complete only when the kernel ends, so it can only be
      yielded. One exception is the `amax` of an `fp8.scale stored`: the kernel
      then runs with the stored scale, and again if that amax calls for another.
    - A *product* holds one `fp8.dot` of its arguments, whose result is the
      domain. It may go on like a cast, but it never sees a whole row.
    - An *update* holds one `fp8.update_scale`.
    - An *attention* holds one `fp8.attention` or `fp8.attention_grad` of its
      arguments. The second may take its `dp_scale` from an `fp8.scale stored`
      whose `amax` is a yielded `fp8.attention_amax` of the same arguments.

    If groups divide the domain's rows, every op that can takes the same
    argument as its `groups`.

    `parts` has four numbers for each operand of which the body takes only a
    part: the operand's index, an axis, the part's index, and the number of equal
    parts. That can be rows of a dot's `rhs`, or columns of a matrix of the domain.

    A cast or a product may compute its matrices with `fp8.dequantize` of
    arguments that have one scale for a matrix, `fp8.broadcast`, `fp8.reduce` and
    these elementwise ops, on tensors that have the rank 0, or along each axis
    either the domain's size or 1:

    | ops | types |
    |---|---|
    | `arith.constant` | f32 or i1, of rank 0 |
    | `arith.addf`, `subf`, `mulf`, `divf`, `negf`, `maximumf`, `minimumf`, `cmpf`; `math.absf`, `sqrt` | f32, as IEEE defines them |
    | `math.exp`, `expm1`, `log`, `log1p`, `tanh`, `erf`, `erfc`, `rsqrt` | f32, within a few ulp |
    | `arith.select` | f32 or i1 |
    | `arith.andi`, `ori`, `xori` | i1 |
    | `arith.constant`, `bitcast`, `addi`, `muli`, `andi`, `ori`, `shrui`, `minsi` | i32, for stochastic rounding |
    | `arith.extf`, `truncf` | between f32 and bf16 or f16 |
    | `arith.uitofp`, `extui`, `trunci` | i1 to f32, i1 to i8, i8 to i1 |

    Such a value can be yielded if it has an entry for each row, and is no i1.

    ```mlir
    %out:2 = fp8.kernel(%x, %scale) : (tensor<4x8xbf16>, tensor<f32>)
        -> (tensor<4x8xf8E4M3FN>, tensor<f32>) {
    ^bb0(%in: tensor<4x8xbf16>, %s: tensor<f32>):
      %codes = fp8.quantize %in, %s
          : (tensor<4x8xbf16>, tensor<f32>) -> tensor<4x8xf8E4M3FN>
      %amax = fp8.amax %in : (tensor<4x8xbf16>) -> tensor<f32>
      fp8.yield %codes, %amax : tensor<4x8xf8E4M3FN>, tensor<f32>
    }
    ```
  }];
  let arguments = (ins Variadic<AnyRankedTensor>:$inputs,
                       OptionalAttr<DenseI64ArrayAttr>:$parts);
  let results = (outs Variadic<AnyRankedTensor>:$results);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = [{
    `(` $inputs `)` attr-dict `:` functional-type($inputs, $results) $region
  }];
  let hasRegionVerifier = 1;
  let extraClassDeclaration = [{
    struct Part {
      int64_t axis = 0, index = 0, count = 1;
    };
    Part getPart(unsigned operand);
  }];
}

def FP8_BroadcastOp : FP8_TensorOp<"broadcast", [
    HasParent<"KernelOp">, SameOperandsAndResultElementType]> {
  let summary = "Repeats a scalar, or axes of size 1, across a kernel's domain";
  let description = [{
    ```mlir
    %bias = fp8.broadcast %row : (tensor<1x8xf32>) -> tensor<4x8xf32>
    ```
  }];
  let arguments = (ins AnyRankedTensor:$input);
  let results = (outs AnyRankedTensor:$result);
}

def FP8_ReduceOp : FP8_TensorOp<"reduce", [HasParent<"KernelOp">]> {
  let summary = "Combines the elements of each row, or of runs of a column";
  let description = [{
    The block is either a whole row, or up to 128 entries of one column, a power
    of two. Sums of columns are partial so that no two tasks add to one result;
    they can only be yielded. The order of a sum is free but fixed, and a
    maximum is NaN if any element is.

    ```mlir
    %sums = fp8.reduce sum %x {block = array<i64: 1, 0>}
        : (tensor<4x8xf32>) -> tensor<4x1xf32>
    ```
  }];
  let arguments = (ins FP8_ReduceKind:$kind, TensorRankOf<[F32], [2, 3]>:$input,
                       DenseI64ArrayAttr:$block);
  let results = (outs FP8_Scales:$result);
  let assemblyFormat = [{
    $kind $input attr-dict `:` functional-type(operands, results)
  }];
}

def FP8_YieldOp : FP8_Op<"yield", [Pure, Terminator, HasParent<"KernelOp">]> {
  let summary = "Gives a kernel its results";
  let arguments = (ins Variadic<AnyRankedTensor>:$values);
  let assemblyFormat = "$values attr-dict `:` type($values)";
}

def FP8_LaunchOp : FP8_Op<"launch", [Pure]> {
  let summary = "Runs a compiled kernel";
  let description = [{
    `image` is a kernel image, as `fp8KernelLoad` takes it, built for `target`.

    ```mlir
    %amax = fp8.launch "amax"(%x) {image = "{}", target = "cpu"}
        : (tensor<4x8xbf16>) -> tensor<f32>
    ```
  }];
  let arguments = (ins StrAttr:$entry, Variadic<AnyRankedTensor>:$inputs,
                       StrAttr:$target, StrAttr:$image);
  let results = (outs Variadic<AnyRankedTensor>:$results);
  let assemblyFormat = [{
    $entry `(` $inputs `)` attr-dict `:` functional-type($inputs, $results)
  }];
}

#endif // FP8_OPS_TD
