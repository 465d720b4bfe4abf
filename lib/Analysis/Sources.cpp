#include "Sources.h"
#include "fp8/Support/Glob.h"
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
  sources.listed = !globs->empty();
  for (BlockArgument argument : entry.getArguments()) {
    ArgumentName name(argument.getLoc());
    Source source = sources.roots[argument] = getLeafSource(argument);
    sources.hints[argument] = name.getHint();
    if (!sources.listed || source.kind != Kind::Parameter)
      continue;
    std::string index = std::to_string(argument.getArgNumber());
    SmallVector<std::string> names{"arg" + index, index};
    if (!name.top.empty())
      names.insert(names.begin(), {name.path.empty() ? name.top : name.path,
                                   name.top + "/" + name.path, name.top});
    sources.hints[argument] = globs->match(names) ? Hint::Weight : Hint::State;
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
  return source;
}

bool Sources::isWeightProduct(const Source &lhs, const Source &rhs) const {
  return lhs.isPlain && rhs.isPlain && getHint(lhs.leaf) == Hint::Weight &&
         getHint(rhs.leaf) == Hint::Weight;
}

static int64_t getLeafSize(const Source &source) {
  return source.leaf ? cast<ShapedType>(source.leaf.getType()).getNumElements()
                     : -1;
}

Source Sources::compute(Operation *op) const {
  Value result = op->getResult(0);
  if (DenseElementsAttr constant = host.getConstant(result))
    return constant.isSplat() || !isa<FloatType>(constant.getElementType())
               ? Source()
               : getLeafSource(result);

  auto parts = llvm::map_to_vector<3>(
      op->getOperands(), [&](Value operand) { return getValue(operand, op); });
  if (std::optional<int64_t> index = host.getFixedIndex(result)) {
    parts.front().fixed.push_back(*index);
    return parts.front();
  }
  if (host.getContraction(op) &&
      !(parts.size() == 2 && isWeightProduct(parts[0], parts[1])))
    return {Kind::Activation};
  Source mix;
  for (const Source &part : parts) {
    if (part.kind == Kind::Activation)
      return part;
    if (getLeafSize(part) > getLeafSize(mix))
      mix = part;
  }
  mix.isPlain = false;
  return mix;
}

void Sources::visit(Block &block) {
  for (Operation &op : block) {
    OpKind kind = host.getKind(&op);
    if (kind == OpKind::Loop) {
      // A loop that runs several steps of training carries its weights.
      for (auto [argument, init] : llvm::zip_equal(
               host.getLoopBody(&op).getArguments(), op.getOperands())) {
        Source source = getValue(init, &op);
        auto type = dyn_cast<RankedTensorType>(argument.getType());
        if (type && type.getRank() == 0)
          roots[argument] = {};
        else if (source.isPlain)
          roots[argument] = source;
      }
    }
    if (kind == OpKind::Loop || kind == OpKind::Branch ||
        kind == OpKind::PerDevice) {
      for (Region &region : op.getRegions())
        visit(region.front());
    } else if (op.getNumResults() > 0 && kind != OpKind::Barrier) {
      if (Source source = compute(&op); source.kind != Kind::Activation)
        for (Value result : op.getResults())
          roots[result] = source;
    }
  }
}
