// The report as it travels on the module, where each pass adds its part.

#ifndef FP8_DIALECT_FP8_IR_STOREDREPORT_H
#define FP8_DIALECT_FP8_IR_STOREDREPORT_H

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

constexpr StringLiteral kGemmMark = "fp8.gemm";

/// Adds a product's place among the report's `gemms` to its location. Unlike an
/// attribute, that keeps no equal products or kernels apart.
inline Location markGemm(Location loc, int64_t index) {
  Builder b(loc.getContext());
  return b.getFusedLoc(loc, b.getDictionaryAttr(b.getNamedAttr(
                                kGemmMark, b.getI64IntegerAttr(index))));
}

/// Removes such a mark from `op`, and returns its index.
inline std::optional<int64_t> takeGemmMark(Operation *op) {
  auto loc = dyn_cast<FusedLocWith<DictionaryAttr>>(op->getLoc());
  auto index = loc ? loc.getMetadata().getAs<IntegerAttr>(kGemmMark) : nullptr;
  if (!index || !index.getType().isSignlessInteger(64))
    return std::nullopt;
  op->setLoc(FusedLoc::get(op->getContext(), loc.getLocations()));
  return index.getInt();
}

/// Adds to the report's entries for products, and stores it when it goes away.
class GemmEntries {
public:
  explicit GemmEntries(ModuleOp module)
      : module(module), report(readReport(module)) {}
  GemmEntries(const GemmEntries &) = delete;
  ~GemmEntries() {
    if (report)
      storeReport(module, std::move(*report));
  }

  /// Removes the mark of `op`, and sets a field of the entry that it names.
  void set(Operation *op, StringRef field, llvm::json::Value value) {
    std::optional<int64_t> index = takeGemmMark(op);
    llvm::json::Array *gemms = report ? report->getArray("gemms") : nullptr;
    if (index && gemms && size_t(*index) < gemms->size())
      if (llvm::json::Object *gemm = (*gemms)[*index].getAsObject())
        (*gemm)[field.str()] = std::move(value);
  }
  void addNote(std::string note) {
    if (llvm::json::Array *notes = report ? report->getArray("notes") : nullptr)
      notes->push_back(std::move(note));
  }

private:
  ModuleOp module;
  std::optional<llvm::json::Object> report;
};

} // namespace mlir::fp8

#endif // FP8_DIALECT_FP8_IR_STOREDREPORT_H
