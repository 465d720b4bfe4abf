// The verifiers of the ops of FP8Attention.td.

#include "fp8/Dialect/FP8/IR/Layout.h"

using namespace mlir;
using namespace mlir::fp8;

static LogicalResult expectShape(Operation *op, StringRef name, Value value,
                                 ArrayRef<int64_t> shape) {
  if (!value || typeOf(value).getShape() == shape)
    return success();
  return op->emitOpError() << "expects " << name << " to be "
                           << typeOf(value).clone(shape) << ", but got "
                           << value.getType();
}

static LogicalResult verifyRounding(Operation *op, Type type) {
  if (type.isBF16() || findFormat(type))
    return success();
  return op->emitOpError() << "expects to round to FP8 codes or to bf16, but "
                              "got "
                           << type;
}

static LogicalResult verifySizes(Operation *op, const Scores &scores) {
  ArrayRef<int64_t> q = typeOf(scores.q).getShape(),
                    k = typeOf(scores.k).getShape();
  for (int64_t size : {q[2], typeOf(scores.v).getDimSize(scores.grad ? 2 : 1)})
    if (size < 1 || size > AttentionOp::kLargestHead)
      return op->emitOpError() << "expects heads of a known size from 1 to "
                               << AttentionOp::kLargestHead;
  if (k[0] == 0 || (q[0] > 0 && k[0] > 0 && q[0] % k[0] != 0))
    return op->emitOpError("expects the keys' heads to divide the queries'");
  for (std::optional<int64_t> offset : {scores.firstKey, scores.lastKey})
    if (!llvm::isInt<31>(offset.value_or(0)))
      return op->emitOpError("expects first_key and last_key to fit 31 bits");
  if (!llvm::isInt<31>(scores.biasRepeat) ||
      (scores.bias && typeOf(scores.bias).getDimSize(0) == 0))
    return op->emitOpError("expects each head to have an entry of the bias");
  return success();
}

static LogicalResult verifyScores(Operation *op) {
  Scores scores = *Scores::get(op);
  if (failed(verifySizes(op, scores)))
    return failure();
  ArrayRef<int64_t> q = typeOf(scores.q).getShape(),
                    k = typeOf(scores.k).getShape();
  SmallVector<int64_t> v{k[0], k[1], typeOf(scores.v).getDimSize(2)}, bias;
  if (!scores.grad) {
    bool isPadded =
        k[1] > 0 && uint64_t(v[2]) == llvm::alignTo(k[1], PadOp::kMultiple);
    v = {k[0], typeOf(scores.v).getDimSize(1), isPadded ? v[2] : k[1]};
  }
  if (scores.bias)
    bias = {typeOf(scores.bias).getDimSize(0), k[1],
            typeOf(scores.bias).getDimSize(2) == 1 ? 1 : q[1]};
  return success(
      succeeded(expectShape(op, "k", scores.k, {k[0], k[1], q[2]})) &&
      succeeded(expectShape(op, "v", scores.v, v)) &&
      succeeded(expectShape(op, "the bias", scores.bias, bias)) &&
      succeeded(expectShape(op, "grad", scores.grad, {q[0], q[1], v[2]})) &&
      llvm::all_of(std::array{scores.max, scores.sum, scores.delta},
                   [&](Value figures) {
                     return succeeded(expectShape(op, "each row's figure",
                                                  figures, {q[0], q[1], 1}));
                   }));
}

LogicalResult AttentionOp::verify() {
  if (failed(verifyScores(*this)) || failed(verifyRounding(*this, getPType())))
    return failure();
  if (!llvm::is_contained({32, 64, 128}, getTileAttr().getInt()))
    return emitOpError("expects a tile of 32, 64 or 128 keys");
  if (!getPScale().isNormal() || getPScale().isNegative())
    return emitOpError("expects a positive, finite p_scale");
  ArrayRef<int64_t> q = getQ().getType().getShape();
  return success(
      succeeded(expectShape(*this, "the output", getOutput(),
                            {q[0], q[1], getV().getType().getDimSize(1)})) &&
      succeeded(expectShape(*this, "max", getMax(), {q[0], q[1], 1})) &&
      succeeded(expectShape(*this, "sum", getSum(), {q[0], q[1], 1})));
}

LogicalResult AttentionDeltaOp::verify() {
  ArrayRef<int64_t> rows = getGrad().getType().getShape();
  return expectShape(*this, "the result", getResult(), {rows[0], rows[1], 1});
}

LogicalResult AttentionGradOp::verify() {
  return success(
      succeeded(verifyScores(*this)) &&
      succeeded(verifyRounding(*this, getPType())) &&
      succeeded(verifyRounding(*this, getDpType())) &&
      succeeded(expectShape(*this, "dq", getDq(), typeOf(getQ()).getShape())) &&
      succeeded(expectShape(*this, "dk", getDk(), typeOf(getK()).getShape())) &&
      succeeded(expectShape(*this, "dv", getDv(), typeOf(getV()).getShape())));
}

LogicalResult AttentionAmaxOp::verify() { return verifyScores(*this); }
