#include "DeviceMarks.h"
#include "../Devices/Marks.h"
#include "fp8/Analysis/Flow.h"
#include "fp8/Analysis/Optimizer.h"
#include "fp8/Host/Collectives.h"

using namespace mlir;
using namespace mlir::fp8;

/// Null if the recipe reduces amax over all devices.
static ArrayAttr getAmaxAxes(Builder b, const Options &recipe,
                             const Devices &devices) {
  SmallVector<StringRef> axes = recipe.getList("amax-axes");
  bool namesAll = llvm::all_of(devices.meshAxes, [&](StringRef axis) {
    return axes.empty() || llvm::is_contained(axes, axis);
  });
  return recipe.getSwitch("reduce-amax", true) && namesAll
             ? nullptr
             : b.getStrArrayAttr(axes);
}

static void markSlots(func::FuncOp entry, const Devices &devices,
                      const Sites &sites, const Selection &selection) {
  llvm::StringMap<ArrayAttr> axes;
  for (const Site &site : sites.sites)
    if (!site.products.empty())
      axes[site.base] = getAmaxAxes(
          Builder(entry), selection[site.getFirst()].recipe->resolved, devices);
  entry.walk([&](Operation *op) {
    if (!isa<ReadScaleOp, RecordAmaxOp>(op))
      return;
    // A slot of attention adds its tensor's name to the site's.
    StringRef name = op->getAttrOfType<SlotAttr>("slot").getSite();
    if (ArrayAttr found =
            axes.lookup(axes.contains(name) ? name : name.rsplit('/').first))
      op->setAttr(kAmaxAxesAttr, found);
  });
}

/// The values that a loop, a branch or a per-device op passes on as `value`.
static std::optional<SmallVector<Value>> getPassed(const Host &host,
                                                   Value value) {
  auto [op, i] = getOwnerAndIndex(value);
  OpKind kind = host.getKind(op);
  if (kind == OpKind::Loop)
    return {{op->getOperand(i), host.getLoopBody(op).back().getOperand(i)}};
  if (kind != OpKind::Branch && kind != OpKind::PerDevice)
    return std::nullopt;
  if (isa<BlockArgument>(value))
    return {{op->getOperand(i)}};
  return llvm::map_to_vector(op->getRegions(), [i = i](Region &region) {
    return region.front().back().getOperand(i);
  });
}

/// The site of which `sum` adds up gradients, and nothing else. So a weight
/// that was updated with its gradient is never taken for one.
static const Site *
findGradient(Value sum, const Host &host, const Collectives &collectives,
             const DenseMap<Operation *, const Site *> &wgrads) {
  const Site *found = nullptr;
  llvm::SetVector<Value> terms;
  terms.insert(sum);
  for (size_t next = 0; next < terms.size(); ++next) {
    Value value = terms[next];
    if (const Site *site = wgrads.lookup(value.getDefiningOp())) {
      found = found ? found : site;
    } else if (std::optional<View> view = host.getView(value)) {
      terms.insert(view->source);
    } else {
      auto more = getPassed(host, value);
      if (!more && !(more = collectives.getTerms(value)))
        return nullptr;
      terms.insert_range(*more);
    }
  }
  return found;
}

/// Of a gradient of the weight of `site`. One that is summed inside the loop
/// over layers lacks that loop's axis.
static int64_t countLayerAxes(Value gradient, const Site &site,
                              const Host &host) {
  const Product &first = site.getFirst();
  auto weight = dyn_cast<BlockArgument>(findWhole(
      host, first.dot.op->getOperand(first.tensors[1] == TensorRole::Weight)));
  int64_t rank = typeOf(gradient).getRank();
  if (!weight || rank < 3)
    return 0;
  return WeightUses::find(host, weight).layerAxes -
         std::max<int64_t>(typeOf(weight).getRank() - rank, 0);
}

void fp8::markForDevices(func::FuncOp entry, const Host &host,
                         const Sites &sites, const Selection &selection) {
  const Collectives *collectives = Collectives::get(host);
  if (!collectives)
    return;
  Devices devices = host.getDevices(cast<ModuleOp>(entry->getParentOp()));
  if (devices.partitions * devices.replicas == 1 && devices.meshAxes.empty())
    return;
  markSlots(entry, devices, sites, selection);

  auto mark = [](Operation *op, StringRef attribute, const Site *site) {
    if (site && !op->hasAttr(attribute))
      op->setAttr(attribute, StringAttr::get(op->getContext(), site->base));
  };
  DenseMap<Operation *, const Site *> wgrads;
  for (const Product &product : sites.products) {
    if (!product.site || product.site->isAttention)
      continue;
    Operation *op = product.dot.op;
    const Decision &decision = selection[product.site->getFirst()];
    if (product.role == Role::Wgrad && decision.isConverted() &&
        decision.keptSlices.empty())
      wgrads[op] = product.site;
    for (unsigned side : {0, 1})
      if (product.tensors[side] == TensorRole::Weight)
        for (const Step &step : findPath(host, op->getOperand(side), op))
          if (collectives->read(step.result.getDefiningOp()))
            mark(step.result.getDefiningOp(), kWeightOfAttr, product.site);
  }
  entry.walk([&](Operation *op) {
    std::optional<Collective> collective = collectives->read(op);
    if (!collective || !collective->isSum || op->getNumOperands() != 1)
      return;
    Value sum = op->getOperand(0);
    const Site *site = findGradient(sum, host, *collectives, wgrads);
    mark(op, kGradientOfAttr, site);
    if (int64_t axes = site ? countLayerAxes(sum, *site, host) : 0; axes > 0)
      op->setAttr(kLayerAxesAttr, Builder(op).getI64IntegerAttr(axes));
  });
}
