#ifndef FP8_BASE_TD
#define FP8_BASE_TD

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpBase.td"

def FP8_Dialect : Dialect {
  let name = "fp8";
  let cppNamespace = "::mlir::fp8";
  let summary = "Scaled 8-bit floating point tensors and their products";
  let description = [{
    The ops work on *matrices*: tensors of rank 2, or of rank 3 with a leading
    batch axis. A quantized matrix is three things that travel together:

    - *Codes*, whose type is that of their [format](recipes.md#formats), such as
      `f8E4M3FN`, or `i8` for HiF8.
    - A *block*, with one entry for each axis: the number of elements that share
      a scale along it, or 0 for all of them. A batch axis has the entry 1.
      Blocks start at index 0, and the last may be partial. Without a block, the
      whole tensor shares one scale.
    - *Scales*, one for each block: a tensor of the matrix's rank, or of rank 0
      when there is no block. `scale` multiplies on the way into FP8 and
      `scale_inv` on the way out.

    An op with the operand `groups` divides the M rows of a matrix of rank 2, as
    a mixture divides its tokens among G experts. Entry g is the end of group g,
    and the rows after the last end are one more group. The ends must not fall,
    and count as 0 below 0 and as M above M. No block crosses a group's edge:

    | rows of a block | rows of scales | group g, which starts at row r, has those from |
    |---|---|---|
    | 1 | M | r |
    | 0 | G + 1 | g |
    | b | M / b + G + 1 | r / b + g |

    Divisions round down. A group's blocks start at its first row, and one that
    has no rows counts as zeros.

    All arithmetic is IEEE f32 with subnormals kept. Narrower inputs are widened
    first.
  }];
  let useDefaultAttributePrinterParser = 1;
  let hasConstantMaterializer = 1;
  let hasOperationAttrVerify = 1;
  let dependentDialects = ["::mlir::arith::ArithDialect",
                           "::mlir::math::MathDialect"];
}

class FP8_Enum<string name, string summary, list<I32EnumAttrCase> cases>
    : I32EnumAttr<name, summary, cases> {
  let cppNamespace = "::mlir::fp8";
}

// A row of the table in lib/Support/Formats.cpp, as an attribute's parameter.
def FP8_Format : AttrParameter<"::mlir::fp8::Format", "an 8-bit encoding"> {
  let parser = "parseFormat($_parser)";
  let printer = "$_printer << stringifyFormat($_self)";
}

def FP8_ScaleRule : FP8_Enum<"ScaleRule", "how a scale is found", [
  I32EnumAttrCase<"Ratio", 0, "ratio">,
  I32EnumAttrCase<"Stored", 1, "stored">,
  I32EnumAttrCase<"ExponentCeil", 2, "rceil">,
  I32EnumAttrCase<"ExponentFloor", 3, "floor">]>;

def FP8_ReduceKind : FP8_Enum<"ReduceKind", "how elements are combined", [
  I32EnumAttrCase<"Sum", 0, "sum">,
  I32EnumAttrCase<"Max", 1, "max">]>;

def FP8_TensorRole : FP8_Enum<"TensorRole", "a tensor's part in a layer", [
  I32EnumAttrCase<"Input", 0, "input">,
  I32EnumAttrCase<"Weight", 1, "weight">,
  I32EnumAttrCase<"Grad", 2, "grad">]>;

class FP8_Attr<string name, string attrMnemonic> : AttrDef<FP8_Dialect, name> {
  let mnemonic = attrMnemonic;
}

def FP8_RecipeAttr : FP8_Attr<"Recipe", "recipe"> {
  let summary = "Recipe options for the products in a scope";
  let description = [{
    Attached under the name `fp8.recipe` to a product, a call, an op with
    regions, a function or the module. The keys are the recipe options, with `_`
    for `-`. The innermost attribute wins, and any attribute wins over pipeline
    options. One that names a `recipe` starts from that recipe's defaults; one
    that does not inherits.

    ```mlir
    module attributes {fp8.recipe = #fp8.recipe<recipe = delayed, margin = 1,
                                                keep_gemms = [wgrad]>} {
    }
    ```
  }];
  let parameters = (ins "::mlir::DictionaryAttr":$values);
  let hasCustomAssemblyFormat = 1;
  let genVerifyDecl = 1;
  let extraClassDeclaration = [{
    static constexpr ::llvm::StringLiteral kAttrName = "fp8.recipe";
    static RecipeAttr get(::mlir::MLIRContext *context, const Options &options);
    Options getOptions() const;
  }];
}

def FP8_UpdateAttr : FP8_Attr<"Update", "update"> {
  let summary = "How delayed scales follow their amax history";
  let description = [{
    Slots with equal update rules share state buffers, and one
    `fp8.update_scale`.

    With `warm_up`, the rule is MS-AMP's: the history always rotates, an infinite
    amax is recorded as 0 and restarts the step count, and the scale stays 0
    until that count reaches `history_len`.
  }];
  let parameters = (ins "int64_t":$history_len, "int64_t":$interval,
                        "bool":$most_recent, "bool":$pow2,
                        DefaultValuedParameter<"bool", "false">:$warm_up);
  let assemblyFormat = "`<` struct(params) `>`";
  let genVerifyDecl = 1;
}

def FP8_SlotAttr : FP8_Attr<"Slot", "slot"> {
  let summary = "The delayed-scaling state of one tensor of one site";
  let description = [{
    The site's name and the tensor's role identify the slot, also in state
    files. Its scale maps amax to the format's largest value times
    2^-`margin`.

    With `slices`, it stands for one state for each layer of a loop or each
    expert. Each is a suffix of the site's name, as in `slices = ["[0]", "[1]"]`.
    With `amax_axes`, its amax is reduced over those mesh axes alone.
  }];
  let parameters = (ins "::mlir::StringAttr":$site,
                        EnumParameter<FP8_TensorRole>:$role,
                        FP8_Format:$format, "int64_t":$margin,
                        "UpdateAttr":$update,
                        OptionalParameter<"::mlir::ArrayAttr">:$slices,
                        OptionalParameter<"::mlir::ArrayAttr">:$amax_axes);
  let assemblyFormat = [{
    `<` $site `,` $role `,` $format `,` `margin` `=` $margin `,` $update
    (`,` struct($slices, $amax_axes)^)? `>`
  }];
  let genVerifyDecl = 1;
  let extraClassDeclaration = [{
    static constexpr int64_t kMaxCount = 1 << 20;
    /// The number of states.
    int64_t getCount() const { return getSlices() ? getSlices().size() : 1; }
    /// The name of the site of one of them.
    std::string getSite(int64_t slice) const;
    /// Whether the devices along a mesh axis have it in common.
    bool isAmaxReduced(::llvm::StringRef axis) const;
  }];
}

def FP8_Wide : AnyTypeOf<[F32, BF16, F16]>;
def FP8_Code : Type<CPred<"::mlir::fp8::findFormat($_self).has_value()">,
                    "FP8 code">;
def FP8_WideMatrix : TensorRankOf<[FP8_Wide], [2, 3]>;
def FP8_CodeMatrix : TensorRankOf<[FP8_Code], [2, 3]>;
def FP8_AnyMatrix : TensorRankOf<[FP8_Code, FP8_Wide], [2, 3]>;
def FP8_Scales : RankedTensorOf<[F32]>;
def FP8_InverseScales : RankedTensorOf<[F32, F8E8M0FNU]>;
def FP8_SlotIndex : Optional<0DTensorOf<[I32]>>;
def FP8_Groups : Optional<1DTensorOf<[I32]>>;
def FP8_Block : OptionalAttr<DenseI64ArrayAttr>;

#endif // FP8_BASE_TD
