// What the passes before fp8-apply-recipe have found and decided.

#ifndef FP8_SITES_TD
#define FP8_SITES_TD

include "fp8/Dialect/FP8/IR/FP8Base.td"
include "mlir/IR/SymbolInterfaces.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def FP8_SiteKind : FP8_Enum<"SiteKind", "what a site is to its model", [
  I32EnumAttrCase<"Linear", 0, "linear">,
  I32EnumAttrCase<"Head", 1, "head">,
  I32EnumAttrCase<"Router", 2, "router">,
  I32EnumAttrCase<"Adapter", 3, "adapter">,
  I32EnumAttrCase<"Attention", 4, "attention">]>;

def FP8_Role : FP8_Enum<"Role", "a product's part in a step", [
  I32EnumAttrCase<"Fprop", 0, "fprop">,
  I32EnumAttrCase<"Dgrad", 1, "dgrad">,
  I32EnumAttrCase<"Wgrad", 2, "wgrad">,
  I32EnumAttrCase<"Activation", 3, "activation">,
  I32EnumAttrCase<"Other", 4, "other">]>;

// The first three have the numbers of TensorRole.
def FP8_Operand : FP8_Enum<"Operand", "a tensor's part in a site", [
  I32EnumAttrCase<"Input", 0, "input">,
  I32EnumAttrCase<"Weight", 1, "weight">,
  I32EnumAttrCase<"Grad", 2, "grad">,
  I32EnumAttrCase<"Q", 3, "q">,
  I32EnumAttrCase<"K", 4, "k">,
  I32EnumAttrCase<"V", 5, "v">,
  I32EnumAttrCase<"S", 6, "s">,
  I32EnumAttrCase<"DO", 7, "do">,
  I32EnumAttrCase<"DP", 8, "dp">]>;

def FP8_UseAttr : FP8_Attr<"Use", "use"> {
  let summary = "A product's site and role, and what its operands are";
  let description = [{
    Attached under the name `fp8.use` to a product of the host. In either order,
    an `fprop` multiplies `input` and `weight`, a `dgrad` `grad` and `weight`,
    and a `wgrad` `input` and `grad`. Attention's products have the role
    `activation`, and two of `q`, `k`, `v`, `s` (the probabilities), `do` and
    `dp` (the gradients of the output and of the scores). A last `recomputed`
    says that the product repeats a forward one, and so records no amax.

    ```mlir
    module attributes {example.use = #fp8.use<@s0, dgrad, grad, weight>} {
    }
    ```

    `fp8-apply-recipe` removes it, except from the products of a `kept` site.
  }];
  let parameters = (ins "::mlir::FlatSymbolRefAttr":$site,
                        EnumParameter<FP8_Role>:$role,
                        EnumParameter<FP8_Operand>:$lhs,
                        EnumParameter<FP8_Operand>:$rhs, "bool":$recomputed);
  let hasCustomAssemblyFormat = 1;
  let genVerifyDecl = 1;
  let extraClassDeclaration = [{
    static constexpr ::llvm::StringLiteral kAttrName = "fp8.use";
    Operand getOperand(unsigned side) const { return side ? getRhs() : getLhs(); }
  }];
}

def FP8_NoSiteAttr : FP8_Attr<"NoSite", "no_site"> {
  let summary = "Why a product belongs to no site";
  let description = [{
    Stands under the name `fp8.use` too. The report shows the role and the reason.
    If the product has a weight all the same, `strict` refuses it. The weight's
    `aliases` and `qualified` names then follow, as a site has them.
  }];
  let parameters = (ins EnumParameter<FP8_Role>:$role, "::mlir::StringAttr":$reason,
                        OptionalParameter<"::mlir::ArrayAttr">:$aliases,
                        OptionalParameter<"::mlir::ArrayAttr">:$qualified);
  let assemblyFormat = "`<` $role `,` $reason (`,` $aliases^ `,` $qualified)? `>`";
}

def FP8_TransferAttr : FP8_Attr<"Transfer", "transfer"> {
  let summary = "The site whose weight a collective gathers, or whose gradient it sums";
  let description = [{
    `fp8-apply-recipe` attaches it under the name `fp8.transfer`, for
    `fp8-narrow-collectives`. `layer_axes` counts the leading axes of a gradient
    that choose a layer or an expert, each of which gets a scale.
  }];
  let parameters = (ins "::mlir::FlatSymbolRefAttr":$site,
                        EnumParameter<FP8_TensorRole>:$tensor,
                        DefaultValuedParameter<"unsigned", "0">:$layer_axes);
  let assemblyFormat = "`<` $site `,` $tensor (`,` `layer_axes` `=` $layer_axes^)? `>`";
  let extraClassDeclaration = [{
    static constexpr ::llvm::StringLiteral kAttrName = "fp8.transfer";
  }];
}

