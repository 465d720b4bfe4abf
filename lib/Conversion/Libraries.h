// Which products each framework's way into cuBLASLt takes, and in what form.

#ifndef FP8_LIB_CONVERSION_LIBRARIES_H
#define FP8_LIB_CONVERSION_LIBRARIES_H

#include "fp8/Host/Host.h"

namespace mlir::fp8 {

inline Granularity getGranularity(DotOp dot) {
  return getGranularity(BlockShape::get(dot.getLhsBlockAttr()),
                        BlockShape::get(dot.getRhsBlockAttr()));
}

/// Whether some library has a product of these formats on `gpu`.
bool hasLibraryFormats(DotOp dot, Gpu gpu);

class Library {
public:
  /// `name` is the value of the option `library`.
  static std::unique_ptr<Library> get(StringRef name, Gpu gpu, const Host &host,
                                      ModuleOp module);
  virtual ~Library() = default;

  /// For a dot that hasLibraryFormats.
  virtual bool has(DotOp dot) const = 0;
  /// Builds the dot's result.
  virtual Value call(HostBuilder &b, DotOp dot) = 0;
  /// Who multiplies, for the report.
  virtual StringRef getName(DotOp dot) const { return "cuBLASLt"; }
};

} // namespace mlir::fp8

#endif // FP8_LIB_CONVERSION_LIBRARIES_H
