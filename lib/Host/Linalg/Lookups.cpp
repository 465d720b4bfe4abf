// Reads and combines entries at indices that are known only at run time.

#include "Builder.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::fp8;

Value lin::Builder::take(Value x, Value indices) {
  Indices dims = getDims(x);
  dims.front() = getDim(indices, 0);
  auto read = [&](ImplicitLocOpBuilder &b, ValueRange in) {
    SmallVector<Value> place{
        arith::IndexCastOp::create(b, b.getIndexType(), in[0])};
    while (place.size() < dims.size())
      place.push_back(linalg::IndexOp::create(b, place.size()));
    return SmallVector<Value>{tensor::ExtractOp::create(b, x, place)};
  };
  return generic(whole(indices), whole(empty(dims, getElementTypeOrSelf(x))),
                 read)
      .getResult(0);
}

/// Upstream lowers no scatter, so each result looks at every entry.
Value lin::Builder::combineAt(ReduceKind kind, Value x, Value indices,
                              Size count) {
  Indices dims = getDims(x);
  dims.front() = toIndex(count);
  Access result = whole(fill(dims, getZeroAttr(getElementTypeOrSelf(x))));
  int64_t own = result.loops.front() = typeOf(x).getRank();
  auto combine = [&](ImplicitLocOpBuilder &b, ValueRange in) {
    Value place = arith::IndexCastOp::create(b, b.getI32Type(),
                                             linalg::IndexOp::create(b, own));
    Value isOwn =
        arith::CmpIOp::create(b, arith::CmpIPredicate::eq, in[1], place);
    Value both = kind == ReduceKind::Sum
                     ? Value(arith::AddFOp::create(b, in[0], in[2]))
                     : arith::MaxSIOp::create(b, in[0], in[2]);
    return SmallVector<Value>{arith::SelectOp::create(b, isOwn, both, in[2])};
  };
  return generic({whole(x), whole(indices)}, result, combine).getResult(0);
}