def FP8_SiteOp : Op<FP8_Dialect, "site", [Symbol, HasParent<"::mlir::ModuleOp">]> {
  let summary = "One use of one weight, or one attention";
  let description = [{
    Its products name it in their `fp8.use`. The string is its name in patterns,
    state files and the report. Every attribute may be left out.

    | from `fp8-mark-sites` | |
    |---|---|
    | `k`, `n`, `batch` | the weight's sizes, with its axes flattened |
    | `argument` | the argument of the entry function that holds the weight |
    | `aliases`, `qualified` | other names for patterns: the weight's own, and those that start with its argument's |
    | `slices` | for each loop that takes an entry of the weight, the number of entries |
    | `positions` | each slice's indices in its name, unless those are the loops' own |
    | `layers` | each slice's place among the layers that `keep-first` and `keep-last` count |
    | `first_use`, `first_reader` | an earlier site with the same weight, and with the same input. They share casts where their recipes agree |

    | from `fp8-select` | |
    |---|---|
    | `recipe` | how its products are converted; without one, as the module's are |
    | `reason` | it stays wide, and why |
    | `kept` | though wide, it trains delayed scales, and `msamp-level` stores its weight narrow |
    | `wide_slices` | the slices that stay wide when the others do not |
    | `wide_backward` | of attention: why only the forward products are converted |

    | from `fp8-apply-recipe` | |
    |---|---|
    | `converted`, `trained` | its fprop is FP8; it has a wgrad |
    | `partitioned` | the host's compiler divides that wgrad among devices |

    ```mlir
    fp8.site @s0 linear "h_0/c_fc/kernel" {k = 768, n = 3072,
        recipe = #fp8.recipe<recipe = mxfp8>}
    ```
  }];
  let arguments = (ins SymbolNameAttr:$sym_name, FP8_SiteKind:$kind, StrAttr:$base,
      DefaultValuedOptionalAttr<I64Attr, "0">:$k,
      DefaultValuedOptionalAttr<I64Attr, "0">:$n, OptionalAttr<I64Attr>:$batch,
      OptionalAttr<ConfinedAttr<I64Attr, [IntNonNegative]>>:$argument, OptionalAttr<StrArrayAttr>:$aliases,
      OptionalAttr<StrArrayAttr>:$qualified, OptionalAttr<DenseI64ArrayAttr>:$slices,
      OptionalAttr<TypedArrayAttrBase<DenseI64ArrayAttr, "lists of indices">>:$positions,
      OptionalAttr<DenseI64ArrayAttr>:$layers,
      OptionalAttr<FlatSymbolRefAttr>:$first_use,
      OptionalAttr<FlatSymbolRefAttr>:$first_reader,
      OptionalAttr<FP8_RecipeAttr>:$recipe, OptionalAttr<StrAttr>:$reason,
      UnitAttr:$kept, OptionalAttr<DenseI64ArrayAttr>:$wide_slices,
      OptionalAttr<StrAttr>:$wide_backward, UnitAttr:$converted, UnitAttr:$trained,
      UnitAttr:$partitioned);
  let assemblyFormat = "$sym_name $kind $base attr-dict";
  let skipDefaultBuilders = 1;
  let builders = [OpBuilder<(ins "::llvm::StringRef":$symbol, "SiteKind":$kind,
                                 "::llvm::StringRef":$base)>];
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    /// The number of slices that have names: 1 if the loops give none, or too many.
    int64_t countPositions();
    /// The name without what tells uses of the weight apart.
    ::llvm::StringRef getWeightName();
  }];
}

def FP8_SliceOp : Op<FP8_Dialect, "slice", [MemoryEffects<[MemWrite]>]> {
  let summary = "Says which slice of a site the next products work on";
  let description = [{
    There is an index for each of the site's `slices`. It holds for the site's
    later products in this block and the regions in it. A product that has
    none can be converted only if it needs no state. `fp8-apply-recipe` removes it.

    ```mlir
    fp8.slice @s0[%layer] : tensor<i32>
    ```
  }];
  let arguments = (ins FlatSymbolRefAttr:$site,
                       Variadic<AnyTypeOf<[Index, AnyInteger, 0DTensorOf<[AnyInteger]>]>>:$indices);
  let assemblyFormat = "$site `[` $indices `]` attr-dict `:` type($indices)";
}

def FP8_GroupedOp : Op<FP8_Dialect, "grouped", [Pure]> {
  let summary = "A wide product of experts, in the form that analysis reads";
  let description = [{
    `groups` divide the rows of `lhs`, which is [M, K]. If `rhs` is [G, K, N], each
    group is multiplied by its entry, and the result is [M, N]. If it is [M, N],
    the result is [G, K, N], and each entry sums over the rows of its group.
    `fp8-prepare` makes the op, and `fp8-apply-recipe` removes it.

    ```mlir
    %y = fp8.grouped %x, %w, %ends
        : (tensor<8x4xf32>, tensor<2x4x6xf32>, tensor<2xi32>) -> tensor<8x6xf32>
    ```
  }];
  let arguments = (ins 2DTensorOf<[AnyFloat]>:$lhs, TensorRankOf<[AnyFloat], [2, 3]>:$rhs,
                       1DTensorOf<[I32]>:$groups, UnitAttr:$precise);
  let results = (outs TensorRankOf<[AnyFloat], [2, 3]>:$result);
  let assemblyFormat = "operands attr-dict `:` functional-type(operands, results)";
  let hasVerifier = 1;
}

def FP8_ExpansionOp : Op<FP8_Dialect, "expansion", [
    MemoryEffects<[MemWrite]>, AllTypesMatch<["expanded", "original"]>]> {
  let summary = "Notes that a product of experts has been written in another form";
  let description = [{
    `expanded` is computed from `product`, and has taken over the uses of
    `original`. Unless `product` is converted, `fp8-apply-recipe` gives them back.

    ```mlir
    fp8.expansion %y of %y for %ragged : tensor<8x6xf32>, tensor<8x6xf32>
    ```
  }];
  let arguments = (ins AnyRankedTensor:$expanded, AnyRankedTensor:$product,
                       AnyRankedTensor:$original);
  let assemblyFormat = [{
    $expanded `of` $product `for` $original attr-dict `:` type($expanded) `,` type($product)
  }];
  let extraClassDeclaration = [{
    /// Whether `op` is the original of an expansion, and so no product to analysis.
    static bool replaces(::mlir::Operation *op);
  }];
}

#endif // FP8_SITES_TD
