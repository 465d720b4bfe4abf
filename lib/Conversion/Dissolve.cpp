#include "Dissolve.h"
#include "fp8/Target/Backend.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::fp8;
using Values = SmallVector<Value>;

static Value reduce(HostBuilder &b, ReduceOp op, Value x) {
  Sizes sizes = b.getSizes(x);
  int64_t last = typeOf(x).getRank() - 1;
  BlockShape block = BlockShape::get(op.getBlockAttr());
  if (block.cols == BlockShape::kWhole) {
    sizes.back() = b.getIndexAttr(1);
    return b.reshape(op.getKind() == ReduceKind::Max ? b.findRowMaxima(x)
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
          if (own.size == axis.size && own.block == 1 && !own.unit)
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

static Value takePart(HostBuilder &b, Value whole, KernelOp::Part part) {
  if (part.count == 1)
    return whole;
  Sizes sizes = b.getSizes(whole);
  int64_t length = typeOf(whole).getDimSize(part.axis) / part.count;
  Axes starts(sizes.size(), 0);
  starts[part.axis] = part.index * length;
  sizes[part.axis] = b.getIndexAttr(length);
  return b.slice(whole, starts, sizes);
}

void fp8::dissolve(KernelOp kernel, const Host &host) {
  FailureOr<KernelSignature> signature = KernelSignature::get(kernel);
  assert(succeeded(signature) && "the kernel has been compiled");
  std::unique_ptr<HostBuilder> b = host.makeBuilder(kernel);
  IRMapping values;
  for (auto [argument, input] :
       llvm::zip_equal(kernel.getBody()->getArguments(), kernel.getInputs()))
    values.map(argument, takePart(*b, input, signature->getPart(argument)));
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
