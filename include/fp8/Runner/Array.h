// Arrays in memory, and in .npy and safetensors files.

#ifndef FP8_RUNNER_ARRAY_H
#define FP8_RUNNER_ARRAY_H

#include "mlir/Support/LLVM.h"
#include "llvm/ADT/APFloat.h"
#include "llvm/Support/Error.h"
#include <map>

namespace mlir::fp8::runner {

struct ElementType {
  /// Whether an array of this type can be an argument of the type `other`.
  bool fits(const ElementType &other) const;
  double read(const char *element) const;
  /// Fails if `text` is no value of this type.
  bool parse(StringRef text, char *element) const;
  void write(double value, char *element) const;
  void print(raw_ostream &os, const char *element) const;

  /// As MLIR, NumPy's `descr` and safetensors write it.
  StringLiteral name, numpy, safetensors;
  size_t size;
  /// Null for an integer.
  const llvm::fltSemantics &(*getSemantics)();
};

/// The first type whose `column` is `name`, or null.
const ElementType *findType(StringLiteral ElementType::*column, StringRef name);

using Shape = SmallVector<int64_t, 4>;
constexpr size_t kMaxRank = 64;

/// Elements that something else owns: dense, row-major and little-endian.
struct ArrayView {
  size_t getNumElements() const { return data.size() / type->size; }
  const char *at(size_t index) const {
    return &data.data()[index * type->size];
  }
  /// As `2x3xf32`. A negative size is `?`.
  std::string describe() const;
  /// Writes nested lists, which stop after `limit` elements.
  void print(raw_ostream &os, size_t limit) const;

  const ElementType *type;
  ArrayRef<int64_t> shape;
  StringRef data;
};

struct Array {
  ArrayView view() const { return {type, shape, {data.data(), data.size()}}; }

  const ElementType *type = nullptr;
  Shape shape;
  std::vector<char> data;
};

/// Null if a size is negative, or the sizes other than 0 make over 2^62 bytes.
std::optional<size_t> countBytes(const ElementType &type,
                                 ArrayRef<int64_t> shape);

/// Reads versions 1 to 3, in either order and byte order. The header may have
/// 65536 bytes and the array kMaxRank axes. It never allocates more than
/// `bytes` holds.
llvm::Expected<Array> decodeNpy(StringRef bytes);
std::string encodeNpy(const ArrayView &array);

/// The header may have 100 MB. Only the tensors that `isWanted` are read.
llvm::Expected<std::map<std::string, Array>>
decodeSafetensors(StringRef bytes, function_ref<bool(StringRef)> isWanted);
std::string encodeSafetensors(const std::map<std::string, ArrayView> &arrays);

} // namespace mlir::fp8::runner

#endif // FP8_RUNNER_ARRAY_H
