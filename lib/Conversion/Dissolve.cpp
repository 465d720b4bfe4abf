#include "Dissolve.h"
#include "fp8/Target/Backend.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::fp8;
using Values = SmallVector<Value>;

/// Hosts take maxima of integers that are not negative. So NaN and the values
/// from +0 up compete by their bits, and the others, if there are none of
/// those, by their distance from infinity.
static Value findRowMaxima(HostBuilder &host, Value x) {
  constexpr int32_t infinity = 0x7F800000, quietNaN = 0x7FC00000;
  auto integer = [](ImplicitLocOpBuilder &b, int32_t value) -> Value {
    return arith::ConstantIntOp::create(b, value, 32);
  };
  Values keys =
      host.map(x, [&](ImplicitLocOpBuilder &b, ValueRange in) -> Values {
        Value bits = arith::BitcastOp::create(b, b.getI32Type(), in[0]);
        Value size = arith::AndIOp::create(b, bits, integer(b, INT32_MAX));
        Value isNaN = arith::CmpIOp::create(b, arith::CmpIPredicate::sgt, size,
                                            integer(b, infinity));
        Value high =
            arith::SelectOp::create(b, isNaN, integer(b, quietNaN), bits);
        return {arith::AddIOp::create(
                    b, arith::MaxSIOp::create(b, high, integer(b, -1)),
                    integer(b, 1)),
                arith::MaxSIOp::create(
                    b, arith::SubIOp::create(b, integer(b, infinity), size),
                    integer(b, 0))};
      });
  return host.map(
      host.reduceMaxTogether(keys, typeOf(x).getRank() - 1),
      [&](ImplicitLocOpBuilder &b, ValueRange in) -> Values {
        Value hasHigh = arith::CmpIOp::create(b, arith::CmpIPredicate::sgt,
                                              in[0], integer(b, 0));
        Value low = arith::OrIOp::create(
            b, arith::SubIOp::create(b, integer(b, infinity), in[1]),
            integer(b, INT32_MIN));
        Value bits = arith::SelectOp::create(
            b, hasHigh, arith::SubIOp::create(b, in[0], integer(b, 1)), low);
        return {arith::BitcastOp::create(b, b.getF32Type(), bits)};
      })[0];
}

static Value reduce(HostBuilder &b, ReduceOp op, Value x) {
  Sizes sizes = b.getSizes(x);
  int64_t last = typeOf(x).getRank() - 1;
  BlockShape block = BlockShape::get(op.getBlockAttr());
  if (block.cols == BlockShape::kWhole) {
    sizes.back() = b.getIndexAttr(1);
    return b.reshape(op.getKind() == ReduceKind::Max ? findRowMaxima(b, x)
                                                     : b.reduceSum(x, last),
                     sizes);
  }
  Size count = b.divideCeil(sizes[last - 1], block.rows),
       height = b.getIndexAttr(block.rows);
  sizes[last - 1] = b.multiply({count, height});
  x = b.pad(x, sizes);
  sizes[last - 1] = count;
  sizes.insert(sizes.end() - 1, height);
  return b.reduceSum(b.reshape(x, sizes), last);
}

/// The sizes of a value of the body, from those of the kernel's operands.
static Sizes findSizes(HostBuilder &b, KernelOp kernel,
                       const KernelSignature &signature, Value value) {
  Sizes sizes = b.getSizes(typeOf(value).getShape());
  for (auto [index, axis] : llvm::enumerate(signature.shapes.at(value)))
    if (typeOf(value).isDynamicDim(index))
      for (auto [operand, buffer] :
           llvm::zip(kernel.getInputs(), signature.buffers))
        for (auto [place, own] : llvm::enumerate(signature.shapes.at(buffer)))
          if (own.size == axis.size && own.block == 1)
            sizes[index] = b.getSize(operand, place);
  return sizes;
}

static Value mapElements(HostBuilder &host, Operation &op,
                         ValueRange operands) {
  return host.map(
      operands, [&](ImplicitLocOpBuilder &b, ValueRange in) -> Values {
        OperationState state(op.getLoc(), op.getName(), in,
                             getElementTypeOrSelf(op.getResult(0)),
                             op.getAttrs());
        return {static_cast<OpBuilder &>(b).create(state)->getResult(0)};
      })[0];
}

void fp8::dissolve(KernelOp kernel, const Host &host) {
  FailureOr<KernelSignature> signature = KernelSignature::get(kernel);
  assert(succeeded(signature) && "the kernel has been compiled");
  std::unique_ptr<HostBuilder> b = host.makeBuilder(kernel);
  IRMapping values;
  values.map(kernel.getBody()->getArguments(), kernel.getInputs());
  auto lookUp = [&](ValueRange inner) {
    return llvm::map_to_vector(inner,
                               [&](Value x) { return values.lookup(x); });
  };
  for (Operation &op : kernel.getBody()->without_terminator()) {
    Values operands = lookUp(op.getOperands());
    Value result = op.getResult(0);
    if (isa<BroadcastOp>(op))
      values.map(
          result,
          b->broadcast(operands[0], findSizes(*b, kernel, *signature, result)));
    else if (auto reduction = dyn_cast<ReduceOp>(op))
      values.map(result, reduce(*b, reduction, operands[0]));
    else if (isKernelArithmetic(&op) && !operands.empty())
      values.map(result, mapElements(*b, op, operands));
    else
      b->clone(op, values);
  }
  kernel.replaceAllUsesWith(lookUp(kernel.getBody()->back().getOperands()));
  kernel.erase();
}
