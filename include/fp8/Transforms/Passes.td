#ifndef FP8_PASSES_TD
#define FP8_PASSES_TD

include "fp8/Host/PassBase.td"

def ReadScopes : FP8_Pass<"fp8-read-scopes"> {
  let summary = "Turns the scopes of fp8opt.autocast into recipe attributes";
  let description = [{
    A scope at depth `d` arrives as the frontend attribute `fp8_scope_<d>`,
    whose text is recipe options.
  }];
}

def InlineCalls : FP8_Pass<"fp8-inline-calls"> {
  let summary = "Inlines calls into the entry functions";
  let description = [{
    Layers that share a function need scales of their own. The recipe attributes
    of a call and of its callee move to the inlined ops. A call that says where
    or how its callee runs is left alone. A `stablehlo.composite` counts as a call
    if it holds a product. Where the entries are not plain to see, each is first
    marked `fp8.entry`.
  }];
}

def Normalize : FP8_Pass<"fp8-normalize"> {
  let summary = "Brings a linalg module into the forms that the passes read";
  let description = [{
    A product then starts from zero, has its result's axes in a fixed order, and
    repeats no operand along a batch axis. Ops of `tm_tensor` become upstream
    ops. In StableHLO too, the loads of a global become one, or a constant, and
    each `fp8.name` becomes a location.
  }];
}

def Prepare : FP8_PassWithOptions<"fp8-prepare"> {
  let summary = "Brings a module into the form in which sites are found";
  let description = [{
    It runs `fp8-read-scopes`, `fp8-inline-calls` and `fp8-normalize`. Then it takes
    constant slices of stacked weights out of loops, writes the widening of FP8
    weights as `fp8.dequantize`, and each product of experts as `fp8.grouped`. A
    module that has sites is left alone. Reads `entry`.
  }];
}

def MarkSites : FP8_PassWithOptions<"fp8-mark-sites"> {
  let summary = "Gives each use of a weight a site, and each product a role";
  let description = [{
    It adds an `fp8.site` for each use of a weight and each attention, and an
    `fp8.use` to each product. In a loop over layers, an `fp8.slice` says which
    layer a product works on. No result changes. Reads `weights`.

    A module that has any such mark is left alone, so a pass of your own can
    take this one's place.
  }];
}

def Select : FP8_PassWithOptions<"fp8-select"> {
  let summary = "Gives each site its recipe, or a reason to stay wide";
  let description = [{
    It weighs the options, the scopes around a site's first product, the defaults
    and, on a GPU, the cost model. It enforces `strict`. The module's own options
    go to `fp8.selection`, and a module that has those is left alone.
  }];
}

def PriceSites : FP8_PassWithOptions<"fp8-price-sites"> {
  let summary = "Estimates each site's time under each recipe that a search may choose";
  let description = [{
    It runs after `fp8-select`, and changes no op. The module's attribute
    `fp8.prices` then lists the candidates that the target has instructions for,
    and for each site the seconds of one slice: in high precision, and under each
    candidate. Sites that read one input pay for its cast once.
  }];
  let options = [
    Option<"optionsText", "options", "std::string", "", "Options of the target">,
    Option<"training", "training", "bool", "false",
           "Count the backward products and the casts of weights">,
    Option<"batchScale", "batch-scale", "double", "1",
           "Count each batch as this many times as large">];
}

def TapSites : FP8_Pass<"fp8-tap-sites"> {
  let summary = "Returns what each site multiplies, and its output's gradient";
  let description = [{
    It runs after `fp8-select`. Each site that would be converted stays in high
    precision, and gives the entry function four more results: its input
    `[runs, batch, M, K]`, its weight `[runs, batch, N, K]`, the slice of each run,
    and the gradient `[runs, batch, M, N]`, whose runs are in the backward pass's
    order. A branch that is not taken gives zeros. The module's attribute `fp8.taps`
    names these sites. It leaves out one that has no backward product, or that runs
    on several devices or in a loop of unknown length.

    A grouped site's weight has an entry for each expert, and a fifth result has
    the groups' ends `[runs, G]`. The indices from each top_k, argmax or sort of
    floats come last. Each gets a new argument, which replaces them where it is
    not negative, so that a second pass can route its tokens as the first did.
  }];
}

def ApplyRecipe : FP8_PassWithOptions<"fp8-apply-recipe"> {
  let summary = "Rewrites the products of sites to FP8 ops";
  let description = [{
    Each product follows its site's recipe, unless the site has a reason. The
    pass begins the report, and leaves alone a module that has one. It reads no
    option: it hands any to `fp8-prepare`, `fp8-mark-sites` and `fp8-select`,
    which it runs if they have not run.

    Each tensor is quantized once for each blocking. Weights are quantized
    outside the loops that use them, and a loop keeps FP8 residuals for its
    backward pass where nothing else needs the wide ones. The products of an
    attention become one op for each pass, if all that lies between them is a
    masked softmax.
  }];
}

