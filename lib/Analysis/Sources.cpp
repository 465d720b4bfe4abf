#include "Sources.h"
#include "fp8/Analysis/Flow.h"
#include "fp8/Analysis/Sites.h"
#include "fp8/Host/Globals.h"
#include "fp8/Host/Names.h"
#include "fp8/Host/Shapes.h"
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

static Source getActivation(Value shaped) {
  Source source{Kind::Activation};
  source.shaped = shaped;
  return source;
}

static bool isFloat(Value value) {
  return isa<FloatType>(getElementTypeOrSelf(value));
}

void Sources::addLeaf(Value leaf, StringRef number, Globs &weights) {
  ArgumentName name(leaf.getLoc());
  Source &source = roots[leaf] = getLeafSource(leaf);
  Hint &hint = hints[leaf] = name.getHint();
  if (!weights.empty() && source.kind == Kind::Parameter) {
    std::string numbered = ("arg" + number).str(),
                own = name.top.empty()    ? numbered
                      : name.path.empty() ? name.top
                                          : name.path;
    SmallVector<std::string> qualified{name.top, name.top + "/" + name.path};
    if (!number.empty())
      qualified.append({numbered, number.str()});
    hint = weights.match(own, qualified) ? Hint::Weight : Hint::State;
  }
  if (source.kind == Kind::Activation && hint == Hint::Weight && isFloat(leaf))
    source.shaped = leaf;
}

Sources::Sources(func::FuncOp entry, const Host &host, Globs &weights)
    : host(host) {
  for (BlockArgument argument : entry.getArguments())
    addLeaf(argument, std::to_string(argument.getArgNumber()), weights);
  for (Operation &op : entry.front())
    if (getLoadedGlobal(&op) && op.hasAttr(kNameAttr))
      addLeaf(op.getResult(0), "", weights);
  visit(entry.front());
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

Source Sources::getOperand(const Origin &origin) const {
  Source source = get(origin);
  if (source.splat) {
    source.kind = Kind::Parameter;
    source.leaf = source.splat;
    source.isPlain = true;
  }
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
    isReturned |= (isa<func::ReturnOp>(use.getOwner()) ||
                   isGlobalStore(use.getOwner())) &&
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

/// Matches `w[ids]`, `w + noise`, and what scales or masks those.
Value Sources::findShaped(Operation *op, ArrayRef<Source> parts) const {
  OpKind kind = host.getKind(op);
  Value result = op->getResult(0), found;
  if (kind == OpKind::Reduce || kind == OpKind::Exponential || !isFloat(result))
    return nullptr;
  bool mixesData = false;
  for (auto [input, part] : llvm::zip_equal(host.getInputs(op), parts)) {
    if (kind == OpKind::Elementwise && part.isPlain &&
        getHint(part.leaf) == Hint::Weight && shapeOf(input) == shapeOf(result))
      return part.leaf;
    Value leaf =
        part.shaped || kind == OpKind::Elementwise ? part.shaped : part.leaf;
    mixesData |= part.kind == Kind::Activation && !leaf && isFloat(input);
    if (leaf && (!found || shapeOf(leaf).size() > shapeOf(found).size()))
      found = leaf;
  }
  return mixesData ? nullptr : found;
}

Source Sources::compute(Operation *op) {
  Value result = op->getResult(0);
  // It follows a store, or it would be a leaf.
  if (getLoadedGlobal(op))
    return {Kind::Activation};
  // Reading a resource would copy it.
  if (DenseResourceElementsAttr resource;
      matchPattern(result, m_Constant(&resource)))
    return isa<FloatType>(resource.getElementType()) ? getLeafSource(result)
                                                     : Source();
  if (DenseElementsAttr constant = host.getConstant(result)) {
    if (!isFloat(result))
      return {};
    if (!constant.isSplat())
      return getLeafSource(result);
    // A fill or a broadcast is how a graph makes ones and zeros, not weights.
    Source source;
    if (op->getNumOperands() == 0 && shapeOf(result).size() >= 2)
      source.splat = result;
    return source;
  }

  auto parts = llvm::map_to_vector<3>(
      host.getInputs(op), [&](Value input) { return getValue(input, op); });
  if (isa<DequantizeOp>(op))
    return parts.front();
  if (std::optional<int64_t> start = host.getFixedStart(result)) {
    Source &part = parts.front();
    if (part.kind == Kind::Activation)
      return getActivation(part.shaped);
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
      return getActivation(findShaped(op, parts));
    if (getLeafSize(part) > getLeafSize(mix))
      mix = part;
  }
  mix.isPlain = false;
  if (host.getKind(op) != OpKind::Elementwise && mix.entrySize == 0)
    mix.offset.reset();
  return mix;
}

static bool holdsProduct(const Host &host, Operation *op) {
  return op->getNumRegions() > 0 &&
         op->walk([&](Operation *inner) {
             return inner != op && host.getContraction(inner)
                        ? WalkResult::interrupt()
                        : WalkResult::advance();
           }).wasInterrupted();
}

/// No product in it can be converted, but `strict` must know its weights.
void Sources::visitCallee(func::CallOp call) {
  // Each level of calls is a level of recursion.
  constexpr size_t kMaxCallees = 500;
  auto callee = SymbolTable::lookupNearestSymbolFrom<func::FuncOp>(
      call, call.getCalleeAttr());
  if (!callee || callee.isExternal() || callees.size() >= kMaxCallees ||
      !callees.insert(callee).second)
    return;
  for (auto [argument, operand] :
       llvm::zip_equal(callee.getArguments(), call.getOperands())) {
    Source source = getValue(operand, call);
    roots[argument] = source;
  }
  for (Block &block : callee)
    visit(block);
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
    if (auto call = dyn_cast<func::CallOp>(op))
      visitCallee(call);
    if (!isControlFlow(kind) && op.getNumResults() > 0 &&
        kind != OpKind::Barrier && !hints.contains(op.getResult(0)))
      if (Source source = compute(&op);
          source.kind != Kind::Activation || source.shaped)
        for (Value result : op.getResults())
          roots[result] = source;
    if (isControlFlow(kind) || holdsProduct(host, &op))
      for (Region &region : op.getRegions())
        for (Block &inner : region)
          visit(inner);
  }
}
