// Sums a gradient over devices as E4M3 codes that share a scale.
//
//   all_reduce(g)  ->  all_gather(add(all_to_all(quantize(g))))
//
// Each rank adds one part of all ranks' codes, so the sum is rounded once and
// does not depend on the order of arrival. A reduce-scatter stops there. The
// sum has a scale from its own amax, so it neither saturates where the ranks
// agree nor underflows where they cancel.

#include "Link.h"
#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;
using namespace mlir::fp8;
using Values = SmallVector<Value>;

/// One scale for a matrix, or for each of a batch.
static DenseI64ArrayAttr getBlock(Value matrices) {
  return BlockShape().getAttr(matrices.getContext(),
                              typeOf(matrices).getRank());
}

/// Amax, but infinite if `x` holds a NaN: either one means an overflow.
static Value findPeak(HostBuilder &host, Value x) {
  int64_t rank = typeOf(x).getRank();
  Type element = getElementTypeOrSelf(x);
  unsigned width = element.getIntOrFloatBitWidth();
  Value magnitudes =
      host.map(host.bitcast(x, host.getIntegerType(width)),
               [&](ImplicitLocOpBuilder &b, ValueRange in) -> Values {
                 Value mask = arith::ConstantIntOp::create(
                     b, llvm::maxIntN(width), width);
                 return {arith::AndIOp::create(b, in[0], mask)};
               })[0];
  Value peak = host.convert(
      host.bitcast(host.reduceMax(magnitudes, {rank - 2, rank - 1}), element),
      host.getF32Type());
  if (rank > 2)
    peak = host.reshape(peak, ArrayRef<int64_t>{typeOf(x).getDimSize(0), 1, 1});
  return host.map(peak, [](ImplicitLocOpBuilder &b, ValueRange in) -> Values {
    Value bits = arith::BitcastOp::create(b, b.getI32Type(), in[0]);
    Value infinity = arith::ConstantIntOp::create(b, 0x7F800000, 32);
    return {arith::BitcastOp::create(
        b, b.getF32Type(), arith::MinSIOp::create(b, bits, infinity))};
  })[0];
}

/// The power of two that fits the peak of every rank.
static ScaleOp shareScale(Link &link, Value peak) {
  peak = link.max(peak);
  return ScaleOp::create(
      link.b, peak.getType(), peak.getType(), ScaleRule::Ratio, peak,
      link.b.getF32FloatAttr(getLargest(Format::E4M3)), nullptr, /*pow2=*/true);
}

static Value quantize(HostBuilder &b, Value matrix, Value scale) {
  return QuantizeOp::create(
      b, typeOf(matrix).clone(getCodeType(b.getContext(), Format::E4M3)),
      matrix, scale, getBlock(matrix));
}

static Value dequantize(HostBuilder &b, Value codes, Value scaleInv,
                        Type element) {
  return DequantizeOp::create(b, typeOf(codes).clone(element), codes, scaleInv,
                              getBlock(codes));
}

/// Adds the rows of `codes` in order, as f32.
static Value addRows(HostBuilder &host, Value codes) {
  Type f32 = host.getF32Type();
  Value one = host.constant(
      DenseElementsAttr::get(RankedTensorType::get({}, f32), 1.0f));
  Value terms = dequantize(host, codes, one, f32), sum;
  ArrayRef<int64_t> shape = typeOf(codes).getShape();
  for (int64_t rank : llvm::seq(shape[0])) {
    Value row = host.slice(terms, {rank, 0},
                           host.getSizes(ArrayRef<int64_t>{1, shape[1]}));
    auto add = [](ImplicitLocOpBuilder &b, ValueRange in) -> Values {
      return {arith::AddFOp::create(b, in[0], in[1])};
    };
    sum = sum ? host.map({sum, row}, add)[0] : row;
  }
  return sum;
}

/// A row for each rank, with the part of `x` that it adds.
static Value divide(HostBuilder &b, Value x, const Collective &sum) {
  int64_t count = typeOf(x).getNumElements(), ranks = sum.ranks,
          part = llvm::divideCeil(count, ranks);
  if (sum.kind == Collective::Kind::AllReduce) {
    x = b.pad(b.reshape(x, ArrayRef(count)),
              Size(b.getIndexAttr(ranks * part)));
  } else if (int64_t outer = llvm::product_of(
                 typeOf(sum.op->getOperand(0)).getShape().take_front(sum.axis));
             outer > 1) {
    x = b.transpose(b.reshape(x, ArrayRef<int64_t>{outer, ranks, part / outer}),
                    {1, 0, 2});
  }
  return b.reshape(x, ArrayRef<int64_t>{ranks, part});
}

/// With a matrix for each layer, if there are several.
static Value toMatrix(HostBuilder &b, Value x, RankedTensorType like,
                      int64_t layerAxes) {
  int64_t layers = llvm::product_of(like.getShape().take_front(layerAxes)),
          columns = like.getRank() ? like.getShape().back() : 1;
  Axes shape{layers, like.getNumElements() / layers / columns, columns};
  return b.reshape(x, ArrayRef(shape).drop_front(layers == 1));
}

Value fp8::sumAsCodes(Link &link, int64_t layerAxes) {
  HostBuilder &b = link.b;
  Operation *op = link.original.op;
  RankedTensorType whole = typeOf(op->getOperand(0));
  // A rank that gets only some of the layers would need only their scales.
  int64_t most = link.original.kind == Collective::Kind::AllReduce
                     ? whole.getRank() - 1
                     : link.original.axis;
  layerAxes = std::max<int64_t>(std::min(layerAxes, most), 0);
  Value matrix = toMatrix(b, op->getOperand(0), whole, layerAxes);
  ScaleOp ofTerms = shareScale(link, findPeak(b, matrix));
  Value codes = quantize(b, matrix, ofTerms.getScale());
  Type code = getElementTypeOrSelf(codes), byte = b.getI8Type();

  Value parts = link.exchange(divide(b, b.bitcast(codes, byte), link.original));
  Value sum = addRows(b, b.bitcast(parts, code));
  // A part may span layers. Their terms have one size now, so they share this.
  ScaleOp ofSum = shareScale(
      link, AmaxOp::create(b, RankedTensorType::get({}, b.getF32Type()), sum,
                           nullptr));
  sum = b.bitcast(quantize(b, sum, ofSum.getScale()), byte);
  RankedTensorType type = typeOf(op->getResult(0));
  if (link.original.kind == Collective::Kind::AllReduce) {
    sum = link.gather(b.reshape(sum, typeOf(sum).getShape().take_back()), 0);
    sum = b.slice(sum, 0, Size(b.getIndexAttr(type.getNumElements())));
  }
  sum = b.bitcast(toMatrix(b, sum, type, layerAxes), code);
  Value scaleInv = ofTerms.getScaleInv();
  scaleInv =
      b.map({scaleInv, b.broadcast(ofSum.getScaleInv(), b.getSizes(scaleInv))},
            [](ImplicitLocOpBuilder &b, ValueRange in) -> Values {
              return {arith::MulFOp::create(b, in[0], in[1])};
            })[0];
  return b.reshape(dequantize(b, sum, scaleInv, type.getElementType()),
                   type.getShape());
}
