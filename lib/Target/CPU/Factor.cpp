#include "Factor.h"
#include "fp8/Dialect/FP8/IR/Formulas.h"
#include "mlir/Dialect/Arith/IR/Arith.h"

namespace mlir::fp8::cpu {

Packing::Packing(Emitter &e)
    : e(e), element(e.isa.hasBf16Dot() ? e.i16 : e.f32),
      perLane(e.isa.hasBf16Dot() ? 2 : 1), perRegister(perLane * e.isa.lanes),
      step(e.isa.hasBf16Dot() ? 64 : 16) {}

Expr Packing::accumulate(Expr sum, Expr lhs, Expr rhs) const {
  if (perLane == 1)
    return mulAdd(lhs, rhs, sum);
  // The instruction flushes subnormals, but no product of two codes is one.
  Value lhsPairs = lhs.as(e.getBF16Type()), rhsPairs = rhs.as(e.getBF16Type());
  return e.callIntrinsic("llvm.x86.avx512bf16.dpbf16ps.512", sum.getType(),
                         {sum, lhsPairs, rhsPairs});
}

Expr Packing::loadBroadcast(Pointer values) const {
  return values.as(e.f32).load().splat(e.isa.lanes);
}

Factor::Factor(Emitter &e, Value codes, Value scales, DenseI64ArrayAttr block,
               Expr batch, Expr numRows, Expr firstRow)
    : e(e), format(getFormat(codes.getType())), block(BlockShape::get(block)),
      codes(e.getInput(codes) + batch * numRows * e.getSize('K')),
      scales(e.getInput(scales)), numRows(numRows), firstRow(firstRow) {
  auto countBlocks = [&](Expr size, int64_t extent) {
    return extent == BlockShape::kWhole ? e.index(1) : ceilDiv(size, extent);
  };
  scalesPerRow = countBlocks(e.getSize('K'), this->block.cols);
  if (block)
    this->scales = this->scales + batch * scalesPerRow *
                                      countBlocks(numRows, this->block.rows);
}

Pointer Factor::getCodes(Expr row, Expr k) const {
  return codes + clampRow(row) * e.getSize('K') + k;
}

/// The f32 bits of each of the 256 codes.
static std::vector<uint32_t> tabulate(Emitter &e, Format format) {
  Formula formula(e.getLoc(), e.i8,
                  [&](ImplicitLocOpBuilder &b, ValueRange in) {
                    return SmallVector<Value>{
                        buildDecode(b, in[0], format, Casts::Emulated)};
                  });
  auto codes = llvm::to_vector(llvm::seq<uint32_t>(256));
  return formula.evaluate({ArrayRef<uint32_t>(codes)}).front();
}

/// Byte `byte` of the table's entry for the low seven bits of each of 64 codes.
static Expr lookUp(Expr codes, ArrayRef<uint32_t> table, int byte) {
  Emitter &e = codes.getEmitter();
  auto getHalf = [&](size_t first) -> Value {
    auto bytes =
        llvm::map_to_vector(table.slice(first, 64), [&](uint32_t bits) {
          return static_cast<int8_t>(bits >> 8 * byte);
        });
    return arith::ConstantOp::create(
        e, DenseIntElementsAttr::get(cast<VectorType>(codes.getType()), bytes));
  };
  return e.callIntrinsic("llvm.x86.avx512.vpermi2var.qi.512", codes.getType(),
                         {getHalf(0), codes, getHalf(64)});
}

/// Decodes 64 codes to bf16 with two byte permutations.
static Expr decodeByTable(Expr codes, Format format, Order order) {
  Emitter &e = codes.getEmitter();
  std::vector<uint32_t> table = tabulate(e, format);
  Expr low = lookUp(codes, table, 2);
  Expr high = lookUp(codes, table, 3) | (codes & 0x80);
  // The top bit is the sign, but for exceptions such as HiF8's NaN.
  auto isNaN = [](uint32_t bits) { return (bits & 0x7FFFFFFF) > 0x7F800000; };
  for (int64_t code = 128; code < 256; ++code) {
    uint32_t bits = table[code], mirror = table[code - 128] | 0x80000000;
    if (bits == mirror || (isNaN(bits) && isNaN(mirror)))
      continue;
    low = select(codes == code, bits >> 16 & 0xFF, low);
    high = select(codes == code, bits >> 24, high);
  }
  auto getSource = [&](int64_t byte) {
    int64_t i = byte / 2;
    if (order == Order::Any)
      i = i % 32 / 8 * 16 + i / 32 * 8 + i % 8;
    return i + byte % 2 * 64;
  };
  return shuffle(low, high, 128, getSource).as(e.i16);
}

Expr Factor::decode(Expr codes, Order order) const {
  if (e.isa.hasBf16Dot())
    return decodeByTable(codes, format, order);
  return e.wrap(buildDecode(e, codes, format, Casts::Emulated));
}

void Factor::decodeRow(Pointer source, Pointer target, Expr count, int64_t step,
                       Order order) const {
  int64_t lanes = Packing(e).step;
  e.loopVectors(count, lanes, [&](Expr k, Span span) {
    (target + k).store(decode((source + k).load(span), order));
  });
  if (step > lanes)
    e.loop(roundUp(count, lanes), roundUp(count, step), lanes, [&](Expr k) {
      (target + k).store(e.zeros(target.getElementType(), lanes));
    });
}

void Factor::widenScales(Expr row, Expr k, Expr depth, Pointer target,
                         int64_t stride, Pointer extreme) const {
  Pointer source = scales;
  if (block.rows != BlockShape::kWhole)
    source = source + clampRow(row) / block.rows * scalesPerRow;
  auto widenSome = [&](Expr i, int64_t lanes) {
    Expr wide = e.wrap(buildWidenScale(e, (source + i).load(lanes)));
    (target + i * stride).store(wide);
    Expr bits = wide.as(e.i32);
    return ((bits < (127 - 60) << 23) | (bits > (127 + 60) << 23)).to(e.i32);
  };
  auto note = [&](Expr flag) { extreme.store(extreme.load() | flag); };
  if (block.cols == BlockShape::kWhole)
    return note(widenSome(e.index(0), 0));

  source = source + k / block.cols;
  Expr count = ceilDiv(depth, block.cols), done = e.index(0);
  if (stride == 1) {
    int64_t lanes = e.isa.lanes;
    done = count / lanes * lanes;
    e.loop(0, done, lanes,
           [&](Expr i) { note(reduceMax(widenSome(i, lanes))); });
  }
  e.loop(done, count, 1, [&](Expr i) { note(widenSome(i, 0)); });
}

Expr scaleInF64(Expr sum, Expr lhs, Expr rhs) {
  Emitter &e = sum.getEmitter();
  Expr exact = lhs.to(e.f64) * rhs.to(e.f64);
  // Rounds it to the 24 bits of an f32, ties to even. NaN survives: it came
  // from an f32, so its low bits are zero.
  Expr bits = exact.as(e.i64);
  Expr scale =
      (((bits + ((1 << 28) - 1) + ((bits >> 29) & 1)) >> 29) << 29).as(e.f64);
  return (sum.to(e.f64) * scale).to(e.f32);
}

} // namespace mlir::fp8::cpu
