#include "Ranks.h"

using namespace mlir;
using namespace mlir::fp8;

SmallVector<Operation *> Ranks::getScopes(Block *block) const {
  SmallVector<Operation *> scopes;
  for (Operation *op = block->getParentOp(); op; op = op->getParentOp())
    if (host->getKind(op) == OpKind::PerDevice)
      scopes.insert(scopes.begin(), op);
  return scopes;
}

Spread Ranks::getSpread(Block *block) const {
  Spread spread = mesh.sizes;
  for (Operation *op : getScopes(block)) {
    if (collectives->getMesh(op).op != mesh.op)
      return {};
    for (auto [size, manual] :
         llvm::zip_equal(spread, collectives->getManualAxes(op)))
      size = llvm::divideCeil(size, manual);
  }
  return spread;
}

Value Ranks::bringInScope(Block *block, Value value) {
  for (Operation *op : getScopes(block)) {
    size_t i = llvm::find(op->getOperands(), value) - op->operand_begin();
    value = i < op->getNumOperands() ? op->getRegion(0).getArgument(i)
                                     : collectives->addSpreadOperand(op, value);
  }
  return value;
}

FailureOr<Ranks> Ranks::find(ArrayRef<Operation *> uses, const Host &host) {
  Ranks ranks;
  ranks.host = &host;
  ranks.collectives = Collectives::get(host);
  Mesh &mesh = ranks.mesh;
  for (Operation *op : uses)
    if (auto scopes = ranks.getScopes(op->getBlock());
        !mesh.op && !scopes.empty())
      mesh = ranks.collectives->getMesh(scopes.front());

  for (Operation *op : uses) {
    auto slot = op->getAttrOfType<SlotAttr>("slot");
    ArrayAttr axes = slot.getAmaxAxes();
    Spread automatic = ranks.getSpread(op->getBlock());
    if (axes && automatic.size() != mesh.sizes.size())
      return emitError(op->getLoc(),
                       "reduce-amax=off and amax-axes need one mesh for every "
                       "shard_map that has FP8 products, but this has another");
    if (axes && host.isPartitioned(op))
      ranks.note = "reduce-amax=off and amax-axes keep no state apart along "
                   "an axis that is sharded automatically: amax is global "
                   "there, so those devices share their scales";
    if (automatic.empty())
      automatic = mesh.sizes;

    Sharing start{mesh.sizes, Spread(mesh.sizes.size(), 1)};
    Sharing &sharing = ranks.sharing.try_emplace(slot, start).first->second;
    sharing.spansReplicas |= !axes || !axes.empty();
    for (auto [i, name] : llvm::enumerate(mesh.names)) {
      bool isManual = automatic[i] == 1;
      if (!isManual || slot.isAmaxReduced(name))
        sharing.own[i] = 1;
      if (isManual)
        sharing.reduced[i] = mesh.sizes[i];
    }
  }
  for (Sharing &sharing : llvm::make_second_range(ranks.sharing))
    for (auto [reduced, own] : llvm::zip_equal(sharing.reduced, sharing.own))
      reduced /= own;
  return ranks;
}
