#include "Portable.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::fp8;
using Values = SmallVector<Value>;

static Value widen(HostBuilder &host, Value x) {
  if (!getElementTypeOrSelf(x).isBF16())
    return host.convert(x, host.getF32Type());
  // XLA may cancel a conversion against the rounding of its operand, and the
  // codes would then differ from those of the other targets.
  return host.map(x, [](ImplicitLocOpBuilder &b, ValueRange in) -> Values {
    Value half = arith::BitcastOp::create(b, b.getI16Type(), in[0]);
    Value bits = arith::ExtSIOp::create(b, b.getI32Type(), half);
    Value shift = arith::ConstantIntOp::create(b, 16, 32);
    return {arith::BitcastOp::create(b, b.getF32Type(),
                                     arith::ShLIOp::create(b, bits, shift))};
  })[0];
}

/// Formulas take 8-bit floats as bytes. XLA also moves bytes without widening.
static Value asBytes(HostBuilder &b, Value x) {
  return getElementTypeOrSelf(x).isF32() ? x : b.bitcast(x, b.getI8Type());
}

static Value getMagnitudes(HostBuilder &host, Value x) {
  return host.map(x, [](ImplicitLocOpBuilder &b, ValueRange in) -> Values {
    return {buildMagnitude(b, in[0])};
  })[0];
}

namespace {
/// A matrix with each axis split in two: its blocks, and the places in a block.
struct Grid {
  Grid(HostBuilder &b, Value matrix, DenseI64ArrayAttr block)
      : sizes(b.getSizes(matrix)) {
    Size one = b.getIndexAttr(1);
    for (auto [size, extent] : llvm::zip_equal(sizes, block.asArrayRef())) {
      bool isWhole = extent == BlockShape::kWhole;
      Size count = isWhole ? one : b.divideCeil(size, extent);
      Size length = isWhole ? size : b.getIndexAttr(extent);
      counts.push_back(count);
      padded.push_back(b.multiply({count, length}));
      split.append({count, length});
      splitCounts.append({count, one});
    }
  }

  Sizes sizes, counts, padded, split, splitCounts;
};
} // namespace

/// Each element's scale.
static Value spread(HostBuilder &b, Value scales, Value matrix,
                    DenseI64ArrayAttr block) {
  if (!block || llvm::all_of(block.asArrayRef(),
                             [](int64_t extent) { return extent <= 1; }))
    return b.broadcast(scales, b.getSizes(matrix));
  Grid grid(b, matrix, block);
  Value repeated = b.broadcast(b.reshape(scales, grid.splitCounts), grid.split);
  return b.slice(b.reshape(repeated, grid.padded),
                 SmallVector<int64_t>(block.size(), 0), grid.sizes);
}

static Values lower(HostBuilder &b, AmaxOp op) {
  Value magnitudes = getMagnitudes(b, widen(b, op.getInput()));
  auto axes = llvm::to_vector(llvm::seq(op.getInput().getType().getRank()));
  if (!op.getBlock())
    return {b.bitcast(b.reduceMax(magnitudes, axes), b.getF32Type())};
  Grid grid(b, op.getInput(), op.getBlockAttr());
  for (int64_t &axis : axes)
    axis = 2 * axis + 1;
  Value blocks = b.reshape(b.pad(magnitudes, grid.padded), grid.split);
  return {b.bitcast(b.reduceMax(blocks, axes), b.getF32Type())};
}

static Values lower(HostBuilder &host, ScaleOp op) {
  Values results = host.map(
      op.getOperands(), [&](ImplicitLocOpBuilder &b, ValueRange in) -> Values {
        Scales scales = buildScale(b, op, in);
        return {scales.scale, scales.scaleInv};
      });
  return {results[0],
          host.bitcast(results[1], getElementTypeOrSelf(op.getScaleInv()))};
}

static Values lower(HostBuilder &host, QuantizeOp op) {
  Value x = widen(host, op.getInput());
  Value codes =
      host.map({x, spread(host, op.getScale(), x, op.getBlockAttr())},
               [&](ImplicitLocOpBuilder &b, ValueRange in) -> Values {
                 return {buildQuantize(b, in[0], in[1], getFormat(op.getType()),
                                       host.getCasts())};
               })[0];
  return {host.bitcast(codes, op.getType().getElementType())};
}

static Value dequantize(HostBuilder &host, Value codes, Value scaleInv,
                        DenseI64ArrayAttr block, Type element) {
  Value scales = spread(host, asBytes(host, scaleInv), codes, block);
  Value wide = host.map({asBytes(host, codes), scales},
                        [&](ImplicitLocOpBuilder &b, ValueRange in) -> Values {
                          return {buildDequantize(b, in[0], in[1],
                                                  getFormat(codes.getType()),
                                                  host.getCasts())};
                        })[0];
  return host.convert(wide, element);
}

