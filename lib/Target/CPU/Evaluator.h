// The elementwise ops of a kernel's body, as vector code.

#ifndef FP8_LIB_TARGET_CPU_EVALUATOR_H
#define FP8_LIB_TARGET_CPU_EVALUATOR_H

#include "Emitter.h"

namespace mlir::fp8::cpu {

/// Computes one vector of each value that it is asked for, once. A bf16 or f16
/// value is held as the f32 that equals it.
class Evaluator {
public:
  /// Gives a value that is known already, or null for one to compute.
  using Source = function_ref<Expr(Value)>;

  /// No `lanes` means scalars. `source` must outlive this.
  Evaluator(Emitter &e, int64_t lanes, Source source)
      : e(e), lanes(lanes), source(source) {}

  Expr get(Value value);
  /// The same, as memory holds it.
  Expr getStored(Value value);

private:
  Expr compute(Value value);
  Expr computeScale(ScaleOp op, Value result);
  bool hasShortNaNs(Value value);

  Emitter &e;
  int64_t lanes;
  Source source;
  DenseMap<Value, Expr> known;
  DenseMap<Value, bool> shortNaNs;
};

/// Elements of `tensor` from memory, as an Evaluator holds them.
Expr fromStorage(Expr stored, Value tensor);

} // namespace mlir::fp8::cpu

#endif // FP8_LIB_TARGET_CPU_EVALUATOR_H