def NarrowCollectives : FP8_PassWithOptions<"fp8-narrow-collectives"> {
  let summary = "Gathers weights and sums gradients as FP8";
  let description = [{
    With `param-gather`, a weight is cast before its all-gather. With
    `msamp-level`, the all-reduce or reduce-scatter of its gradient sends E4M3
    codes that share a scale. `fp8-apply-recipe` has given both an `fp8.transfer`.
    The report gets the bytes of every collective, before and after.
  }];
}

def PackOptimizer : FP8_PassWithOptions<"fp8-pack-optimizer"> {
  let summary = "Stores weights and Adam's moments in narrow types";
  let description = [{
    Finds each parameter and its moments by the form of their update, and
    replaces those arguments and results by scaled 16-bit or E4M3 arrays, which
    `@pack` makes and `@unpack` reads. Weight gradients are rounded to E4M3. Each
    update runs once for its amax and once to store, as two kernels on a target
    that has them. It runs between `fp8-apply-recipe` and `fp8-thread-state`.

    Reads `msamp-level`, `zero-stage`, `data-axis`, `parameters`,
    `first-moments`, `second-moments`, `target` and `fuse`.
  }];
}

def RecordStats : FP8_Pass<"fp8-record-stats"> {
  let summary = "Returns statistics of each observed cast";
  let description = [{
    Each `fp8.observe`, which `fp8-apply-recipe` makes under `stats`, becomes
    host ops that compare the codes with the wide values. Their figures leave
    loops, branches and per-device regions by maximum, for one more result of the
    entry function. It runs before `fp8-thread-state`, whose results come last.
  }];
}

def ThreadState : FP8_Pass<"fp8-thread-state"> {
  let summary = "Makes delayed-scaling state arguments and results";
  let description = [{
    Each `fp8.read_scale` reads a state argument. Each `fp8.record_amax` is
    carried out of loops, branches and per-device regions, by maximum, to one
    `fp8.update_scale` at the end of the entry function for each update rule.
    One collective before it reduces all amax over devices. With no record, state
    is returned unchanged.
  }];
}

def FoldConstants : FP8_Pass<"fp8-fold-constants"> {
  let summary = "Quantizes constant weights at compile time";
  let description = [{
    Evaluates the host's conversions, transposes and reshapes of a constant, and
    then folds the FP8 ops. A weight with a delayed scale is not constant.
  }];
}

def RemoveDeadCode : FP8_Pass<"fp8-remove-dead-code"> {
  let summary = "Removes unused host ops and unused values that loops carry";
  let description = [{
    MLIR's own passes cannot, since they must assume that an op of a stand-in
    dialect ends its block.
  }];
}

def ReuseWeights : FP8_Pass<"fp8-reuse-weights"> {
  let summary = "Moves the quantization of weights into a function of its own";
  let description = [{
    `@pack` makes the codes and scales, and the entry function takes them as
    arguments. A wide weight that nothing else uses leaves its signature, and
    `@unpack` restores it from the codes.
  }];
}

def JoinProducts : FP8_Pass<"fp8-join-products"> {
  let summary = "Makes one product of those that share an input of a few rows";
  let description = [{
    Their weights must be arguments, with scales for rows or for whole blocks, as
    those of q, k and v are in a frozen model. It concatenates them, and so acts
    only on a module with the attribute `fp8.joins_arguments`.
  }];
}

def KeepUnreduced : FP8_Pass<"fp8-keep-unreduced"> {
  let summary = "Leaves each device its own term of an unreduced product";
  let description = [{
    A sharding may say that a product's result is not yet summed over some mesh
    axes. The host's compiler honours that only for a product of its own that
    stands right before it: it would sum any other at once, and again later. So
    each device runs such an `fp8.dot` on its part of K. If that would cut a
    block, the sum is taken at once, and one device holds it while the others
    hold zeros.
  }];
}

def WriteReport : FP8_PassWithOptions<"fp8-write-report"> {
  let summary = "Writes the report and the module's layouts as JSON";
  let description = [{
    Other passes leave their findings in `fp8.findings`, and the layouts of
    state, statistics and packing as dictionaries. It runs last, so that a failed compilation writes no report. Reads `target`
    and `report`, a JSON or an HTML file.
  }];
}

def FormKernels : FP8_PassWithOptions<"fp8-form-kernels"> {
  let summary = "Groups FP8 ops into kernels, with the arithmetic around them";
  let description = [{
    Each dot, attention and update gets a kernel, and a dot whose halves go their
    own ways gets two. Each amax and quantize joins a kernel
    that has a matrix it needs, unless it must wait for an amax that is complete
    only when that kernel ends. A kernel also takes over the host's elementwise
    ops, broadcasts and reductions around it, where that moves fewer bytes. The
    report gets its `kernels`.

    The host's compiler cannot split a kernel among devices. Where it would have
    to, each kernel goes into a per-device op, on the sharding that follows from
    the graph's annotations. Ops for which that fails are left alone, with the
    reason in the report. Reads `fuse`, `gemm` and `target`.
  }];
}

#endif // FP8_PASSES_TD
