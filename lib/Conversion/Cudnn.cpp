#include "Cudnn.h"
#include "Portable.h"
#include "fp8/Host/Library.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::fp8;
using namespace mlir::arith;
using Values = SmallVector<Value>;

/// The widest head that cuDNN takes in both passes on every card.
constexpr int64_t kLargestHead = 128;
/// Batches and heads are axes of its grid.
constexpr int64_t kMostHeads = 65535;

/// With a bias, one logarithm cannot hold both a huge score and a row's sum.
/// Each new size would cost a compile.
bool Cudnn::hasScores(Operation *op) const {
  Scores scores = *Scores::get(op);
  RankedTensorType q = typeOf(scores.q), k = typeOf(scores.k);
  for (RankedTensorType type : {q, k})
    if (!type.hasStaticShape() || !llvm::isInt<32>(type.getNumElements()) ||
        type.getNumElements() == 0 || type.getDimSize(1) < 2)
      return false;
  bool isCausal = scores.lastKey == 0 && q.getDimSize(1) == k.getDimSize(1);
  int64_t head = q.getDimSize(2);
  return !scores.bias && scores.factor > 0 && (isCausal || !scores.lastKey) &&
         (!scores.firstKey || (isCausal && *scores.firstKey <= 0)) &&
         q.getDimSize(0) <= kMostHeads && head <= kLargestHead &&
         head % 16 == 0 &&
         typeOf(scores.v).getDimSize(scores.grad ? 2 : 1) == head;
}

/// On Hopper it keeps about 14 bits of a sum over keys, so its output can be
/// 14% too small with 8192 keys, and half with 32768. PyTorch has no such op.
bool Cudnn::hasForward(AttentionOp op) const {
  Type e4m3 = Float8E4M3FNType::get(op.getContext());
  return !isTorch && gpu.capability / 10 == 10 && !op.getFirstKey() &&
         op.getPType() == e4m3 &&
         llvm::all_of(
             ValueRange{op.getQ(), op.getK(), op.getV()},
             [&](Value x) { return getElementTypeOrSelf(x) == e4m3; }) &&
         op.getV().getDefiningOp<TransposeOp>() && hasScores(op);
}

/// Its FP8 backward pass is hardly faster, and needs its results' scales first.
bool Cudnn::hasBackward(AttentionGradOp op) const {
  return gpu.capability >= 80 && op.getPType().isBF16() &&
         op.getDpType().isBF16() && !(isTorch && op.getFirstKey()) &&
         op.getDelta().getDefiningOp<AttentionDeltaOp>() && hasScores(op);
}

bool Cudnn::has(Operation *op) const {
  if (auto forward = dyn_cast<AttentionOp>(op))
    return hasForward(forward);
  auto backward = dyn_cast<AttentionGradOp>(op);
  return backward && hasBackward(backward);
}

static Value real(ImplicitLocOpBuilder &b, float value) {
  return ConstantOp::create(b, b.getF32FloatAttr(value));
}

namespace {
/// Each head of keys is an entry of cuDNN's batch.
class Caller {
public:
  Caller(HostBuilder &b, Operation *op)
      : b(b), op(*Scores::get(op)), entries(typeOf(this->op.k).getDimSize(0)) {}

  Values callForward(AttentionOp forward);
  Values callBackward(AttentionGradOp backward, bool isTorch);

private:
  Value map(ValueRange inputs, ElementFormula body) {
    return mapRepeated(b, inputs, body);
  }
  template <typename Op>
  Value combine(Value x, Value y) {
    return map({x, y}, [](ImplicitLocOpBuilder &b, ValueRange in) {
      return Op::create(b, in[0], in[1]);
    });
  }
  Value scalar(float value) {
    return b.constant(DenseElementsAttr::get(
        RankedTensorType::get({}, b.getF32Type()), value));
  }
  Value splitHeads(Value x) {
    ArrayRef<int64_t> shape = typeOf(x).getShape();
    return b.reshape(x, Axes{entries, shape[0] / entries, shape[1], shape[2]});
  }
  Value restore(Value x, Value like) {
    return b.convert(b.reshape(x, typeOf(like).getShape()),
                     getElementTypeOrSelf(like));
  }
  CudnnScores describe() const {
    return {op.factor, op.lastKey.has_value(), 1 - op.firstKey.value_or(1)};
  }
  Value findMeanKey(Value k);