static Values lower(HostBuilder &b, DequantizeOp op) {
  return {dequantize(b, op.getInput(), op.getScaleInv(), op.getBlockAttr(),
                     op.getType().getElementType())};
}

static Value swapLastAxes(HostBuilder &b, Value x) {
  auto axes =
      llvm::to_vector(llvm::seq(cast<ShapedType>(x.getType()).getRank()));
  std::swap(axes.end()[-2], axes.end()[-1]);
  return b.bitcast(b.transpose(asBytes(b, x), axes), getElementTypeOrSelf(x));
}

static Values lower(HostBuilder &b, TransposeOp op) {
  return {swapLastAxes(b, op.getInput())};
}

/// The values of the codes as bf16, which holds every one exactly.
static Value decode(HostBuilder &host, Value codes) {
  Value wide =
      host.map(asBytes(host, codes),
               [&](ImplicitLocOpBuilder &b, ValueRange in) -> Values {
                 return {buildDecode(b, in[0], getFormat(codes.getType()),
                                     host.getCasts())};
               })[0];
  return host.convert(wide, host.getBF16Type());
}

static Values lower(HostBuilder &b, PadOp op) {
  Sizes sizes = b.getSizes(op.getInput());
  sizes.back() = b.multiply({b.divideCeil(sizes.back(), PadOp::kMultiple),
                             b.getIndexAttr(PadOp::kMultiple)});
  return {b.bitcast(b.pad(asBytes(b, op.getInput()), sizes),
                    op.getType().getElementType())};
}

static Value applyScale(HostBuilder &host, Value product, Value scaleInv,
                        DenseI64ArrayAttr block) {
  Value scales = spread(host, asBytes(host, scaleInv), product, block);
  return host.map(
      {product, scales}, [](ImplicitLocOpBuilder &b, ValueRange in) -> Values {
        return {arith::MulFOp::create(b, in[0], buildWidenScale(b, in[1]))};
      })[0];
}

Type fp8::getUnscaledType(DotOp dot) {
  Type element = dot.getType().getElementType();
  return element.isF32() ? element : BFloat16Type::get(dot.getContext());
}

Value fp8::applyScales(HostBuilder &b, Value product, DotOp dot) {
  // One at a time: the product of the two inverse scales can leave f32's range.
  product = applyScale(b, b.convert(product, b.getF32Type()),
                       dot.getLhsScaleInv(), dot.getLhsBlockAttr());
  Value scales = dot.getRhsScaleInv();
  DenseI64ArrayAttr block = dot.getRhsBlockAttr();
  if (block) {
    // These have one column, so a reshape transposes them, and fusion sees
    // through that.
    Sizes sizes = b.getSizes(scales);
    std::swap(sizes.end()[-2], sizes.end()[-1]);
    scales = b.reshape(scales, sizes);
    block = BlockShape::get(block).transposed().getAttr(b.getContext(),
                                                        sizes.size());
  }
  return b.convert(applyScale(b, product, scales, block),
                   dot.getType().getElementType());
}

/// For scales that stay the same along K, and so can follow the product.
static Value multiplyThenScale(HostBuilder &b, DotOp op, Products products) {
  Value lhs = op.getLhs(), rhs = op.getRhs();
  bool isNarrow = products == Products::Narrow;
  if (isNarrow || b.getCasts() == Casts::Emulated || !isNative(lhs.getType()) ||
      !isNative(rhs.getType())) {
    lhs = decode(b, lhs);
    rhs = decode(b, rhs);
  }
  return applyScales(b,
                     b.matmul(lhs, rhs, op.getSplitAccumulator() && !isNarrow,
                              isNarrow ? getUnscaledType(op) : b.getF32Type()),
                     op);
}

static Value scaleThenMultiply(HostBuilder &b, DotOp op, Products products) {
  // A code times a power of two is exact in bf16.
  bool needsF32 =
      !op.getPow2() && (getElementTypeOrSelf(op.getLhsScaleInv()).isF32() ||
                        getElementTypeOrSelf(op.getRhsScaleInv()).isF32());
  Type wide = needsF32 ? b.getF32Type() : b.getBF16Type(),
       element = op.getType().getElementType();
  Value lhs = dequantize(b, op.getLhs(), op.getLhsScaleInv(),
                         op.getLhsBlockAttr(), wide);
  Value rhs = dequantize(b, op.getRhs(), op.getRhsScaleInv(),
                         op.getRhsBlockAttr(), wide);
  bool isNarrow = products == Products::Narrow && wide == element;
  // XLA on the CPU has no bf16 product into f32 once it has folded a
  // transposition into it, as it does where K is one block.
  if (products == Products::Exact) {
    lhs = b.convert(lhs, b.getF32Type());
    rhs = b.convert(rhs, b.getF32Type());
  }
  return b.convert(b.matmul(lhs, rhs, /*isPrecise=*/needsF32,
                            isNarrow ? element : b.getF32Type()),
                   element);
}

