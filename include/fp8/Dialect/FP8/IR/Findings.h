// What passes have to tell the report. It travels on the module in builtin
// attributes, which any tool can parse, until fp8-write-report makes it JSON.

#ifndef FP8_DIALECT_FP8_IR_FINDINGS_H
#define FP8_DIALECT_FP8_IR_FINDINGS_H

#include "fp8/Dialect/FP8/IR/FP8Ops.h"
#include "mlir/IR/BuiltinOps.h"
#include "llvm/ADT/MapVector.h"

namespace mlir::fp8 {

/// `value` as an attribute. An unknown number, and nullptr, become a unit.
template <typename T>
Attribute toAttr(MLIRContext *context, const T &value) {
  Builder b(context);
  if constexpr (std::is_null_pointer_v<T>) {
    return b.getUnitAttr();
  } else if constexpr (std::is_same_v<T, bool>) {
    return b.getBoolAttr(value);
  } else if constexpr (std::is_integral_v<T>) {
    return b.getI64IntegerAttr(int64_t(value));
  } else if constexpr (std::is_same_v<T, std::optional<int64_t>>) {
    return value ? toAttr(context, *value) : b.getUnitAttr();
  } else if constexpr (std::is_convertible_v<T, Attribute>) {
    return value;
  } else if constexpr (std::is_convertible_v<T, StringRef>) {
    return b.getStringAttr(StringRef(value));
  } else {
    SmallVector<Attribute> items;
    for (const auto &item : value)
      items.push_back(toAttr(context, item));
    return b.getArrayAttr(items);
  }
}

/// Builds a dictionary from plain values.
class Record {
public:
  explicit Record(MLIRContext *context) : context(context) {}

  template <typename T>
  Record &set(StringRef key, const T &value) {
    fields.set(key, toAttr(context, value));
    return *this;
  }
  operator Attribute() const { return fields.getDictionary(context); }

private:
  MLIRContext *context;
  NamedAttrList fields;
};

/// Whether fp8-apply-recipe has run, and so has begun a report.
inline bool isApplied(ModuleOp module) {
  return module->hasAttr(kFindingsAttr) || module->hasAttr(kReportAttr);
}

/// Adds a product's place among the report's `gemms` to its location. Unlike an
/// attribute, that keeps no equal products or kernels apart.
Location markGemm(Location loc, int64_t index);
/// Removes such a mark from `op`, and returns its index.
std::optional<int64_t> takeGemmMark(Operation *op);

/// Collects findings, and adds them to the module's when it goes away. They are
/// dropped if no report was begun, as when a later pass is tried alone.
class Findings {
public:
  /// Lists that each pass adds to.
  static constexpr StringLiteral kNotes = "notes", kTransfers = "transfers",
                                 kLowerings = "lowerings";

  explicit Findings(ModuleOp module) : module(module) {}
  Findings(const Findings &) = delete;
  ~Findings();

  /// Sets a part of the report, by its name in docs/report.md.
  void set(StringRef part, Attribute value) { parts.set(part, value); }
  void append(StringLiteral list, Attribute item) {
    lists[list].push_back(item);
  }
  void addNote(const Twine &note) {
    append(kNotes, StringAttr::get(module.getContext(), note));
  }
  /// Sets a field of an entry of `gemms`.
  template <typename T>
  void setOfGemm(std::optional<int64_t> index, StringRef field,
                 const T &value) {
    if (index)
      append(kLowerings,
             Record(module.getContext()).set("gemm", *index).set(field, value));
  }

private:
  ModuleOp module;
  NamedAttrList parts;
  llvm::MapVector<StringRef, SmallVector<Attribute>> lists;
};

} // namespace mlir::fp8

#endif // FP8_DIALECT_FP8_IR_FINDINGS_H
