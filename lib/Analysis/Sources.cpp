#include "Sources.h"
#include "fp8/Analysis/Flow.h"
#include "fp8/Analysis/Sites.h"
#include "fp8/Host/Shapes.h"
#include "fp8/Support/Glob.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::fp8;
using Hint = ArgumentName::Hint;
using Kind = Source::Kind;

static Source getLeafSource(Value leaf) {
  auto type = dyn_cast<RankedTensorType>(leaf.getType());
  // Scalars and masks may shape a weight, such as by scaling or pruning it.
  if (!type || type.getRank() == 0 || type.getElementType().isInteger(1))
    return {};
  if (isa<FloatType>(type.getElementType()) && type.hasStaticShape())
    return {Kind::Parameter, leaf, /*isPlain=*/true};
  return {Kind::Activation};
}

llvm::Expected<Sources> Sources::find(func::FuncOp entry, const Host &host,
                                      const Options &options) {
  llvm::Expected<Globs> globs = Globs::get(options, "weights");
  if (!globs)
    return globs.takeError();
  Sources sources(host);

  for (BlockArgument argument : entry.getArguments()) {
    ArgumentName name(argument.getLoc());
    Source source = sources.roots[argument] = getLeafSource(argument);
    sources.hints[argument] = name.getHint();
    if (globs->empty() || source.kind != Kind::Parameter)
      continue;
    std::string index = std::to_string(argument.getArgNumber());
    std::string own = name.top.empty()    ? "arg" + index
                      : name.path.empty() ? name.top
                                          : name.path;
    Globs::Match isListed = globs->match(
        own, {"arg" + index, index, name.top, name.top + "/" + name.path});
    sources.hints[argument] = isListed ? Hint::Weight : Hint::State;
  }
  if (llvm::Error error = globs->checkAllMatched("float argument"))
    return error;
  sources.visit(entry.front());
  return sources;
}

Source Sources::get(const Origin &origin) const {
  Source source = roots.lookup_or(origin.root, Source{Kind::Activation});
  origin.reindex(host, source.slices);
  source.slices.append(origin.slices);
  if (!origin.slices.empty())
    source.entrySize = origin.slices.back().size;
  if (!origin.isInOrder && !origin.slices.empty())
    source.offset.reset();
  return source;
}

/// Whether `use` is by an op that works element by element, or passes it on.
static bool keepsElements(const Host &host, OpOperand &use) {
  Operation *op = use.getOwner();
  return op == &op->getBlock()->back() ||
         llvm::is_contained({OpKind::Elementwise, OpKind::Loop,
                             OpKind::PerDevice, OpKind::Barrier},
                            host.getKind(op)) ||
         (op->getNumResults() == 1 && use.getOperandNumber() == 0 &&
          host.getView(op->getResult(0)));
}

bool Sources::isUpdated(Value leaf) const {
  bool isReturned = false;
  walkForward(host, leaf, [&](OpOperand &use) {
    isReturned |= isa<func::ReturnOp>(use.getOwner()) &&
                  use.get().getType() == leaf.getType() &&
                  Origin::trace(host, use.get()).root != leaf;
    // What is differentiated is no optimizer, though a residual looks like one.
    return keepsElements(host, use) && !isDifferentiated(use.getOwner())
               ? WalkResult::advance()
               : WalkResult::skip();
  });
  return isReturned;
}