static Value multiplyWide(HostBuilder &b, DotOp op) {
  Type f32 = b.getF32Type();
  Value lhs = applyScale(b, widen(b, op.getLhs()), op.getLhsScaleInv(),
                         op.getLhsBlockAttr());
  Value rhs = dequantize(b, op.getRhs(), op.getRhsScaleInv(),
                         op.getRhsBlockAttr(), f32);
  return b.convert(b.matmul(lhs, rhs, /*isPrecise=*/true, f32),
                   op.getType().getElementType());
}

Value fp8::mapRepeated(HostBuilder &b, ValueRange inputs, ElementFormula body) {
  Sizes sizes = b.getSizes(inputs.front());
  auto whole = llvm::map_to_vector(
      inputs, [&](Value x) { return b.broadcast(x, sizes); });
  return b.map(whole, [&](ImplicitLocOpBuilder &inner, ValueRange in) {
    return Values{body(inner, in)};
  })[0];
}

Value fp8::widenHeads(HostBuilder &b, Value heads, Value inverse) {
  return getElementTypeOrSelf(heads).isBF16()
             ? applyScale(b, widen(b, heads), inverse, {})
             : dequantize(b, heads, inverse, {}, b.getF32Type());
}

static Values lower(HostBuilder &b, AttentionDeltaOp op) {
  Value terms = b.map({widenHeads(b, op.getGrad(), op.getGradInv()),
                       b.convert(op.getOutput(), b.getF32Type())},
                      [](ImplicitLocOpBuilder &b, ValueRange in) -> Values {
                        return {arith::MulFOp::create(b, in[0], in[1])};
                      })[0];
  Sizes sizes = b.getSizes(terms);
  sizes.back() = b.getIndexAttr(1);
  return {b.reshape(b.reduceSum(terms, 2), sizes)};
}

/// The host's ops want each scale in the place of its block.
static void putDepthLast(HostBuilder &b, DotOp op) {
  for (auto [scales, block] :
       {std::pair(&op.getLhsScaleInvMutable(), op.getLhsBlockAttr()),
        std::pair(&op.getRhsScaleInvMutable(), op.getRhsBlockAttr())})
    if (op.hasDepthFirst(block))
      scales->set(swapLastAxes(b, scales->get()));
  op.setDepthFirst(false);
}

static Values lower(HostBuilder &b, DotOp op, Products products) {
  if (op.hasWideLhs())
    return {multiplyWide(b, op)};
  if (BlockShape::get(op.getLhsBlockAttr()).cols == BlockShape::kWhole)
    return {multiplyThenScale(b, op, products)};
  return {scaleThenMultiply(b, op, products)};
}

static Values lower(HostBuilder &host, UpdateScaleOp op) {
  Value history = op.getHistory();
  ArrayRef<int64_t> shape = op.getHistory().getType().getShape();
  Sizes sizes = host.getSizes(shape),
        column = host.getSizes(ArrayRef<int64_t>{shape[0], 1});
  Value first = host.slice(history, {0, 0}, column);
  Value peak = host.reduceMax(getMagnitudes(host, history), 1);
  Values slots = host.map(
      {op.getScale(), op.getSteps(), host.reshape(first, shape.take_front()),
       peak, op.getAmax(), op.getTarget()},
      [&](ImplicitLocOpBuilder &b, ValueRange in) -> Values {
        SlotState state = buildUpdate(b, op.getUpdate(), {in[0], in[1], in[2]},
                                      in[3], in[4], in[5]);
        return {state.scale, state.steps, state.latest};
      });

  Value rest =
      host.slice(history, {0, 1}, {sizes[0], host.getIndexAttr(shape[1] - 1)});
  Value entries =
      host.map({host.iota(shape, 1), history, host.pad(rest, sizes),
                host.broadcast(host.reshape(slots[2], column), sizes)},
               [&](ImplicitLocOpBuilder &b, ValueRange in) -> Values {
                 return {buildHistoryEntry(b, op.getUpdate(), in[0], in[1],
                                           in[2], in[3])};
               })[0];
  return {slots[0], entries, slots[1]};
}

Values fp8::buildPortable(HostBuilder &b, Operation *op, Products products) {
  if (auto dot = dyn_cast<DotOp>(op))
    putDepthLast(b, dot);
  if (getGroups(op))
    return {buildPortableGroups(b, op, products)};
  if (Scores::get(op))
    return buildPortableAttention(b, op);
  return llvm::TypeSwitch<Operation *, Values>(op)
      .Case<AmaxOp, ScaleOp, QuantizeOp, DequantizeOp, TransposeOp, PadOp,
            UpdateScaleOp, AttentionDeltaOp>(
          [&](auto op) { return lower(b, op); })
      .Case([&](DotOp dot) { return lower(b, dot, products); })
      .DefaultUnreachable("no other op computes on tensors");
}
