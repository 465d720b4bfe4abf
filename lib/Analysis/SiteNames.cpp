// Names the sites, so that a model's training and evaluation graphs agree.

#include "Finder.h"
#include "llvm/ADT/StringSet.h"

using namespace mlir;
using namespace mlir::fp8;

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
    if (op && !candidate && op->getNumRegions() == 0)
      values.insert_range(op->getOperands());
  }
  return nullptr;
}

void Finder::nameSites() {
  // Two models in one graph may have the same paths.
  llvm::StringMap<unsigned> holders;
  for (Value leaf : weights)
    if (isa<BlockArgument>(leaf))
      ++holders[ArgumentName(leaf.getLoc()).path];
  DenseMap<Value, std::string> constants;
  auto getLeafNames = [&](Value leaf,
                          Operation *user) -> SmallVector<std::string> {
    auto argument = dyn_cast<BlockArgument>(leaf);
    if (!argument) {
      std::string scope = getScopePath(user),
                  number = "const" + std::to_string(constants.size());
      return {constants.try_emplace(leaf, scope.empty() ? number : scope)
                  .first->second};
    }
    ArgumentName name(leaf.getLoc());
    std::string number = "arg" + std::to_string(argument.getArgNumber());
    if (name.path.empty())
      return {name.top.empty() ? number : name.top, number};
    std::string whole = name.top + "/" + name.path;
    if (holders[name.path] > 1)
      return {whole, name.path, number};
    return {name.path, whole, number};
  };

  llvm::StringSet<> taken;
  llvm::StringMap<unsigned> uses;
  auto setName = [&](Site &site, const std::string &base,
                     const std::string &suffix) {
    do {
      unsigned use = ++uses[base + suffix];
      site.name = base + (use > 1 ? "#" + std::to_string(use) : "") + suffix;
    } while (!taken.insert(site.name).second);
  };

  DenseMap<std::pair<Value, Block *>, Site *> readers;
  for (Site &site : result.sites) {
    if (site.products.empty())
      continue;
    Product &first = site.getFirst();
    Operation *op = first.dot.op;
    site.firstReader = &site;
    if (site.isAttention) {
      Site *layer = findLayerBefore(
          host, op->getOperand(first.parts[1] == AttentionTensor::Q), byOp);
      setName(site, layer ? layer->name + "/attn" : "attn", "");
      site.firstUse = &site;
      if ((site.queryLayer = layer)) {
        site.fixedIndex = layer->fixedIndex;
        first.slices = layer->getFirst().slices;
      }
      continue;
    }

    unsigned side = *getCandidate(first).weightSide;
    const Source &source = getCandidate(first).sources[side];
    site.aliases = getLeafNames(source.leaf, op);
    std::string suffix;
    for (int64_t index : source.fixed)
      suffix += "[" + std::to_string(index) + "]";
    setName(site, site.aliases.front(), suffix);
    if (!source.fixed.empty())
      site.fixedIndex = source.fixed.front();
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
}