/// Matches `x @ (base + a @ b)` from `a @ b`. A loss on a first layer also adds
/// an argument, but then multiplies by the layer's operands again.
bool Sources::isLowRankUpdate(const Contraction &dot) const {
  auto getLength = [&](unsigned side, ArrayRef<int64_t> axes) {
    return getSize(dot.getType(side), axes);
  };
  if (getLength(0, dot.contracted[0]) >=
      std::min(getLength(0, dot.getFree(0)), getLength(1, dot.getFree(1))))
    return false;
  auto getLeaf = [&](Value value, Operation *user) {
    return getValue(value, user).leaf;
  };
  Value factors[] = {getLeaf(dot.op->getOperand(0), dot.op),
                     getLeaf(dot.op->getOperand(1), dot.op)};
  bool hasBase = false, isUpdate = false;
  walkForward(host, dot.op->getResult(0), [&](OpOperand &use) {
    Operation *op = use.getOwner();
    if (host.getContraction(op)) {
      isUpdate =
          hasBase && llvm::none_of(op->getOperands(), [&](Value operand) {
            return llvm::is_contained(factors, getLeaf(operand, op));
          });
      return WalkResult::interrupt();
    }
    if (host.getKind(op) == OpKind::Elementwise)
      hasBase |= llvm::any_of(host.getInputs(op), [&](Value operand) {
        Source source = getValue(operand, op);
        return source.isPlain && getHint(source.leaf) >= Hint::None;
      });
    return keepsElements(host, use) ? WalkResult::advance()
                                    : WalkResult::skip();
  });
  return isUpdate;
}

bool Sources::multipliesWeights(const Contraction &dot,
                                ArrayRef<Source> parts) const {
  if (!dot.unsupported.empty() || !parts[0].leaf || !parts[1].leaf)
    return false;
  Hint weakest = std::min(getHint(parts[0].leaf), getHint(parts[1].leaf));
  return (weakest == Hint::Weight && parts[0].isPlain && parts[1].isPlain) ||
         (weakest >= Hint::None && isLowRankUpdate(dot));
}

static int64_t getLeafSize(const Source &source) {
  return source.leaf ? cast<ShapedType>(source.leaf.getType()).getNumElements()
                     : -1;
}

Source Sources::compute(Operation *op) {
  Value result = op->getResult(0);
  // Reading a resource would copy it.
  if (DenseResourceElementsAttr resource;
      matchPattern(result, m_Constant(&resource)))
    return isa<FloatType>(resource.getElementType()) ? getLeafSource(result)
                                                     : Source();
  if (DenseElementsAttr constant = host.getConstant(result))
    return constant.isSplat() || !isa<FloatType>(constant.getElementType())
               ? Source()
               : getLeafSource(result);

  auto parts = llvm::map_to_vector<3>(
      host.getInputs(op), [&](Value input) { return getValue(input, op); });
  if (std::optional<int64_t> start = host.getFixedStart(result)) {
    Source &part = parts.front();
    int64_t size = llvm::product_of(typeOf(result).getShape().drop_front());
    if (part.offset && Origin::trace(host, op->getOperand(0), op).isInOrder)
      *part.offset += *start * size;
    else
      part.offset.reset();
    if (host.getFixedIndex(result)) {
      part.fixed.push_back(*start);
      part.entrySize = size;
    }
    return part;
  }
  if (std::optional<Contraction> dot = host.getContraction(op)) {
    if (!multipliesWeights(*dot, parts))
      return {Kind::Activation};
    weightProducts.insert(op);
  }
  Source mix;
  for (const Source &part : parts) {
    if (part.kind == Kind::Activation)
      return part;
    if (getLeafSize(part) > getLeafSize(mix))
      mix = part;
  }
  mix.isPlain = false;
  if (host.getKind(op) != OpKind::Elementwise && mix.entrySize == 0)
    mix.offset.reset();
  return mix;
}

void Sources::visit(Block &block) {
  for (Operation &op : block) {
    OpKind kind = host.getKind(&op);
    if (kind == OpKind::Loop) {
      // A loop that runs several steps of training carries its weights.
      for (auto [argument, init] :
           llvm::zip_equal(host.getCarried(&op), host.getInits(&op)))
        if (Source source = getValue(init, &op); source.isPlain)
          roots[argument] = source;
      for (Value argument : host.getLoopBody(&op).getArguments())
        if (shapeOf(argument).empty())
          roots[argument] = {};
    }
    if (isControlFlow(kind)) {
      for (Region &region : op.getRegions())
        visit(region.front());
    } else if (op.getNumResults() > 0 && kind != OpKind::Barrier) {
      if (Source source = compute(&op); source.kind != Kind::Activation)
        for (Value result : op.getResults())
          roots[result] = source;
    }
  }
}
