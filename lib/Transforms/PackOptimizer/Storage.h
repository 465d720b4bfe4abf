// Tensors that are kept in a narrow type, with a scale that is a power of two.

#ifndef FP8_LIB_TRANSFORMS_PACKOPTIMIZER_STORAGE_H
#define FP8_LIB_TRANSFORMS_PACKOPTIMIZER_STORAGE_H

#include "fp8/Host/Host.h"

namespace mlir::fp8 {

/// How a tensor is kept: as scaled E4M3, f16 or bf16, or as it is.
struct Form {
  Type element;
  bool isScaled = false;
  /// An update rounds to it stochastically. It must be scaled.
  bool isStochastic = false;
  /// For a first moment, which result of the update is its second moment.
  std::optional<unsigned> divisor = std::nullopt;

  bool isCodes() const { return isa<Float8E4M3FNType>(element); }
  /// What amax is scaled to.
  float getTarget() const { return isCodes() ? 448 : 65504; }
};

struct Stored {
  Value values;
  /// It has the leading axes of `values` that choose a layer. Null if the
  /// values are not scaled.
  Value scaleInv = {};
};

/// Tensors of one shape that follow from others, element by element.
struct Computation {
  /// Floats of that shape or of rank 0. One with no scale may also be repeated
  /// along the rows, the columns, or both.
  SmallVector<Stored> inputs;
  /// From an f32 for each input to an f32 for each result.
  std::unique_ptr<Formula> formula;
  /// Empty, or for each result the input that it replaces and may overwrite.
  SmallVector<Value> replaced = {};

  static Computation getCopy(Stored input);
};

/// The elements of a tensor that share a scale.
struct Layers {
  /// The shape of the scales.
  ArrayRef<int64_t> getLeading() const { return shape.take_front(axes); }
  /// The tensor as the FP8 ops take it, with one batch entry for each layer.
  Axes getMatrix() const;
  /// The scales as they take them.
  Axes getMatrixScales() const;
  DenseI64ArrayAttr getBlock(MLIRContext *context) const;

  ArrayRef<int64_t> shape;
  int64_t axes;
};

/// What the random bits of an update follow from, beside an element's index.
struct Seed {
  /// A scalar i32; may be null.
  Value step;
  int32_t tensor;
};

/// The values as f32.
Value load(HostBuilder &b, Stored stored);

/// Stores each result of `computation` with a scale from its own amax. It runs
/// twice, first for amax alone, so that no result is ever in memory as f32.
/// Without a seed, every form is rounded to nearest.
SmallVector<Stored> store(HostBuilder &b, const Computation &computation,
                          ArrayRef<Form> forms, Layers layers, bool inKernels,
                          std::optional<Seed> seed = std::nullopt);

/// Stores a tensor that is in memory anyway as E4M3, with the dialect's ops,
/// which can join the kernel that makes it.
Stored quantize(HostBuilder &b, Value wide, Layers layers);

/// The two runs of `store` as kernels. The first gives an amax for each scaled
/// form, and the second takes a scale for each.
SmallVector<Value> buildAmaxKernel(HostBuilder &b,
                                   const Computation &computation,
                                   ArrayRef<Form> forms, Layers layers);
SmallVector<Value> buildStoreKernel(HostBuilder &b,
                                    const Computation &computation,
                                    ArrayRef<Form> forms, ValueRange scales,
                                    Layers layers);

/// Copies the ops of `formula` to where `b` is, and returns its results.
SmallVector<Value> applyFormula(OpBuilder &b, Formula &formula,
                                ValueRange inputs);

} // namespace mlir::fp8

#endif // FP8_LIB_TRANSFORMS_PACKOPTIMIZER_STORAGE_H
