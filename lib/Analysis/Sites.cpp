// Collects the products, and runs the stages that give them roles.

#include "Finder.h"
#include "Layers.h"
#include "fp8/Analysis/Fragment.h"
#include "fp8/Host/Entries.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::fp8;

int64_t fp8::getSize(ShapedType type, ArrayRef<int64_t> axes) {
  int64_t size = 1;
  for (int64_t axis : axes) {
    if (type.isDynamicDim(axis))
      return ShapedType::kDynamic;
    size *= type.getDimSize(axis);
  }
  return size;
}

Product fp8::examineProduct(const Contraction &dot, func::FuncOp entry,
                            const Host &host) {
  Product product{dot};
  product.runs = 1;
  for (Operation *op = product.dot.op; op->getParentOp() != entry;
       op = op->getParentOp()) {
    Operation *parent = op->getParentOp();
    OpKind kind = host.getKind(parent);
    if (kind == OpKind::Loop && op->getBlock() == &host.getLoopBody(parent)) {
      std::optional<int64_t> trips = host.getTripCount(parent);
      if (!trips || !product.runs ||
          llvm::MulOverflow(*product.runs, *trips, *product.runs))
        product.runs.reset();
    } else if (kind == OpKind::Branch) {
      product.runs.reset();
    } else if (kind != OpKind::PerDevice) {
      product.runs.reset();
      product.role = Role::Other;
      auto function = dyn_cast<func::FuncOp>(parent);
      product.obstacle =
          !function
              ? ("it is in a region of " + parent->getName().getStringRef())
                    .str()
          : function.isPublic() ? "it is in a function that is not an entry"
                                : "it is in a function that cannot be inlined";
      break;
    }
  }
  if (!dot.unsupported.empty()) {
    product.role = Role::Other;
    product.obstacle = ("it is " + dot.unsupported).str();
  }
  return product;
}

Finder::Finder(func::FuncOp entry, const Host &host, Sources found,
               Sites &result)
    : entry(entry), host(host), sources(std::move(found)), numbers(entry, host),
      result(result) {
  walkOwnedOps(entry, [&](Operation *op) {
    std::optional<Contraction> dot = host.getContraction(op);
    if (!dot)
      return WalkResult::advance();
    Product &product =
        result.products.emplace_back(examineProduct(*dot, entry, host));
    if (product.role == Role::Other)
      return WalkResult::advance();

    Candidate &candidate =
        candidates.emplace_back(Candidate{&product, getPhase(op), {}, {}, {}});
    byOp[op] = &candidate;
    for (unsigned side : {0, 1}) {
      product.origins[side] = Origin::trace(host, op->getOperand(side), op);
      candidate.sources[side] = sources.getOperand(product.origins[side]);
      candidate.free[side] = numbers.getFree(product, side);
      candidate.contracted[side] = numbers.getContracted(product, side);
      contractedAxes.insert(candidate.contracted[side]);
    }
    return WalkResult::advance();
  });
}

/// Takes the product's indices from its own operands, or else from a product of
/// the site whose indices reach it, directly or through a loop's residuals.
static void findIndices(const Host &host, Product &product) {
  auto isKnown = [&](ArrayRef<Slice> slices) {
    return llvm::all_of(slices, [&](Slice slice) {
      Operation *user = product.dot.op;
      if (!isInScope(slice.index, user))
        return false;
      Operation *definition = slice.index.getDefiningOp();
      return !definition ||
             definition->isBeforeInBlock(
                 definition->getBlock()->findAncestorOpInBlock(*user));
    });
  };
  size_t depth = product.site->getFirst().slices.size();
  if (product.slices.size() == depth && isKnown(product.slices))
    return;
  SmallVector<Product *, 4> others = product.site->products;
  if (Site *layer = product.site->queryLayer)
    others.append(layer->products);
  for (Product *other : others) {
    product.slices = SmallVector<Slice, 1>(other->slices);
    for (const Origin &origin : product.origins)
      origin.reindex(host, product.slices);
    if (product.slices.size() == depth && isKnown(product.slices))
      return;
  }
  product.slices = SmallVector<Slice, 1>(product.site->getFirst().slices);
  for (Slice &slice : product.slices)
    slice.index = nullptr;
}

void Finder::join(Site &site, Candidate &candidate, Role role) {
  candidate.product->site = &site;
  candidate.product->role = role;
  site.products.push_back(candidate.product);
}

void Finder::run() {
  SmallVector<SoftmaxPair> pairs = findSoftmaxPairs();
  findWeights(pairs);
  assignLayerRoles();
  assignWgrads();
  findLateWeights();
  dropOptimizerProducts();
  addAttentionSites(pairs);
  nameSites();

  for (Candidate &candidate : candidates) {
    Product &product = *candidate.product;
    result.hasGradients |=
        product.isBackward() || candidate.phase == Phase::Backward;
    if (product.site) {
      findIndices(host, product);
    } else if (candidate.isFree() && product.dot.contracted[0].empty()) {
      product.role = Role::Other;
      product.obstacle = "it contracts no axis";
    } else if (product.obstacle.empty()) {
      product.obstacle = "neither operand is a weight";
      for (const Source &source : candidate.sources)
        if (source.isPlain && isa<BlockArgument>(source.leaf))
          product.obstacle +=
              llvm::formatv("; if argument {0} is one, list it in weights",
                            cast<BlockArgument>(source.leaf).getArgNumber());
    }
  }
}

Sites Sites::find(func::FuncOp entry, const Host &host, Globs &weights) {
  Sites sites;
  sites.hasGradients = entry->getParentOp()->hasAttr(kTrainingAttr);
  Finder(entry, host, Sources(entry, host, weights), sites).run();
  findLayerKinds(sites, entry, host);
  numberLayers(sites);
  return sites;
}

static bool isStack(const Step &step) { return step.kind == Step::Kind::Stack; }

const Product *fp8::findForwardTwin(const Host &host, const Site &site,
                                    ArrayRef<Step> path) {
  path = path.drop_until(isStack);
  int open = 0;
  for (Step step : path) {
    open += isStack(step) - step.is(View::Kind::Index);
    if (open < 0 || step.is(View::Kind::Fence) ||
        (isStack(step) && step.view.index.getParentBlock()->getParentOp() !=
                              step.result.getDefiningOp()))
      return nullptr;
  }
  if (path.empty() || open != 0)
    return nullptr;
  Block *body = &host.getLoopBody(path.front().result.getDefiningOp());
  for (const Product *product : site.products)
    if (product->dot.op->getBlock() == body && product->hasIndices())
      return product;
  return nullptr;
}
