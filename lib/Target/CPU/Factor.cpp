#include "Factor.h"
#include "Vectors.h"
#include "fp8/Dialect/FP8/IR/Formulas.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/TypeUtilities.h"

namespace mlir::fp8::cpu {

static bool fitsBf16(DotOp dot) {
  return !dot || !dot.hasWideLhs() ||
         getElementTypeOrSelf(dot.getLhs()).isBF16();
}

Packing::Packing(Emitter &e)
    : e(e), hasPairs(e.isa.hasBf16Dot() && fitsBf16(e.signature.dot)),
      element(hasPairs ? e.i16 : e.f32), perLane(hasPairs ? 2 : 1),
      perRegister(perLane * e.isa.lanes), step(hasPairs ? 64 : 16) {}

Expr Packing::accumulate(Expr sum, Expr lhs, Expr rhs) const {
  if (!hasPairs)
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
               Expr batch, const Tile::Side &side)
    : e(e), element(getElementTypeOrSelf(codes)), format(findFormat(element)),
      block(BlockShape::get(block)),
      hasDepthFirst(DotOp(e.signature.dot).hasDepthFirst(block)),
      codes(e.getInput(codes)), scales(e.getInput(scales)), numRows(side.total),
      firstRow(side.first), codesPerRow(e.getLength(codes, -1)),
      scalesPerRow(e.getLength(scales, -1)) {
  // The buffers of a group start at its own entries.
  if (e.signature.groups)
    return;
  this->codes = this->codes + batch * e.getLength(codes, -2) * codesPerRow;
  if (block)
    this->scales =
        this->scales + batch * e.getLength(scales, -2) * scalesPerRow;
}

Pointer Factor::getCodes(Expr row, Expr k) const {
  return codes + clampRow(row) * codesPerRow + k;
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

/// Which of 64 codes becomes value `i` of the pairs.
static int64_t findSource(int64_t i, Order order) {
  return order == Order::Any ? i % 32 / 8 * 16 + i / 32 * 8 + i % 8 : i;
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
    return findSource(byte / 2, order) + byte % 2 * 64;
  };
  return shuffle(low, high, 128, getSource).as(e.i16);
}

/// E5M2 is the high byte of an f16. E4M3 has the bits of one that is 256 times
/// smaller, but for the top bit of the exponent, which only NaN sets.
static Expr decodeThroughF16(Expr codes, Format format) {
  Emitter &e = codes.getEmitter();
  Expr bits = e.wrap(arith::ExtSIOp::create(
      e, VectorType::get(codes.getLanes(), e.i16), codes));
  bits = bits << (format == Format::E5M2 ? 8 : 7);
  if (format == Format::E4M3) {
    // That bit now repeats the sign, and adding 1 to a NaN's code flips it.
    Value flip = (bits + 0x80) & 0x4000;
    bits = e.wrap(arith::XOrIOp::create(e, bits, flip));
  }
  return bits.as(e.getF16Type()).to(e.f32);
}

Expr decodeValues(Expr stored, Type element) {
  Emitter &e = stored.getEmitter();
  std::optional<Format> format = findFormat(element);
  if (Packing(e).hasPairs)
    return format ? decodeByTable(stored, *format, Order::Natural) : stored;
  if (!format)
    return widen(stored, element);
  if (!e.isa.hasF16() || !getInfo(*format).isNative())
    return e.wrap(buildDecode(e, stored, *format, Casts::Emulated));
  return decodeThroughF16(stored, *format) *
         e.real(format == Format::E4M3 ? 256 : 1, stored.getLanes());
}

bool Factor::goesThroughF16() const {
  return !Packing(e).hasPairs && e.isa.hasF16() && format &&
         getInfo(*format).isNative();
}

float Factor::getFreeGain() const {
  return goesThroughF16() && format == Format::E4M3 ? 1.0f / 256 : 1;
}

void Factor::shareGain(Factor &other) {
  gain = getFreeGain();
  other.gain = 1 / gain;
}

Expr Factor::convertWide(Expr values, Order order) const {
  if (!Packing(e).hasPairs)
    return element.isF32() ? values : widen(values, element);
  return shuffle(values, values, values.getLanes(),
                 [&](int64_t i) { return findSource(i, order); });
}

Expr Factor::decode(Expr codes, Order order) const {
  Expr values = !format               ? convertWide(codes, order)
                : Packing(e).hasPairs ? decodeByTable(codes, *format, order)
                : goesThroughF16()
                    ? decodeThroughF16(codes, *format)
                    : e.wrap(buildDecode(e, codes, *format, Casts::Emulated));
  float factor = gain / getFreeGain();
  return factor == 1 ? values : values * e.real(factor, values.getLanes());
}

bool Factor::canFoldScales() const {
  return format && Packing(e).hasPairs && scales.getElementType() == e.i8 &&
         block.cols >= Packing(e).perRegister;
}

Expr Factor::staysUnfolded(Expr scale) const {
  float least = llvm::bit_cast<float>(tabulate(e, *format)[1]);
  return isExtreme(scale, 63 + std::ilogb(least));
}

/// Scales the bf16 `values` that start at element `k` of their row.
Expr Factor::foldScales(Expr values, Pointer scales, Expr k) const {
  int64_t lanes = Packing(e).perRegister;
  SmallVector<Expr> shifts;
  for (int64_t i = 0; i < values.getLanes(); i += lanes) {
    Expr scale = (scales + (k + i) / block.cols).load();
    Expr shift = (scale.as(e.i32) >> 16) - (127 << 7);
    shifts.push_back(
        select(staysUnfolded(scale), 0, shift).to(e.i16).splat(lanes));
  }
  Expr size = values & 0x7FFF;
  return select((size > 0) & (size < 0x7F80), values + concat(shifts), values);
}

void Factor::decodeRow(Pointer source, Pointer target, Expr count, int64_t step,
                       Order order, Pointer scales) const {
  // A row of a chunk is too short for the hardware to see a stream in it.
  constexpr int64_t kRowsAhead = 8;
  Pointer ahead = source + codesPerRow * kRowsAhead;
  int64_t lanes = Packing(e).step;
  e.loopVectors(count, lanes, [&](Expr k, Span span) {
    (ahead + k).prefetch();
    Expr values = decode((source + k).load(span), order);
    (target + k).store(scales ? foldScales(values, scales, k) : values);
  });
  if (step > lanes)
    e.loop(roundUp(count, lanes), roundUp(count, step), lanes, [&](Expr k) {
      (target + k).store(e.zeros(target.getElementType(), lanes));
    });
}

Pointer Factor::getScales(Expr row) const {
  if (block.rows == BlockShape::kWhole)
    return scales;
  if (hasDepthFirst)
    return scales + clampRow(row);
  return scales + clampRow(row) / block.rows * scalesPerRow;
}

/// Only the check of a GPU's kernel has K first, so that need not be fast.
Expr Factor::loadScales(Expr row, Expr first, Span span) const {
  if (!hasDepthFirst)
    return (getScales(row) + first).load(span);
  Pointer gathered = e.allocate(scales.getElementType(), e.isa.lanes);
  e.loop(span.count ? span.count : e.index(span.lanes), [&](Expr i) {
    (gathered + i).store((getScales(row) + (first + i) * scalesPerRow).load());
  });
  return gathered.load(span);
}

Expr Factor::loadScale(Expr row) const {
  return e.wrap(buildWidenScale(e, getScales(row).load()));
}

/// Whether no scale can change the codes: a NaN of 0x80 counts as a zero here.
Expr Factor::isAllZero(Pointer codes, Expr count) const {
  if (!format)
    return e.constant(e.getI1Type(), 0);
  constexpr int64_t kLanes = 16;
  Pointer bits = e.variable(e.zeros(e.i8, kLanes));
  e.loopCompactly(count, kLanes, [&](Expr i, Span span) {
    bits.store(bits.load() | (codes + i).load(span));
  });
  return any((bits.load() & 0x7F) > 0) == 0;
}

void Factor::widenScales(Expr row, Expr k, Expr depth, Pointer target,
                         Pointer extreme, bool folds) const {
  auto test = [&](Expr scale) {
    return folds ? staysUnfolded(scale) : isExtreme(scale);
  };
  int64_t lanes = e.isa.lanes, size = block.cols;
  Pointer found = e.variable(e.zeros(e.i32, lanes));
  Expr count = ceilDiv(depth, size);
  e.loopVectors(count, lanes, [&](Expr i, Span span) {
    Expr wide = e.wrap(buildWidenScale(e, loadScales(row, k / size + i, span)));
    if (span.count)
      wide = select(span.getMask(), wide, e.real(1, lanes));
    (target + i).store(wide);
    found.store(found.load() | test(wide).to(e.i32));
  });
  // A block of zeros is common, and has the least scale of all, which does not
  // matter.
  e.loop(select(any(found.load() > 0), count, e.index(0)), [&](Expr i) {
    Expr scale = (target + i).load();
    e.when(test(scale), [&] {
      Expr isZero =
          isAllZero(getCodes(row, k + i * size), min(depth - i * size, size));
      e.when(
          isZero & (scale.as(e.i32) < 127 << 23) & (scale.as(e.i32) > -1),
          [&] { (target + i).store(e.real(1, 0)); },
          [&] { extreme.store(e.constant(e.i32, 1)); });
    });
  });
}

Expr isExtreme(Expr scale, int64_t limit) {
  Expr bits = scale.as(scale.getEmitter().i32);
  return (bits < (127 - limit) << 23) | (bits > (127 + limit) << 23);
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
