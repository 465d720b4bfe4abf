// Between f32 and the bytes of each format.

#include "Lanes.h"
#include "fp8/Dialect/FP8/IR/Formulas.h"

using namespace mlir;
using namespace mlir::fp8;
using namespace mlir::fp8::detail;

namespace {
/// A format with a sign, an exponent and a mantissa of fixed widths.
struct MiniFloat {
  explicit MiniFloat(const FormatInfo &format)
      : mantissaBits(format.mantissaBits),
        leastExponent(kBias + 1 - format.bias),
        shift(kMantissaBits - mantissaBits) {}

  int32_t mantissaBits;
  /// The f32 exponent field of the smallest normal value.
  int32_t leastExponent;
  /// The mantissa bits that an f32 has beyond ours.
  int32_t shift;
};
} // namespace

/// Adds a power of two so large that the sum's last place is the format's. The
/// f32 addition then rounds, ties to even and subnormals included, and leaves
/// the significand in the low bits. Only the low byte of the result is valid.
static Lanes encodeMiniFloat(Lanes magnitude, MiniFloat format) {
  Lanes exponent =
      (magnitude & kInfinity).max(format.leastExponent << kMantissaBits);
  // The change of bias is even, so it can ride along without disturbing a tie.
  int32_t rebias = -(format.leastExponent << format.mantissaBits) & 0xff;
  Lanes addend = exponent + ((format.shift << kMantissaBits) + rebias);
  Lanes sum = magnitude.asReal().apply<arith::AddFOp>(addend.asReal());
  return sum.bits() + (exponent >> format.shift);
}

static Lanes decodeMiniFloat(Lanes magnitude, const FormatInfo &info) {
  MiniFloat format(info);
  Lanes placed = magnitude << format.shift;
  Lanes normal = placed + ((format.leastExponent - 1) << kMantissaBits);
  // A subnormal is the smallest normal with that mantissa, less its leading 1.
  Lanes least = magnitude.integer(format.leastExponent << kMantissaBits);
  Lanes subnormal =
      (placed + least).asReal().apply<arith::SubFOp>(least.asReal()).bits();
  Lanes finite =
      (magnitude < (1 << format.mantissaBits)).select(subnormal, normal);
  if (info.codec == Codec::UnsignedZero)
    return finite;
  if (info.codec == Codec::Finite)
    return (magnitude == 0x7f).select(kQuietNaN, finite);
  int32_t infinity = 0x80 - (1 << format.mantissaBits);
  Lanes special = (magnitude == infinity).select(kInfinity, kQuietNaN);
  return (magnitude < infinity).select(finite, special);
}

// A normal HiF8 code is a base, plus |E| above the mantissa, plus a bit if the
// exponent E is negative:
//
//   |E|     base   mantissa bits   sign bit of E
//   0, 1    0x08   3               0x08
//   2, 3    0x10   3               0x10
//   4-7     0x30   2               0x10
//   8-15    0x50   1               0x10
//
// Codes 1 to 7 are the denormals 2^(code - 23).
constexpr int32_t kDenormalBias = 23;

static Lanes getDistance(Lanes exponent) {
  return exponent.max(exponent.integer(0) - exponent);
}

static Lanes getHiF8MantissaBits(Lanes distance) {
  Lanes few = (distance < 16).select(1, 0);
  return (distance < 4).select(3, (distance < 8).select(2, few));
}

static Lanes encodeHiF8(Lanes magnitude) {
  // Half a last place, then truncation: ties go away from zero.
  Lanes kept =
      getHiF8MantissaBits(getDistance((magnitude >> kMantissaBits) - kBias));
  Lanes rounded = magnitude + (kept.integer(1 << (kMantissaBits - 1)) >> kept);

  Lanes exponent = (rounded >> kMantissaBits) - kBias;
  Lanes distance = getDistance(exponent);
  Lanes bits = getHiF8MantissaBits(distance);
  Lanes mantissa = ((rounded & kMantissaMask) << bits) >> kMantissaBits;
  Lanes isNear = distance < 2;
  Lanes far = (distance < 8).select(0x30, 0x50);
  Lanes base = isNear.select(0x08, (distance < 4).select(0x10, far));
  Lanes exponentSign = isNear.select(0x08, 0x10);
  Lanes normal = base + (distance << bits);
  normal = normal + (exponent < 0).select(exponentSign, 0);
  normal = normal + mantissa;

  Lanes denormal = (exponent + kDenormalBias).max(1);
  Lanes code = (distance < 16).select(normal, denormal);
  return (magnitude < bitsOf(0x1p-23f)).select(0, code);
}

static Lanes decodeHiF8(Lanes code) {
  Lanes isNear = code < 0x20, hasThree = code < 0x40, hasTwo = code < 0x60;
  Lanes bits = hasThree.select(3, hasTwo.select(2, 1));
  Lanes base =
      isNear.select(0x08, hasThree.select(0x10, hasTwo.select(0x30, 0x50)));
  Lanes exponentSign = code & isNear.select((code < 0x10).select(0, 8), 0x10);
  Lanes fields = ((code - exponentSign - base) << kMantissaBits) >> bits;
  Lanes distance = fields & kInfinity;
  Lanes one = code.integer(bitsOf(1));
  Lanes above = one + distance, below = one - distance;
  Lanes normal = (exponentSign == 0).select(above, below);
  normal = normal | (fields & kMantissaMask);

  Lanes denormal = (code + (kBias - kDenormalBias)) << kMantissaBits;
  Lanes small = (code == 0).select(0, denormal);
  Lanes finite = (code < 8).select(small, normal);
  return (code == 0x6f).select(kInfinity, finite);
}

