#include "Transfers.h"
#include "fp8/Analysis/Flow.h"
#include "fp8/Analysis/Optimizer.h"
#include "fp8/Host/Collectives.h"

using namespace mlir;
using namespace mlir::fp8;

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

void fp8::markTransfers(func::FuncOp entry, const Host &host,
                        const Sites &sites, const Selection &selection) {
  const Collectives *collectives = Collectives::get(host);
  if (!collectives)
    return;
  Devices devices = host.getDevices(cast<ModuleOp>(entry->getParentOp()));
  if (devices.partitions * devices.replicas == 1 && devices.meshAxes.empty())
    return;

  auto mark = [](Operation *op, const Site &site, TensorRole tensor,
                 int64_t layerAxes) {
    if (!op->hasAttr(TransferAttr::kAttrName))
      op->setAttr(
          TransferAttr::kAttrName,
          TransferAttr::get(op->getContext(),
                            FlatSymbolRefAttr::get(site.op.getSymNameAttr()),
                            tensor, std::max<int64_t>(layerAxes, 0)));
  };
  DenseMap<Operation *, const Site *> wgrads;
  for (const Product &product : sites.products) {
    if (!product.site || product.site->isAttention())
      continue;
    Operation *op = product.dot.op;
    const Decision &decision = selection[product.site->getFirst()];
    if (product.role == Role::Wgrad && decision.isConverted() &&
        decision.keptSlices.empty())
      wgrads[op] = product.site;
    for (unsigned side : {0, 1})
      if (product.tensors[side] == TensorRole::Weight)
        for (const Step &step : findPath(host, op->getOperand(side), op))
          if (auto collective = collectives->read(step.result.getDefiningOp());
              collective && collective->kind == Collective::Kind::AllGather)
            mark(step.result.getDefiningOp(), *product.site, TensorRole::Weight,
                 0);
  }
  entry.walk([&](Operation *op) {
    std::optional<Collective> collective = collectives->read(op);
    if (!collective || !collective->isSum || op->getNumOperands() != 1)
      return;
    Value sum = op->getOperand(0);
    if (const Site *site = findGradient(sum, host, *collectives, wgrads))
      mark(op, *site, TensorRole::Grad, countLayerAxes(sum, *site, host));
  });
}
