// A product takes the time of its arithmetic or of its bytes, whichever is
// longer. FP8 halves both, and adds a pass and a launch for each cast.

#include "Cost.h"
#include "../Selection.h"
#include "fp8/Analysis/AttentionForm.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::fp8;

/// What a symbolic size counts as.
constexpr double kLargeSize = 8192;

Rates Rates::get(Gpu gpu, StringRef library) {
  // Scales for rows add work to each result. Those that change along K
  // interrupt the tensor cores, unless these apply them.
  // Only PyTorch's library on sm_90 takes blocks, and our kernel is slower.
  double blocks = library == "torch" && gpu.capability == 90 ? 1.6 : 1.25;
  return {gpu.flops, gpu.bandwidth, 2.5e-6, {1.9, 1.86, blocks, 1.9}};
}

Rates Rates::getForCpu() {
  // Two cores with AVX-512 BF16, which multiply codes as BF16.
  return {0.92e12, 47e9, 0, {1, 0.99, 0.975, 0.975}, /*isCpu=*/true};
}

static double estimate(const Contraction &dot, unsigned side,
                       ArrayRef<int64_t> axes) {
  int64_t size = getSize(dot.getType(side), axes);
  return ShapedType::isDynamic(size) ? kLargeSize : double(size);
}

Seconds fp8::estimateSeconds(const Site &site, const Recipe &recipe,
                             const Rates &rates, const Host &host,
                             Usage usage) {
  double gain = rates.gains[unsigned(recipe.getGranularity())];
  // As measured on an H100, where tiles end with their groups.
  if (site.getFirst().dot.groups && !rates.isCpu)
    gain = std::min(gain, 1.45);
  Seconds seconds;
  bool isCast[3] = {};
  for (const Product *product : site.products) {
    const Contraction &dot = product->dot;
    if (recipe.keeps(getGemm(*product)) ||
        (usage.isServed && product != &site.getFirst()))
      continue;
    double batch = estimate(dot, 0, dot.batch[0]) /
                   (host.isPartitioned(dot.op) ? usage.devices : 1),
           k = estimate(dot, 0, dot.contracted[0]),
           rows[] = {estimate(dot, 0, dot.getFree(0)),
                     estimate(dot, 1, dot.getFree(1))},
           width = getElementTypeOrSelf(dot.getType(0)).isF32() ? 4 : 2;
    unsigned weight = product->tensors[1] == TensorRole::Weight;
    (product->role == Role::Wgrad ? k : rows[1 - weight]) *= usage.batchScale;
    double work = 2 * rows[0] * rows[1] * k, results = rows[0] * rows[1];
    // Each expert has its own weight, and its own gradient of that.
    if (dot.groups)
      (dot.countBatchAxes() ? results : rows[1]) *= double(dot.getBatchSize());
    auto multiply = [&](double speed, double operandBytes) {
      double arithmetic = work / (rates.flops * speed),
             traffic = (operandBytes * k + results * width) / rates.bandwidth;
      // The same cores move a CPU's bytes and multiply them.
      return rates.launch + batch * (rates.isCpu
                                         ? arithmetic + traffic
                                         : std::max(arithmetic, traffic));
    };
    // An f32 product runs as TF32, at half the speed.
    double wide = multiply(2 / width, (rows[0] + rows[1]) * width);
    seconds.wide += wide;
    if (!recipe.weightOnly)
      seconds.narrow += multiply(gain, rows[0] + rows[1]);
    else if (rates.isCpu)
      seconds.narrow +=
          multiply(2 / width * gain, rows[weight] + rows[1 - weight] * width);
    else // The host widens the weight first.
      seconds.narrow +=
          wide + rates.launch +
          batch * rows[weight] * k * (1 + width) / rates.bandwidth;
    for (unsigned side : {0, 1}) {
      TensorRole role = product->tensors[side];
      const TensorRecipe &tensor = recipe.get(getGemm(*product), role);
      bool isWeight = role == TensorRole::Weight;
      if (isWeight && !tensor.isStateful() &&
          host.getConstant(product->origins[side].root))
        continue;
      if (tensor.isWide || (isWeight && usage.isServed) ||
          (role == TensorRole::Input && usage.sharesInput))
        continue;
      // Each use writes codes. An activation's cast shares its read with the
      // arithmetic that makes it, but an amax that must come first does not.
      double bytes = 1;
      if (!std::exchange(isCast[unsigned(role)], true)) {
        // On a CPU, the arithmetic of small blocks costs as much as that read.
        bool readsTwice =
            !tensor.isStateful() && (rates.isCpu || !tensor.block.isLocal());
        bytes += width * (isWeight + readsTwice);
        seconds.narrow += rates.launch * (1 + readsTwice);
      }
      seconds.narrow += batch * rows[side] * k * bytes / rates.bandwidth;
    }
  }
  return seconds;
}

std::string fp8::findSlowdown(const Site &site, const Recipe &recipe, Gpu gpu,
                              const Host &host, const ModuleOptions &options) {
  // Each of these asks for FP8 for another reason than a product's speed.
  if (!options.keepSlow || options.minSize == 0 || options.reuseWeights ||
      options.paramGather == true || options.level != MSAMPLevel::None ||
      recipe.calibrate || site.isAttention() || recipe.weightOnly)
    return "";
  if (recipe.isEmulatedOn(gpu))
    return recipe.isNamed
               ? ""
               : gpu.getName() +
                     " has no FP8 instructions; name a recipe to emulate them";
  // XLA's wide product multiplies each row by every expert.
  if (site.getFirst().dot.groups && options.library == "xla")
    return "";
  auto module = site.getFirst().dot.op->getParentOfType<ModuleOp>();
  Seconds seconds =
      estimateSeconds(site, recipe, Rates::get(gpu, options.library), host,
                      {double(host.getDevices(module).partitions)});
  if (seconds.narrow <= seconds.wide)
    return "";
  return llvm::formatv(
      "on {0}, FP8 would take an estimated {1:F1} us for this layer and its "
      "casts, against {2:F1} us in high precision; min-size=0 converts it",
      gpu.getName(), seconds.narrow * 1e6, seconds.wide * 1e6);
}

/// Three of its five products read an operand across its rows, which Hopper's
/// tensor cores do only for 16 bits. On sm_100, cuDNN's own FP8 pass is
/// published as only 1.1 times as fast as its wide one.
std::string fp8::findSlowBackward(const Site &site, Gpu gpu, const Host &host,
                                  const ModuleOptions &options) {
  if (!options.keepSlow || options.minSize == 0 || !gpu.sharedOperands)
    return "";
  auto form = llvm::expectedToOptional(AttentionForm::find(site, host));
  if (!form || !form->backward)
    return "";
  return "on " + gpu.getName() +
         ", FP8 does not speed up the backward pass of attention; "
         "min-size=0 converts it";
}
