// Tiles for attention. A program holds `tile[T]` queries and steps through the
// keys by `tile[S]`. For the gradients of keys, the two lengths change places.

#include "Plan.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::fp8;
using namespace mlir::fp8::triton;

namespace {
struct Shape {
  int64_t held, step, warps;
};
} // namespace

/// No step is below the depth of an FP8 instruction.
constexpr Shape kShapes[] = {{128, 64, 8}, {128, 32, 8}, {64, 64, 4},
                             {64, 32, 4},  {64, 32, 8},  {32, 32, 8},
                             {16, 32, 8}};

static Plan makeBase(const KernelSignature &signature) {
  Plan plan(signature);
  for (auto [index, size] : llvm::enumerate(signature.sizes)) {
    if (size.name == 'D' || size.name == 'E')
      plan.tile[index] = std::max<int64_t>(llvm::PowerOf2Ceil(size.value), 32);
    if (StringRef("TDEW").contains(size.name))
      plan.multiples[index] = getMultiple(size.value, kAlignment);
    // fp8-place-products pads the values.
    if (size.name == 'W' && ShapedType::isDynamic(size.value))
      plan.multiples[index] = PadOp::kMultiple;
  }
  plan.takesAllRegisters = true;
  return plan;
}

/// Two such programs share a multiprocessor, so that one's softmax runs beside
/// another's products.
static std::optional<Plan> planCopies(AttentionOp op, Plan plan,
                                      const KernelSignature &signature) {
  auto isTaken = [](Type type) {
    return findFormat(getElementTypeOrSelf(type)) && isNative(type);
  };
  auto isAligned = [&](char size) {
    return plan.multiples[signature.findSize(size)] % kAlignment == 0;
  };
  if (!llvm::all_of(TypeRange{op.getQ().getType(), op.getK().getType(),
                              op.getV().getType(), op.getPType()},
                    isTaken) ||
      !isAligned('D') || !isAligned('W'))
    return std::nullopt;
  plan.tile[signature.findSize('T')] = 64;
  plan.tile[signature.findSize('S')] = int64_t(op.getTile());
  plan.stages = 3;
  plan.usesDescriptors = true;
  return plan;
}

SmallVector<Plan> triton::planAttention(const KernelSignature &signature,
                                        const Gpu &architecture) {
  unsigned t = signature.findSize('T'), s = signature.findSize('S');
  auto forward = dyn_cast<AttentionOp>(signature.attention);
  Plan base = makeBase(signature);
  int64_t heads =
      base.tile[signature.findSize('D')] + base.tile[signature.findSize('E')];
  SmallVector<Plan> plans;
  if (forward && architecture.hasDescriptors && heads <= 256)
    if (std::optional<Plan> plan = planCopies(forward, base, signature))
      plans.push_back(*plan);
  bool isWide =
      typeOf(Scores::get(signature.attention)->q).getElementType().isBF16();
  for (Shape shape : kShapes) {
    if (forward && shape.step == 32 && shape.warps == 4)
      continue;
    Plan plan = base;
    plan.tile[t] = shape.held;
    plan.tile[s] = forward ? int64_t(forward.getTile()) : shape.step;
    plan.warps = shape.warps;
    plan.stages =
        3 * plan.tile[s] * heads <= architecture.sharedLimit / 2 ? 3 : 2;
    // The sums, a step's own, and its scores must leave registers to work in.
    int64_t held = plan.tile[t] * (heads + plan.tile[s] * (forward ? 1 : 2)) /
                   (32 * plan.warps);
    plan.needsTuning =
        shape.held > 16 &&
        (held > 192 || shape.held >= 2 * estimateSize(signature, t) + 64);
    // Both gradients' sums fit only beside operands in shared memory.
    if (!forward && isWide && architecture.sharedOperands &&
        shape.held == 16 * shape.warps && !plan.needsTuning) {
      plans.push_back(plan);
      plans.back().joinsGradients = true;
    }
    if (llvm::none_of(plans, [&](const Plan &other) {
          return other.getName() == plan.getName();
        }))
      plans.push_back(plan);
  }
  plans.push_back(plans.back());
  plans.back().stages = 1;
  return plans;
}
