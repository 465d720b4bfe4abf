// The one list of options.

#include "fp8/Support/Options.h"
#include "fp8/Support/System.h"
#include "fp8/Support/Targets.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace mlir::fp8;

ArrayRef<OptionInfo> fp8::getOptionTable() {
  using K = OptionKind;
  constexpr auto recipe = OptionGroup::Recipe, module = OptionGroup::Module,
                 target = OptionGroup::Target, output = OptionGroup::Output;
  static const OptionInfo table[] = {
      {"enabled", recipe, K::Switch, "",
       "Off keeps the scope in high precision. Default: on"},
      {"recipe", recipe, K::Choice,
       "current|tensorwise|delayed|rowwise|mxfp8|mxfp8-32x32|blockwise",
       "How scales are found; tensorwise is current. Default: current"},
      {"format", recipe, K::Choice, getFormatChoices(),
       "The encodings. Default: hybrid for current and delayed, else e4m3"},
      {"margin", recipe, K::Integer, "-100|100",
       "Delayed: powers of two of headroom above amax. Default: 0"},
      {"interval", recipe, K::Integer, "1|2147483647",
       "Delayed: steps between changes of scale. Default: 1"},
      {"amax-history-len", recipe, K::Integer, "1|1048576",
       "Delayed: steps of amax that are kept. Default: 1024"},
      {"amax-compute-algo", recipe, K::Choice, "max|most_recent",
       "Delayed: which amax of the history sets the scale. Default: max"},
      {"reduce-amax", recipe, K::Switch, "",
       "Delayed: keep scales equal on all devices. Default: on"},
      {"amax-axes", recipe, K::List, "",
       "Delayed: the mesh axes that amax is reduced over. Default: all"},
      {"calibrate", recipe, K::Switch, "",
       "Delayed: multiply in high precision, and record amax. Default: off"},
      {"pow2", recipe, K::Switch, "",
       "Round scales down to powers of two. Default: on for rowwise and "
       "blockwise"},
      {"input-pow2", recipe, K::Switch, "", "pow2, for inputs alone"},
      {"weight-pow2", recipe, K::Switch, "", "pow2, for weights alone"},
      {"grad-pow2", recipe, K::Switch, "", "pow2, for gradients alone"},
      {"amax-epsilon", recipe, K::Number, "",
       "Current, rowwise and blockwise: the least amax. Default: 0"},
      {"input-amax-epsilon", recipe, K::Number, "",
       "amax-epsilon, for inputs alone"},
      {"weight-amax-epsilon", recipe, K::Number, "",
       "amax-epsilon, for weights alone"},
      {"grad-amax-epsilon", recipe, K::Number, "",
       "amax-epsilon, for gradients alone"},
      {"mx-rounding", recipe, K::Choice, "rceil|floor",
       "MXFP8: the rule for a block's exponent. Default: rceil"},
      {"input-block-dim", recipe, K::Integer, "1|2",
       "Blockwise: 1 for runs of 128 inputs, 2 for tiles. Default: 1"},
      {"weight-block-dim", recipe, K::Integer, "1|2",
       "Blockwise: the same for weights. Default: 2"},
      {"grad-block-dim", recipe, K::Integer, "1|2",
       "Blockwise: the same for gradients. Default: 1"},
      {"split-accumulator", recipe, K::Choices, "fprop|dgrad|wgrad",
       "Products that must accumulate in f32. Default: dgrad,wgrad; all for "
       "blockwise"},
      {"keep-gemms", recipe, K::Choices, "fprop|dgrad|wgrad",
       "Products that stay in high precision. Default: none"},
      {"weight-only", recipe, K::Switch, "",
       "Only weights are FP8; products widen them. Default: off"},
      {"cpu-weight-only", recipe, K::Switch, "",
       "The default of weight-only where there is no GPU. Default: off"},
      {"keep-eval", recipe, K::Switch, "",
       "A graph with no gradients stays in high precision. Default: off"},
      {"dpa", recipe, K::Switch, "",
       "Run the products of attention in FP8. Default: off"},
      {"mha", recipe, K::Switch, "",
       "With dpa: no extra casts at the borders of attention. Default: off"},

      {"config", module, K::Text, "",
       "A recipe file: fp8-opt's own, accelerate, Gaudi, DeepSpeed, Megatron "
       "or MindSpeed"},
      {"entry", module, K::List, "",
       "The only functions to convert. Default: each public one that holds a "
       "product and that no other calls"},
      {"weights", module, K::List, "",
       "Globs or indices of the arguments that are weights. Default: inferred"},
      {"include", module, K::List, "",
       "Globs of the only sites to convert, even if they are marked as "
       "precise"},
      {"exclude", module, K::List, "",
       "Globs of sites that stay in high precision"},
      {"layers", module, K::Layers, "",
       "Recipe options for the sites that globs match, as in "
       "{*/up/*={recipe=rowwise} head={enabled=off}}. The last match wins"},
      {"min-size", module, K::Integer, "0|2147483647",
       "A weight with a shorter side stays in high precision; 0 turns "
       "keep-slow off too. Default: 16"},
      {"strict", module, K::Switch, "",
       "A weight's product that stays unconverted, unless excluded, is an "
       "error. Default: off"},
      {"reuse-weights", module, K::Switch, "",
       "Take weights already quantized, as arguments. Default: off"},
      {"keep-first", module, K::Integer, "0|2147483647",
       "Leading layers that stay in high precision. Default: 0"},
      {"keep-last", module, K::Integer, "0|2147483647",
       "Trailing layers that stay in high precision. Default: 0"},
      {"keep-layers", module, K::Choices, "head|router|adapter",
       "Kinds of layer that stay in high precision, unless include names them. "
       "Default: all"},
      {"msamp-level", module, K::Choice, "O1|O2|O3",
       "MS-AMP's level: how narrow the weights, their gradients and Adam's "
       "moments are stored"},
      {"use-te", module, K::Switch, "",
       "With msamp-level: products follow recipe, or delayed, and not MS-AMP's "
       "own scaling. Default: on if recipe is named"},
      {"zero-stage", module, K::Integer, "0|3",
       "With msamp-level: what is partitioned over data-axis. Default: 0"},
      {"data-axis", module, K::Text, "",
       "The mesh axis that ZeRO partitions over. Default: inferred"},
      {"parameters", module, K::List, "",
       "With msamp-level: globs or indices of the arguments that the optimizer "
       "trains. Default: inferred"},
      {"first-moments", module, K::List, "",
       "The same for their first moments, in the same order"},
      {"second-moments", module, K::List, "",
       "The same for their second moments, in the same order"},
      {"param-gather", module, K::Switch, "",
       "Cast weights before their all-gather. Default: on for msamp-level=O3"},

      {"target", target, K::Choice, TargetInfo::getChoices(),
       "What FP8 ops are lowered to. Default: auto, which is default-target"},
      {"default-target", target, K::Choice, TargetInfo::getDefaultChoices(),
       "The target under auto. Default: that of gpu, or else portable"},
      {"gpu", target, K::Text, "",
       "The GPU that runs the module, such as sm_90. Default: the target's"},
      {"keep-slow", target, K::Switch, "",
       "On a GPU, layers that FP8 would slow down stay in high precision. "
       "Default: on under target=auto"},
      {"cpu-isa", target, K::Choice, "native|avx512bf16|avx512|avx2|generic",
       "The instructions that target=cpu uses. Default: native"},
      {"fuse", target, K::Switch, "",
       "Off gives each amax and each quantize a kernel. Default: on"},
      {"gemm", target, K::Choice, "kernel|host",
       "Who multiplies: our kernels, or the host where it can. Default: on a "
       "GPU the host, unless tuning says otherwise; on a CPU our kernels"},
      {"library", target, K::Choice, "xla|torch",
       "Whose FP8 products the host calls on a GPU. Default: xla"},
      {"library-lacks", target, K::Choices, "tensor|row|block|mx|attention",
       "Kinds of scale, or attention, that the library does not take as it is "
       "set up. "
       "Default: none"},
      {"overlap", target, K::Switch, "",
       "GPU kernels leave room for collectives to run beside them. Default: on "
       "for a module of several devices"},
      {"check-device", target, K::Integer, "0|1023",
       "The CUDA device on which each GPU kernel must first match its "
       "reference. Default: none"},
      {"dump-kernels", target, K::Text, "",
       "A folder for each kernel's source and machine code"},
      {"tuning", target, K::Text, "",
       "A file of what was timed on the GPU, from python -m fp8opt.check or "
       "fp8opt.tune"},
      {"default-tuning", target, K::Text, "",
       "The tuning file, if the target is a GPU's and no other is named"},

      {"report", output, K::Text, "", "A .json or .html file for the report"},
      {"stats", output, K::Switch, "",
       "Record what each tensor loses to FP8, step by step. Default: off"},
  };
  return table;
}

llvm::Expected<const OptionInfo &> fp8::findOption(StringRef name) {
  std::string dashed = name.str();
  llvm::replace(dashed, '_', '-');
  SmallVector<StringRef> names;
  for (const OptionInfo &option : getOptionTable()) {
    if (option.name == dashed)
      return option;
    names.push_back(option.name);
  }
  for (const OptionInfo &option : getOptionTable())
    if (option.kind == OptionKind::Choice &&
        llvm::is_contained(llvm::split(option.values, '|'), name))
      return makeError("unknown option '{0}'; did you mean '{1}={0}'?", name,
                       option.name);
  // Other tools have this prefix.
  StringRef bare = dashed;
  bare.consume_front("fp8-");
  StringRef nearest = findNearest(bare, names);
  if (nearest.empty())
    return makeError("unknown option '{0}'; the options are {1}", name,
                     llvm::join(names, ", "));
  return makeError("unknown option '{0}'; did you mean '{1}'?", name, nearest);
}
