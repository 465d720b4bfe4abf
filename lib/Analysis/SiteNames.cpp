// Names the sites, so that a model's training and evaluation graphs agree.

#include "Finder.h"
#include "fp8/Analysis/Flow.h"
#include "fp8/Analysis/Fragment.h"
#include "fp8/Dialect/FP8/IR/Findings.h"
#include "fp8/Host/Entries.h"
#include "fp8/Host/Names.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "llvm/ADT/StringSet.h"

using namespace mlir;
using namespace mlir::fp8;

static bool mixesOrControls(OpKind kind) {
  return kind == OpKind::Reduce || isControlFlow(kind);
}

/// The nearest layer that `value` is computed from.
static Site *findLayerBefore(const Host &host, Value value,
                             const DenseMap<Operation *, Candidate *> &byOp) {
  constexpr size_t kMaxOps = 256;
  llvm::SetVector<Value> values;
  values.insert(value);
  for (size_t next = 0; next < std::min(values.size(), kMaxOps); ++next) {
    Operation *op = Origin::trace(host, values[next]).root.getDefiningOp();
    Candidate *candidate = byOp.lookup(op);
    if (candidate && candidate->product->role == Role::Fprop)
      return candidate->product->site;
    if (op && !candidate && !mixesOrControls(host.getKind(op)))
      values.insert_range(host.getInputs(op));
  }
  return nullptr;
}

std::string Site::getSuffix(ArrayRef<int64_t> position) {
  std::string suffix;
  for (int64_t index : position)
    suffix += "[" + std::to_string(index) + "]";
  return suffix;
}

/// Indices along the leaf's own axes if its entries are taken, so that
/// unrolling or nesting a scan renames nothing. Otherwise the indices as they
/// are applied.
static SmallVector<Axes, 1> findPositions(const Source &source) {
  int64_t count = countSlices(source.slices);
  if (count < 1 || count > SlotAttr::kMaxCount)
    return {source.fixed};
  SmallVector<int64_t> strides = computeStrides(typeOf(source.leaf).getShape());
  auto last = llvm::find(strides, source.entrySize);
  bool isEntry = source.offset && source.entrySize > 0 &&
                 last != strides.end() &&
                 llvm::all_of(source.slices, [&](Slice slice) {
                   return slice.size > 0 && slice.size % source.entrySize == 0;
                 });
  if (isEntry)
    strides.truncate(last - strides.begin() + 1);

  auto counts = llvm::map_to_vector(source.slices,
                                    [](Slice slice) { return slice.count; });
  auto sizes = llvm::map_to_vector(source.slices,
                                   [](Slice slice) { return slice.size; });
  SmallVector<Axes, 1> positions;
  for (int64_t i : llvm::seq(count)) {
    SmallVector<int64_t> indices = delinearize(i, computeStrides(counts));
    if (isEntry)
      positions.emplace_back(
          delinearize(*source.offset + linearize(indices, sizes), strides));
    else
      positions.emplace_back(source.fixed).append(indices);
  }
  return positions;
}

static bool isNamedConstant(Value leaf) {
  return isa<OpResult>(leaf) && leaf.getDefiningOp()->hasAttr(kNameAttr);
}

void Finder::nameSites() {
  // Two models in one graph may have the same paths.
  llvm::StringMap<unsigned> holders;
  for (Value leaf : weights)
    if (isa<BlockArgument>(leaf) || isNamedConstant(leaf))
      ++holders[ArgumentName(leaf.getLoc()).path];
  DenseMap<Value, std::pair<std::string, bool>> constants;
  // Entries share the scales of equal names, and a number says too little.
  bool hasOthers = hasSeveralEntries(cast<ModuleOp>(entry->getParentOp()));
  auto setNumber = [&](Site &site, const std::string &number) {
    site.aliases = {number};
    if (hasOthers)
      site.aliases.insert(site.aliases.begin(),
                          (entry.getName() + "/" + number).str());
  };
  auto others =
      entry->getParentOp()->getAttrOfType<DictionaryAttr>(kWeightNamesAttr);
  auto setAliases = [&](Site &site, Value leaf) {
    auto argument = dyn_cast<BlockArgument>(leaf);
    if (!argument && !isNamedConstant(leaf)) {
      std::string scope = getScopePath(site.getFirst().dot.op),
                  number = "const" + std::to_string(constants.size());
      const auto &[name, isNumber] =
          constants
              .try_emplace(leaf, scope.empty() ? number : scope, scope.empty())
              .first->second;
      if (isNumber)
        setNumber(site, name);
      else
        site.aliases = {name};
      return;
    }
    if (argument)
      site.argument = argument.getArgNumber();
    ArgumentName name(leaf.getLoc());
    std::string number = argument
                             ? "arg" + std::to_string(argument.getArgNumber())
                             : name.top,
                whole = name.top + "/" + name.path;
    site.qualified = {number};
    if (whole != "/")
      site.qualified.push_back(whole);
    if (name.path.empty() && name.top.empty())
      setNumber(site, number);
    else if (name.path.empty())
      site.aliases = {name.top};
    else if (holders[name.path] > 1)
      site.aliases = {whole, name.path};
    else
      site.aliases = {name.path};
    // A step takes Flax's TrainState where the loss takes only its `params`.
    for (StringRef inner = name.path; inner.consume_front("params/");)
      site.aliases.push_back(inner.str());
    if (auto names = others ? others.getAs<ArrayAttr>(name.path) : nullptr)
      for (Attribute other : names)
        if (auto text = dyn_cast<StringAttr>(other))
          site.aliases.push_back(text.str());
  };

  llvm::StringSet<> taken;
  llvm::StringMap<unsigned> uses;
  auto setName = [&](Site &site, const std::string &base) {
    auto slices = llvm::seq(site.positions.size());
    unsigned &use = uses[base + Site::getSuffix(site.positions.front())];
    do
      site.base = base + (++use > 1 ? "#" + std::to_string(use) : "");
    while (llvm::any_of(
        slices, [&](size_t i) { return taken.contains(site.getName(i)); }));
    for (size_t i : slices)
      taken.insert(site.getName(i));
  };

  DenseMap<std::pair<Value, Block *>, Site *> readers;
  for (Site &site : result.sites) {
    if (site.products.empty())
      continue;
    Product &first = site.getFirst();
    Operation *op = first.dot.op;
    site.firstReader = &site;
    if (site.isAttention()) {
      Site *layer = findLayerBefore(
          host, op->getOperand(first.parts[1] == Operand::Q), byOp);
      site.firstUse = &site;
      site.positions = {{}};
      if ((site.queryLayer = layer)) {
        site.positions = layer->positions;
        first.slices = layer->getFirst().slices;
      }
      setName(site, layer ? layer->base + "/attn" : "attn");
      continue;
    }

    unsigned side = *getCandidate(first).weightSide;
    const Source &source = getCandidate(first).sources[side];
    setAliases(site, source.leaf);
    site.positions = findPositions(source);
    setName(site, site.aliases.front());
    if (site.firstUse->products.empty())
      site.firstUse = &site;
    if (first.role == Role::Fprop && !site.isBatched &&
        first.origins[1 - side].slices.empty())
      site.firstReader =
          readers
              .try_emplace({first.origins[1 - side].root, op->getBlock()},
                           &site)
              .first->second;
  }

  for (auto [product, leaf] : findMissedWeights()) {
    Site named;
    named.products = {product};
    setAliases(named, leaf);
    product->aliases =
        cast<ArrayAttr>(toAttr(entry.getContext(), named.aliases));
    product->qualified =
        cast<ArrayAttr>(toAttr(entry.getContext(), named.qualified));
  }
}