  HostBuilder &b;
  const Scores op;
  const int64_t entries;
};
} // namespace

/// The output comes as codes. It is a mean of values, so their scale fits it.
Values Caller::callForward(AttentionOp forward) {
  float scale = forward.getPScale().convertToFloat();
  Values operands{splitHeads(op.q), splitHeads(op.k),
                  splitHeads(op.v.getDefiningOp<TransposeOp>().getInput())};
  for (Value x : {op.qInv, op.kInv, op.vInv, scalar(1 / scale), scalar(scale),
                  combine<DivFOp>(scalar(1), op.vInv)})
    operands.push_back(b.reshape(x, Axes(4, 1)));
  Values results = callXlaAttention(b, operands, describe());

  // Each query gets the least sum, and a `max` that makes up for that.
  Value largest = b.reshape(results[1], Axes());
  Value max =
      map({restore(results[2], forward.getMax()), largest},
          [](ImplicitLocOpBuilder &b, ValueRange in) {
            return AddFOp::create(b, in[0], math::LogOp::create(b, in[1]));
          });
  Value output = b.reshape(results[0], typeOf(op.q).getShape());
  return {restore(widenHeads(b, output, op.vInv), forward.getOutput()), max,
          b.broadcast(combine<DivFOp>(scalar(1), largest), b.getSizes(max))};
}

Value Caller::findMeanKey(Value k) {
  ArrayRef<int64_t> shape = typeOf(k).getShape();
  return b.reshape(
      b.reduceSum(combine<MulFOp>(k, scalar(1 / float(shape[2]))), 2),
      Axes{entries, 1, 1, shape[3]});
}

/// Rounding q and k to bf16 moves each score by a share of its size, away from
/// the forward pass's. So the mean key, which no softmax sees, is taken out.
Values Caller::callBackward(AttentionGradOp backward, bool isTorch) {
  Value q = splitHeads(widenHeads(b, op.q, op.qInv)),
        k = splitHeads(widenHeads(b, op.k, op.kInv)), mean = findMeanKey(k);
  Value offsets = restore(b.reduceSum(combine<MulFOp>(q, mean), 3), op.max);
  Value logs =
      map({op.max, op.sum, combine<MulFOp>(offsets, scalar(op.factor))},
          [](ImplicitLocOpBuilder &b, ValueRange in) {
            // A query that is hidden gets no probability.
            return SelectOp::create(
                b, CmpFOp::create(b, CmpFPredicate::OEQ, in[1], real(b, 0)),
                real(b, 1e30),
                AddFOp::create(b, SubFOp::create(b, in[0], in[2]),
                               math::LogOp::create(b, in[1])));
          });
  auto narrow = [&](Value x) { return b.convert(x, b.getBF16Type()); };
  Values operands{narrow(q),
                  narrow(combine<SubFOp>(k, mean)),
                  splitHeads(narrow(widenHeads(b, op.v, op.vInv))),
                  b.reshape(logs, typeOf(q).getShape().drop_back()),
                  splitHeads(narrow(widenHeads(b, op.grad, op.gradInv))),
                  splitHeads(narrow(
                      op.delta.getDefiningOp<AttentionDeltaOp>().getOutput()))};
  Values grads = (isTorch ? callTorchAttentionGrad
                          : callXlaAttentionGrad)(b, operands, describe());
  for (auto [grad, result] : llvm::zip_equal(grads, backward.getResults()))
    grad = restore(grad, result);
  return grads;
}

Values Cudnn::call(HostBuilder &b, Operation *op) const {
  Caller caller(b, op);
  if (auto forward = dyn_cast<AttentionOp>(op))
    return caller.callForward(forward);
  return caller.callBackward(cast<AttentionGradOp>(op), isTorch);
}