/// Whether 0x80 is -0. Otherwise it is NaN.
static bool hasSignedZero(Codec codec) {
  return codec == Codec::Ieee || codec == Codec::Finite;
}

Value fp8::buildQuantize(ImplicitLocOpBuilder &b, Value x, Value scale,
                         Format format, Casts casts) {
  const FormatInfo &info = getInfo(format);
  Lanes input(b, x);
  if (info.isNative() && casts == Casts::Saturating) {
    return input.apply<arith::MulFOp>({b, scale})
        .to<arith::TruncFOp>(getCodeType(b.getContext(), format))
        .to<arith::BitcastOp>(b.getI8Type());
  }
  // A scale is positive, so the sign can go around it.
  Lanes bits = input.bits(), size = bits & kMagnitudeMask;
  Lanes isFinite = size < kInfinity;
  Lanes scaled = size.asReal().apply<arith::MulFOp>({b, scale}).bits();
  Lanes magnitude = scaled.min(bitsOf(info.largest));

  if (info.isNative() && casts == Casts::Native) {
    // IREE's conversion gives 0 where a subnormal rounds up to a normal value.
    MiniFloat narrow(info);
    int32_t least = narrow.leastExponent << kMantissaBits;
    magnitude = (magnitude < least - (1 << narrow.shift))
                    .select(magnitude, magnitude.max(least));
    Lanes code = (magnitude | (bits & ~kMagnitudeMask))
                     .asReal()
                     .to<arith::TruncFOp>(getCodeType(b.getContext(), format))
                     .to<arith::BitcastOp>(b.getI8Type());
    return isFinite.select(code, code.byte(0x7f));
  }
  Lanes sign = (bits >> 24) & 0x80;
  if (hasSignedZero(info.codec)) {
    Lanes code = encodeMiniFloat(magnitude, MiniFloat(info)) | sign;
    return isFinite.select(code, 0x7f).lowByte();
  }
  Lanes code = info.codec == Codec::HiF8
                   ? encodeHiF8(magnitude)
                   : encodeMiniFloat(magnitude, MiniFloat(info)) & 0x7f;
  Lanes withSign = code | sign;
  return isFinite.select((code == 0).select(0, withSign), 0x80).lowByte();
}

Value fp8::buildRound(ImplicitLocOpBuilder &b, Value x, Type type) {
  Lanes input(b, x), bits = input.bits(), size = bits & kMagnitudeMask;
  std::optional<Format> format = findFormat(type);
  if (!format) {
    Lanes rounded = (bits + 0x7fff + ((bits >> 16) & 1)) & ~0xffff;
    return (size > kInfinity).select(kQuietNaN, rounded).asReal();
  }
  const FormatInfo &info = getInfo(*format);
  if (info.codec == Codec::HiF8)
    return buildDecode(
        b, buildQuantize(b, x, input.real(1), *format, Casts::Emulated),
        *format, Casts::Emulated);
  // The addition rounds, as in encodeMiniFloat.
  MiniFloat narrow(info);
  Lanes magnitude = size.min(bitsOf(info.largest));
  Lanes addend =
      (magnitude & kInfinity).max(narrow.leastExponent << kMantissaBits) +
      (narrow.shift << kMantissaBits);
  Lanes rounded = magnitude.asReal()
                      .apply<arith::AddFOp>(addend.asReal())
                      .apply<arith::SubFOp>(addend.asReal());
  return (size < kInfinity)
      .select(rounded.bits() | (bits & ~kMagnitudeMask), kQuietNaN)
      .asReal();
}

Value fp8::buildDecode(ImplicitLocOpBuilder &b, Value code, Format format,
                       Casts casts) {
  const FormatInfo &info = getInfo(format);
  Lanes byte(b, code);
  if (info.isNative() && casts != Casts::Emulated)
    return byte.to<arith::BitcastOp>(getCodeType(b.getContext(), format))
        .to<arith::ExtFOp>(b.getF32Type());

  Lanes wide = byte.signExtended();
  Lanes sign = wide & ~kMagnitudeMask;
  Lanes size = wide & 0x7f;
  Lanes value = (info.codec == Codec::HiF8 ? decodeHiF8(size)
                                           : decodeMiniFloat(size, info)) |
                sign;
  if (hasSignedZero(info.codec))
    return value.asReal();
  return (wide == -0x80).select(kQuietNaN, value).asReal();
}

Value fp8::buildDequantize(ImplicitLocOpBuilder &b, Value code, Value scaleInv,
                           Format format, Casts casts) {
  Lanes decoded(b, buildDecode(b, code, format, casts)), inverse(b, scaleInv);
  // A host may flush 2^-127, so the code takes a half of it, which is exact.
  if (!getElementTypeOrSelf(scaleInv).isF32()) {
    Lanes isLeast = inverse == inverse.byte(0);
    decoded = isLeast.select(decoded.apply<arith::MulFOp>(decoded.real(0.5)),
                             decoded);
    inverse = isLeast.select(inverse.byte(1), inverse);
  }
  return decoded.apply<arith::MulFOp>({b, buildWidenScale(b, inverse)});
}
