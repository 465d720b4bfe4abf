#include "Vectors.h"

namespace mlir::fp8::cpu {

// LLVM converts 16-bit floats by calling a library, which a kernel does not
// link, or by instructions that flush subnormals. So integer ops do it here.

static constexpr int64_t kInfinity = 0x7F800000;
static constexpr int64_t kQuietNaN = 0x7FC00000;
static constexpr int64_t kMagnitude = 0x7FFFFFFF;
/// The difference of the two exponent biases, in an f32's exponent field.
static constexpr int64_t kF16Rebias = (127 - 15) << 23;
/// 0.5, whose last place as an f32 is the smallest f16.
static constexpr int64_t kHalf = 126 << 23;

/// Drops the low `count` bits, ties to even.
static Expr roundBits(Expr bits, int64_t count) {
  return (bits + ((1 << (count - 1)) - 1) + ((bits >> count) & 1)) >> count;
}

static Expr widenF16(Expr stored) {
  Emitter &e = stored.getEmitter();
  Expr bits = stored.to(e.i32), size = bits & 0x7FFF;
  Expr half = e.constant(bits.getType(), kHalf).as(e.f32);
  Expr subnormal = ((size | kHalf).as(e.f32) - half).as(e.i32);
  Expr finite = select(size < 0x400, subnormal, (size << 13) + kF16Rebias);
  Expr wide = select(size < 0x7C00, finite, (size << 13) | kInfinity);
  return (wide | ((bits & 0x8000) << 16)).as(e.f32);
}

static Expr narrowF16(Expr values) {
  Emitter &e = values.getEmitter();
  Expr bits = values.as(e.i32), size = bits & kMagnitude;
  Expr half = e.constant(bits.getType(), kHalf).as(e.f32);
  Expr subnormal = (size.as(e.f32) + half).as(e.i32) - kHalf;
  Expr normal = min(roundBits(size - kF16Rebias, 13), 0x7C00);
  Expr number = select(size < kF16Rebias + (1 << 23), subnormal, normal);
  Expr code = select(size > kInfinity, 0x7E00, number);
  return (code | ((bits >> 16) & 0x8000)).to(e.i16);
}

Expr widen(Expr stored, Type type) {
  Emitter &e = stored.getEmitter();
  if (type.isBF16() && e.isa.has("avx512vbmi") && stored.getLanes() >= 32) {
    // One shuffle of bytes, whose mask joins that of a later magnitude.
    Expr bytes = stored.as(e.i8);
    Expr placed =
        shuffle(bytes, bytes, 4 * stored.getLanes(),
                [](int64_t lane) { return lane / 4 * 2 + (lane % 4 != 2); });
    return (placed.as(e.i32) & -0x10000).as(e.f32);
  }
  if (type.isBF16())
    return (stored.to(e.i32) << 16).as(e.f32);
  return e.isa.hasF16() ? stored.as(type).to(e.f32) : widenF16(stored);
}

Expr narrow(Expr values, Type type) {
  Emitter &e = values.getEmitter();
  if (type.isF16())
    return e.isa.hasF16() ? values.to(type).as(e.i16) : narrowF16(values);
  if (!e.isa.hasMasks() || !values.getLanes())
    return (values.as(e.i32) >> 16).to(e.i16);
  // AVX-512 picks the high halves of two registers in one instruction.
  Expr halves = values.as(e.i16);
  return shuffle(halves, halves, values.getLanes(),
                 [](int64_t lane) { return 2 * lane + 1; });
}

Expr round(Expr values, Type type, bool shortNaNs) {
  Emitter &e = values.getEmitter();
  if (type.isF32())
    return values;
  if (type.isF16())
    return widen(narrow(values, type), type);
  Expr bits = values.as(e.i32);
  // The carry could turn a longer NaN into an infinity or a zero.
  if (!shortNaNs)
    bits = select(e.wrap(arith::CmpFOp::create(e, arith::CmpFPredicate::UNO,
                                               values, values)),
                  kQuietNaN, bits);
  return (roundBits(bits, 16) << 16).as(e.f32);
}

SmallVector<Expr> loadColumns(Pointer source, int64_t stride, int64_t numRows) {
  // Shuffles are cheap only within 16 bytes. So each 16 bytes of the registers
  // hold a square of their own, and all the squares are transposed at once.
  int64_t side = 128 / source.getElementType().getIntOrFloatBitWidth();
  SmallVector<Expr> vectors;
  for (int64_t i = 0; i < side; ++i) {
    SmallVector<Expr> rows;
    for (int64_t row = i; row < numRows; row += side)
      rows.push_back((source + row * stride).load(side));
    vectors.push_back(concat(rows));
  }
  // Interleaving the two halves of a square log2(side) times transposes it.
  for (int64_t round = 1; round < side; round *= 2) {
    SmallVector<Expr> next;
    for (int64_t i = 0; i < side; ++i)
      next.push_back(shuffle(vectors[i / 2], vectors[i / 2 + side / 2], numRows,
                             [&](int64_t lane) {
                               return lane % 2 * numRows + lane / side * side +
                                      i % 2 * side / 2 + lane % side / 2;
                             }));
    vectors = next;
  }
  return vectors;
}

void copyRow(Pointer source, Pointer target, Expr count, bool pad) {
  Emitter &e = count.getEmitter();
  int64_t lanes =
      e.isa.lanes * 32 / source.getElementType().getIntOrFloatBitWidth();
  e.loopVectors(count, lanes, [&](Expr i, Span span) {
    (target + i).store((source + i).load(span), pad ? Span() : span);
  });
}

} // namespace mlir::fp8::cpu
