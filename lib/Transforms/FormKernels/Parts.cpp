#include "Parts.h"
#include "Domain.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::fp8;

/// With fewer rows, a second launch costs more than its epilogue saves.
constexpr uint64_t kLeastRows = 17;

std::optional<EqualPart> fp8::getColumnPart(const Host &host, Value value) {
  std::optional<EqualPart> part = host.getPart(value);
  return part && part->place.axis == typeOf(value).getRank() - 1 ? part
                                                                 : std::nullopt;
}

/// The users of the result of `dot`, if each takes one half of its columns.
static SmallVector<std::pair<Value, int64_t>> findHalves(const Host &host,
                                                         DotOp dot) {
  Value whole = dot;
  while (whole.hasOneUse() && whole.user_begin()->getNumResults() == 1 &&
         host.getReshaped(whole.user_begin()->getResult(0)) == whole)
    whole = whole.user_begin()->getResult(0);
  SmallVector<std::pair<Value, int64_t>> halves;
  for (Operation *user : whole.getUsers()) {
    std::optional<EqualPart> part =
        user->getNumResults() == 1 ? getColumnPart(host, user->getResult(0))
                                   : std::nullopt;
    if (!part || part->place.count != 2 ||
        user->getBlock() != dot->getBlock() ||
        typeOf(whole).getShape().back() != dot.getType().getDimSize(1) ||
        typeOf(whole).getNumDynamicDims() > 1)
      return {};
    halves.emplace_back(user->getResult(0), part->place.index);
  }
  return halves;
}

static Value takeHalf(HostBuilder &b, Value matrix, int64_t index,
                      int64_t axis = -2) {
  Axes shape(typeOf(matrix).getShape()), starts(shape.size(), 0);
  starts.end()[axis] = index * (shape.end()[axis] /= 2);
  return b.slice(matrix, starts, b.getSizes(shape));
}

static void split(const Host &host, DotOp dot) {
  RankedTensorType type = dot.getType();
  int64_t height = BlockShape::get(dot.getRhsBlockAttr()).rows;
  if (type.getRank() != 2 || uint64_t(type.getDimSize(0)) < kLeastRows ||
      !dot.getRhs().getType().hasStaticShape() ||
      type.getDimSize(1) % (2 * std::max<int64_t>(height, 1)) != 0)
    return;
  SmallVector<std::pair<Value, int64_t>> halves = findHalves(host, dot);
  if (halves.size() != 2 || halves[0].second == halves[1].second)
    return;
  std::unique_ptr<HostBuilder> b = host.makeBuilder(dot);
  llvm::sort(halves, llvm::less_second());
  for (auto [half, index] : halves) {
    Value codes = takeHalf(*b, dot.getRhs(), index),
          scales = dot.getRhsScaleInv();
    if (height != BlockShape::kWhole)
      scales = takeHalf(*b, scales, index,
                        dot.hasDepthFirst(dot.getRhsBlockAttr()) ? -1 : -2);
    auto own = cast<DotOp>(b->clone(*dot));
    own.getRhsMutable().assign(codes);
    own.getRhsScaleInvMutable().assign(scales);
    own.getResult().setType(
        type.clone({type.getDimSize(0), type.getDimSize(1) / 2}));
    half.replaceAllUsesWith(reshapeTo(*b, own, typeOf(half).getShape()));
  }
  Value whole = halves[0].first.getDefiningOp()->getOperand(0);
  for (Value half : llvm::make_first_range(halves))
    half.getDefiningOp()->erase();
  while (whole != dot.getResult())
    std::exchange(whole, host.getReshaped(whole)).getDefiningOp()->erase();
  dot.erase();
}

void fp8::splitGates(ModuleOp module, const Host &host) {
  SmallVector<DotOp> dots;
  module.walk([&](DotOp dot) {
    if (!isa<KernelOp>(dot->getParentOp()) && !host.isPartitioned(dot))
      dots.push_back(dot);
  });
  for (DotOp dot : dots)
    split(host, dot);
}

/// The shape of the matrices of a cast, or of the result of a product.
static ArrayRef<int64_t> getDomain(Block &body) {
  for (Operation &op : body)
    if (isa<DotOp, AmaxOp, QuantizeOp>(op))
      return typeOf(isa<DotOp>(op) ? op.getResult(0) : op.getOperand(0))
          .getShape();
  return {};
}

/// The whole that a kernel can read in place of an operand, in its own axes.
static std::optional<EqualPart> findWhole(const Host &host, KernelOp kernel,
                                          BlockArgument argument) {
  Value operand = kernel.getOperand(argument.getArgNumber());
  RankedTensorType type = typeOf(operand);
  if (auto dot = dyn_cast<DotOp>(*argument.user_begin())) {
    std::optional<EqualPart> part = host.getPart(operand);
    return part && argument == dot.getRhs() &&
                   part->place.axis == type.getRank() - 2
               ? part
               : std::nullopt;
  }
  while (Value source = host.getReshaped(operand))
    operand = source;
  std::optional<EqualPart> part = getColumnPart(host, operand);
  if (!part || type.getRank() < 2 ||
      type.getShape() != getDomain(*kernel.getBody()) ||
      typeOf(operand).getShape().back() != type.getShape().back() ||
      !isa<Float32Type, BFloat16Type, Float16Type>(type.getElementType()) ||
      type.getNumDynamicDims() > 1 ||
      llvm::any_of(argument.getUses(), [](OpOperand &use) {
        return isa<ScaleOp>(use.getOwner()) ||
               (isa<QuantizeOp, DequantizeOp>(use.getOwner()) &&
                use.getOperandNumber() > 0);
      }))
    return std::nullopt;
  Axes shape(type.getShape());
  shape.back() *= part->place.count;
  part->place.axis = type.getRank() - 1;
  part->whole = reshapeTo(*host.makeBuilder(kernel), part->whole, shape);
  return part;
}

void fp8::takeParts(ModuleOp module, const Host &host) {
  SmallVector<KernelOp> kernels;
  module.walk([&](KernelOp kernel) {
    if (!kernel.getParts() && !kernel->hasAttr(kInPlaceAttr) &&
        !host.isPartitioned(kernel) && !getDomain(*kernel.getBody()).empty())
      kernels.push_back(kernel);
  });
  for (KernelOp kernel : kernels) {
    Axes parts;
    for (BlockArgument argument : kernel.getBody()->getArguments()) {
      std::optional<EqualPart> part = argument.use_empty()
                                          ? std::nullopt
                                          : findWhole(host, kernel, argument);
      if (!part)
        continue;
      unsigned index = argument.getArgNumber();
      Value copy = kernel.getOperand(index);
      kernel.setOperand(index, part->whole);
      parts.append(
          {index, part->place.axis, part->place.index, part->place.count});
      while (copy && copy.use_empty()) {
        Operation *unused = copy.getDefiningOp();
        copy = host.getReshaped(copy);
        unused->erase();
      }
    }
    if (!parts.empty())
      kernel.setParts(ArrayRef(parts));
  }
}
