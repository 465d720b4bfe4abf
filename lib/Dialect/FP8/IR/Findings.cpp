#include "fp8/Dialect/FP8/IR/Findings.h"

using namespace mlir;
using namespace mlir::fp8;

constexpr StringLiteral kGemmMark = "fp8.gemm";

Location fp8::markGemm(Location loc, int64_t index) {
  return FusedLoc::get(loc, Record(loc.getContext()).set(kGemmMark, index),
                       loc.getContext());
}

std::optional<int64_t> fp8::takeGemmMark(Operation *op) {
  auto loc = dyn_cast<FusedLocWith<DictionaryAttr>>(op->getLoc());
  auto index = loc ? loc.getMetadata().getAs<IntegerAttr>(kGemmMark) : nullptr;
  if (!index || !index.getType().isSignlessInteger(64))
    return std::nullopt;
  op->setLoc(FusedLoc::get(op->getContext(), loc.getLocations()));
  return index.getInt();
}

Findings::~Findings() {
  if (!isApplied(module) || (parts.empty() && lists.empty()))
    return;
  NamedAttrList all(module->getAttrOfType<DictionaryAttr>(kFindingsAttr));
  for (NamedAttribute part : parts)
    all.set(part.getName(), part.getValue());
  for (auto &[name, items] : lists) {
    if (auto earlier = dyn_cast_if_present<ArrayAttr>(all.get(name)))
      items.insert(items.begin(), earlier.begin(), earlier.end());
    all.set(name, ArrayAttr::get(module.getContext(), items));
  }
  module->setAttr(kFindingsAttr, all.getDictionary(module.getContext()));
}
