#include "fp8/Support/Formats.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::fp8;

template <typename T, auto... parameters>
static Type make(MLIRContext *context) {
  return T::get(context, parameters...);
}

// clang-format off
static constexpr FormatInfo kFormats[] = {
    {"e4m3", make<Float8E4M3FNType>, 448, Codec::Finite, 3, 7,
     Instructions::Native, "", "hybrid", "e5m2"},
    {"e5m2", make<Float8E5M2Type>, 57344, Codec::Ieee, 2, 15,
     Instructions::Native, "current,delayed"},
    // 15 is its last value with 3 mantissa bits, and 224 its last with 2.
    {"hif8", make<IntegerType, 8>, 32768, Codec::HiF8, 1, 0,
     Instructions::Integer, "current", "", "", 15, 224},
    {"e4m3fnuz", make<Float8E4M3FNUZType>, 240, Codec::UnsignedZero, 3, 8,
     Instructions::None, "current,delayed,rowwise,blockwise", "hybrid-fnuz", "e5m2fnuz"},
    {"e5m2fnuz", make<Float8E5M2FNUZType>, 57344, Codec::UnsignedZero, 2, 16,
     Instructions::None, "current,delayed"},
};
// clang-format on

const FormatInfo &fp8::getInfo(Format format) {
  return kFormats[static_cast<size_t>(format)];
}

static std::optional<Format> findRow(function_ref<bool(FormatInfo)> matches) {
  const FormatInfo *row = llvm::find_if(kFormats, matches);
  if (row == std::end(kFormats))
    return std::nullopt;
  return static_cast<Format>(row - kFormats);
}

std::optional<Format> fp8::symbolizeFormat(StringRef name) {
  return findRow([&](FormatInfo row) { return row.name == name; });
}

std::optional<Format> fp8::findFormat(Type element) {
  return findRow([&](FormatInfo row) {
    return row.getType(element.getContext()) == element;
  });
}

Format fp8::getFormat(Type codes) {
  if (std::optional<Format> format = findFormat(getElementTypeOrSelf(codes)))
    return *format;
  llvm::reportFatalInternalError(
      llvm::formatv("expected the codes of an FP8 format, but got {0}", codes));
}

StringRef fp8::getFormatChoices() {
  static const std::string choices = [] {
    SmallVector<StringRef> names;
    for (const FormatInfo &row : kFormats)
      names.append({row.name, row.hybrid});
    llvm::erase(names, "");
    return llvm::join(names, "|");
  }();
  return choices;
}

Format fp8::chooseFormat(StringRef choice, bool isGradient) {
  for (const FormatInfo &row : kFormats)
    if (row.hybrid == choice)
      choice = isGradient ? row.hybridGradients : row.name;
  return symbolizeFormat(choice).value();
}
