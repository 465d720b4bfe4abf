// Every FP8 formula, written once as elementwise arith ops.
//
// The operands of one call are all scalars or all vectors of one shape. Wide
// values are f32. Codes and E8M0 scales are their bytes, as i8.

#ifndef FP8_DIALECT_FP8_IR_FORMULAS_H
#define FP8_DIALECT_FP8_IR_FORMULAS_H

#include "fp8/Dialect/FP8/IR/Layout.h"

namespace mlir::fp8 {

/// Who converts between f32 and a format that has native instructions.
enum class Casts {
  /// The target does: the formula holds arith.truncf and arith.extf, and rounds
  /// only values that are in range.
  Native,
  /// The target does, and its arith.truncf saturates and turns NaN into 0x7F.
  /// The caller has turned infinities into NaN.
  Saturating,
  /// Integer ops do. Any other format is always converted so.
  Emulated,
};

/// The bits of |x| as an i32, and 0 if x is not finite. Their integer maximum
/// is the bits of amax on any target, however it treats NaN and subnormals.
Value buildMagnitude(ImplicitLocOpBuilder &b, Value x);

struct Scales {
  Value scale;
  Value scaleInv;
};
/// What `op` computes, for one element of each operand. A negative `amax`
/// stands for one that is not known yet, and leaves the stored scale.
Scales buildScale(ImplicitLocOpBuilder &b, ScaleOp op, ValueRange operands);
/// Whether `amax` takes the place of the stored scale, as an i1.
Value buildOverrules(ImplicitLocOpBuilder &b, ScaleOp op, Value stored,
                     Value amax);
/// An inverse scale as an f32, whether it is one already or an E8M0 byte.
Value buildWidenScale(ImplicitLocOpBuilder &b, Value scaleInv);

Value buildQuantize(ImplicitLocOpBuilder &b, Value x, Value scale,
                    Format format, Casts casts);
/// The value of the code of `x`, or of the bf16 that is nearest to it.
Value buildRound(ImplicitLocOpBuilder &b, Value x, Type type);
/// A code's value, which bf16 also holds exactly.
Value buildDecode(ImplicitLocOpBuilder &b, Value code, Format format,
                  Casts casts);
Value buildDequantize(ImplicitLocOpBuilder &b, Value code, Value scaleInv,
                      Format format, Casts casts);

/// One slot of fp8.update_scale.
struct SlotState {
  Value scale;
  Value steps;
  /// Entry 0 of the history. In the result, it includes this step's amax.
  Value latest;
};
/// `peak` is the maximum of buildMagnitude over the slot's stored history.
SlotState buildUpdate(ImplicitLocOpBuilder &b, UpdateAttr update,
                      SlotState state, Value peak, Value amax, Value target);
/// Entry `index` (an i32) of the new history. `same` and `next` are the stored
/// entries `index` and `index + 1`; `next` is ignored in the last entry.
Value buildHistoryEntry(ImplicitLocOpBuilder &b, UpdateAttr update, Value index,
                        Value same, Value next, Value latest);

/// A formula on scalars, held in a block of its own, for a consumer that
/// translates it op by op.
class Formula {
public:
  using Body =
      function_ref<SmallVector<Value>(ImplicitLocOpBuilder &, ValueRange)>;
  Formula(Location loc, TypeRange inputs, Body body);

  Block &getBlock() { return block; }
  ArrayRef<Value> getResults() const { return results; }

  /// Runs the formula on arrays of one length, each element as its bits. Casts
  /// must be emulated.
  SmallVector<std::vector<uint32_t>>
  evaluate(ArrayRef<ArrayRef<uint32_t>> inputs);

private:
  Block block;
  SmallVector<Value> results;
};

} // namespace mlir::fp8

#endif // FP8_DIALECT_FP8_IR_FORMULAS_H
