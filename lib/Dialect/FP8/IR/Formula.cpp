// Holds a formula, and evaluates it for the folders.

#include "fp8/Dialect/FP8/IR/Formulas.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::fp8;

Formula::Formula(Location loc, TypeRange inputs, Body body) {
  for (Type type : inputs)
    block.addArgument(type, loc);
  ImplicitLocOpBuilder b(loc, loc.getContext());
  b.setInsertionPointToEnd(&block);
  results = body(b, block.getArguments());
}

namespace {
/// Runs a formula's ops one by one, each on a run of elements. That is about a
/// hundred times as fast as folding them, and weights are large.
class Evaluator {
public:
  static constexpr size_t kRun = 1024;

  uint32_t *operator[](Value value) {
    std::vector<uint32_t> &run = values[value];
    run.resize(kRun);
    return run.data();
  }

  void run(Operation *op) {
    using U = uint32_t;
    using S = int32_t;
    using namespace arith;
    llvm::TypeSwitch<Operation *>(op)
        .Case([&](ConstantOp op) { fill(op); })
        .Case([&](AddIOp) { zip<U>(op, std::plus<>()); })
        .Case([&](SubIOp) { zip<U>(op, std::minus<>()); })
        .Case([&](RemSIOp) { zip<S>(op, std::modulus<>()); })
        .Case([&](AndIOp) { zip<U>(op, std::bit_and<>()); })
        .Case([&](OrIOp) { zip<U>(op, std::bit_or<>()); })
        .Case([&](ShLIOp) { zip<U>(op, [](U a, U b) { return a << b; }); })
        .Case([&](ShRUIOp) { zip<U>(op, [](U a, U b) { return a >> b; }); })
        .Case([&](MinSIOp) {
          zip<S>(op, [](S a, S b) { return a < b ? a : b; });
        })
        .Case([&](MaxSIOp) {
          zip<S>(op, [](S a, S b) { return a > b ? a : b; });
        })
        .Case([&](AddFOp) { zip<float>(op, std::plus<>()); })
        .Case([&](SubFOp) { zip<float>(op, std::minus<>()); })
        .Case([&](MulFOp) { zip<float>(op, std::multiplies<>()); })
        .Case([&](DivFOp) { zip<float>(op, std::divides<>()); })
        .Case([&](BitcastOp) { zip<U>(op, [](U a, U) { return a; }); })
        .Case([&](TruncIOp) { zip<U>(op, [](U a, U) { return a & 0xff; }); })
        .Case([&](ExtSIOp) { zip<S>(op, [](S a, S) { return int8_t(a); }); })
        .Case([&](CmpIOp op) { compare(op); })
        .Case([&](SelectOp op) { select(op); })
        .DefaultUnreachable("formulas hold no other op");
  }

private:
  template <typename T, typename Function>
  void zip(Operation *op, Function function) {
    uint32_t *a = (*this)[op->getOperands().front()],
             *b = (*this)[op->getOperands().back()],
             *out = (*this)[op->getResult(0)];
    for (size_t i = 0; i < kRun; ++i)
      out[i] = llvm::bit_cast<uint32_t>(
          T(function(llvm::bit_cast<T>(a[i]), llvm::bit_cast<T>(b[i]))));
  }

  void fill(arith::ConstantOp op) {
    auto real = dyn_cast<FloatAttr>(op.getValue());
    APInt bits = real ? real.getValue().bitcastToAPInt()
                      : cast<IntegerAttr>(op.getValue()).getValue();
    std::fill_n((*this)[op], kRun, bits.getZExtValue());
  }

  void compare(arith::CmpIOp op) {
    switch (op.getPredicate()) {
    case arith::CmpIPredicate::eq:
      return zip<int32_t>(op, std::equal_to<>());
    case arith::CmpIPredicate::slt:
      return zip<int32_t>(op, std::less<>());
    case arith::CmpIPredicate::sgt:
      return zip<int32_t>(op, std::greater<>());
    default:
      llvm_unreachable("formulas hold no other comparison");
    }
  }

  void select(arith::SelectOp op) {
    uint32_t *condition = (*this)[op.getCondition()],
             *a = (*this)[op.getTrueValue()], *b = (*this)[op.getFalseValue()],
             *out = (*this)[op];
    for (size_t i = 0; i < kRun; ++i)
      out[i] = condition[i] ? a[i] : b[i];
  }

  DenseMap<Value, std::vector<uint32_t>> values;
};
} // namespace

SmallVector<std::vector<uint32_t>>
Formula::evaluate(ArrayRef<ArrayRef<uint32_t>> inputs) {
  SmallVector<std::vector<uint32_t>> outputs(results.size());
  Evaluator evaluator;
  size_t length = inputs.front().size();
  for (size_t start = 0; start < length; start += Evaluator::kRun) {
    size_t count = std::min(Evaluator::kRun, length - start);
    for (auto [argument, input] : llvm::zip_equal(block.getArguments(), inputs))
      llvm::copy(input.slice(start, count), evaluator[argument]);
    for (Operation &op : block)
      evaluator.run(&op);
    for (auto [output, result] : llvm::zip_equal(outputs, results))
      llvm::append_range(output, ArrayRef(evaluator[result], count));
  }
  return outputs;
}
