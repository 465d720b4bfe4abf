// keep-layers: heads, routers and adapters stay in high precision.

#include "Selection.h"
#include "fp8/Analysis/LayerKinds.h"

using namespace mlir;
using namespace mlir::fp8;

void fp8::keepLayerKinds(Selection &selection, const Sites &sites,
                         func::FuncOp entry, const Host &host,
                         const Options &options) {
  SmallVector<StringRef> kept =
      options.getList("keep-layers", "head,router,adapter");
  // Beside include, a site is either named or left out already.
  if (kept.empty() || !options.getList("include").empty())
    return;
  for (auto [site, kind] : findLayerKinds(sites, entry, host)) {
    if (!llvm::is_contained(kept, stringifyLayerKind(kind)))
      continue;
    for (const Product *product : site->products) {
      Operation *op = product->dot.op;
      Decision &decision = selection.decisions[op];
      decision.isWanted = true;
      if (!decision.isConverted())
        continue;
      decision.isKeptKind = true;
      decision.reason = ("keep-layers keeps each " + stringifyLayerKind(kind) +
                         "; include overrides that")
                            .str();
      // Its scales are still trained. So a state fits whatever keep-layers is.
      decision.calibrates = sites.hasGradients &&
                            (*decision.recipe)[TensorRole::Input].isStateful();
      if (options.has("msamp-level") && product->role != Role::Wgrad)
        op->setAttr(kKeptWeightAttr,
                    Builder(op).getI64IntegerAttr(product->tensors[1] ==
                                                  TensorRole::Weight));
    }
  }
}
