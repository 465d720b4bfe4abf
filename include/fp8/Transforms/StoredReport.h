// The report as it travels on the module, where each pass adds its part.

#ifndef FP8_TRANSFORMS_STOREDREPORT_H
#define FP8_TRANSFORMS_STOREDREPORT_H

#include "fp8/Dialect/FP8/IR/FP8Ops.h"
#include "mlir/IR/BuiltinOps.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/JSON.h"

namespace mlir::fp8 {

/// Nothing until fp8-apply-recipe has run.
inline std::optional<llvm::json::Object> readReport(ModuleOp module) {
  auto text = module->getAttrOfType<StringAttr>(kReportAttr);
  auto report =
      llvm::expectedToOptional(llvm::json::parse(text ? text.strref() : ""));
  if (!report || !report->getAsObject())
    return std::nullopt;
  return std::move(*report->getAsObject());
}

inline void storeReport(ModuleOp module, llvm::json::Object report) {
  llvm::json::Value value(std::move(report));
  module->setAttr(kReportAttr, StringAttr::get(module.getContext(),
                                               llvm::formatv("{0}", value)));
}

} // namespace mlir::fp8

#endif // FP8_TRANSFORMS_STOREDREPORT_H
