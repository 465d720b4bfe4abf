// From amax to scales, and the update of delayed scales.
//
// Magnitudes are compared as integers, which no target flushes or reorders.

#include "Lanes.h"
#include "fp8/Dialect/FP8/IR/Formulas.h"

using namespace mlir;
using namespace mlir::fp8;
using namespace mlir::fp8::detail;

constexpr int32_t kLargestE8M0 = 254;

Value fp8::buildMagnitude(ImplicitLocOpBuilder &b, Value x) {
  Lanes magnitude = Lanes(b, x).bits() & kMagnitudeMask;
  return (magnitude < kInfinity).select(magnitude, 0);
}

static Lanes isPositiveAndFinite(Lanes bits) {
  Lanes isPositive = bits > 0;
  return isPositive & (bits < kInfinity);
}

/// `target / amax`, for the bits of an amax that is positive and finite.
static Lanes buildRatio(Lanes amax, Lanes target, bool pow2) {
  Lanes ratio = target.apply<arith::DivFOp>(amax.asReal()).bits();
  ratio = ratio.min(bitsOf(std::numeric_limits<float>::max()));
  return (pow2 ? ratio & kInfinity : ratio).asReal();
}

/// The largest amax whose product with 1 / `target` rounds to at most 2^-127.
static float findLastOfLeastExponent(float target) {
  auto fits = [&](int32_t bits) {
    APFloat ratio = APFloat(llvm::bit_cast<float>(bits)) * APFloat(1 / target);
    return ratio.bitcastToAPInt().sle(bitsOf(0x1p-127f));
  };
  auto all = llvm::seq(kInfinity);
  return llvm::bit_cast<float>(*llvm::partition_point(all, fits) - 1);
}

/// The E8M0 byte of the inverse scale, as an i32.
static Lanes buildExponent(Lanes amax, ScaleRule rule, float target) {
  if (rule == ScaleRule::ExponentFloor) {
    Lanes bits = amax.bits();
    Lanes exponent = ((bits >> kMantissaBits) - std::ilogb(target)).max(0);
    return (bits < kInfinity).select(exponent, kLargestE8M0);
  }
  Lanes ratio = amax.apply<arith::MulFOp>(amax.real(1 / target)).bits();
  Lanes exponent = ((ratio + kMantissaMask) >> kMantissaBits).min(kLargestE8M0);
  // A host may flush a subnormal ratio, so amax itself tells 0 from 1.
  return (amax.bits() > bitsOf(findLastOfLeastExponent(target)))
      .select(exponent.max(1), 0);
}

/// 2^(exponent - 127), which is subnormal for an exponent of 0.
static Lanes buildPowerOfTwo(Lanes exponent) {
  return (exponent << kMantissaBits).max(bitsOf(0x1p-127f));
}

Value fp8::buildOverrules(ImplicitLocOpBuilder &b, ScaleOp op, Value stored,
                          Value amax) {
  Lanes scale = Lanes(b, stored).bits(), size = Lanes(b, amax).bits();
  Lanes isUnfit = scale == 0;
  // The division that made the scale, so that the same amax still fits it.
  if (std::optional<APFloat> limit = op.getLimit()) {
    Lanes most = buildRatio(size, size.real(limit->convertToFloat()), false);
    isUnfit = isUnfit | (scale > most.bits());
  }
  return isPositiveAndFinite(size) & isUnfit;
}

Scales fp8::buildScale(ImplicitLocOpBuilder &b, ScaleOp op,
                       ValueRange operands) {
  Lanes in(b, operands[0]);
  ScaleRule rule = op.getRule();
  float target = op.getTarget() ? op.getTarget()->convertToFloat() : 0;
  if (rule == ScaleRule::ExponentCeil || rule == ScaleRule::ExponentFloor) {
    Lanes exponent = buildExponent(in, rule, target);
    Lanes scale = buildPowerOfTwo(in.integer(kLargestE8M0) - exponent).asReal();
    return {scale, exponent.lowByte()};
  }

  Lanes one = in.real(1), bits = in.bits(), scale = in;
  if (rule == ScaleRule::Stored) {
    scale = (bits == 0).select(one, in);
    if (op.getAmax()) {
      Lanes own = buildRatio(Lanes(b, operands[1]).bits(), in.real(target),
                             op.getPow2());
      scale =
          Lanes(b, buildOverrules(b, op, in, operands[1])).select(own, scale);
    }
  } else {
    if (op.getEpsilon())
      bits = bits.max(bitsOf(op.getEpsilon()->convertToFloat()));
    Lanes ratio = buildRatio(bits, in.real(target), op.getPow2());
    scale = isPositiveAndFinite(bits).select(ratio, one);
  }
  return {scale, one.apply<arith::DivFOp>(scale)};
}

Value fp8::buildWidenScale(ImplicitLocOpBuilder &b, Value scaleInv) {
  if (getElementTypeOrSelf(scaleInv).isF32())
    return scaleInv;
  Lanes exponent = Lanes(b, scaleInv).signExtended() & 0xff;
  Lanes power = buildPowerOfTwo(exponent);
  return (exponent > kLargestE8M0).select(kQuietNaN, power).asReal();
}

/// A scale of 0 tells the casts to use their current amax.
static SlotState buildWarmUp(UpdateAttr update, Lanes steps, Lanes latest,
                             Lanes peak, Lanes target) {
  Lanes isFinite = latest < kInfinity;
  latest = isFinite.select(latest, 0);
  steps = isFinite.select(steps + 1, 0);
  Lanes chosen = update.getMostRecent() ? latest : latest.max(peak);
  Lanes scale = isPositiveAndFinite(chosen).select(
      buildRatio(chosen, target, update.getPow2()), target.real(1));
  Lanes isWarming = steps < int32_t(update.getHistoryLen());
  return {isWarming.select(target.real(0), scale), steps, latest.asReal()};
}

SlotState fp8::buildUpdate(ImplicitLocOpBuilder &b, UpdateAttr update,
                           SlotState state, Value peak, Value amax,
                           Value target) {
  Lanes observed = Lanes(b, amax).bits() & kMagnitudeMask;
  Lanes latest = observed.max(Lanes(b, state.latest).bits());
  if (update.getWarmUp())
    return buildWarmUp(update, {b, state.steps}, latest, {b, peak},
                       {b, target});
  Lanes chosen = latest;
  if (!update.getMostRecent())
    chosen = Lanes(b, buildMagnitude(b, latest.asReal())).max(Lanes(b, peak));

  Lanes steps(b, state.steps);
  Lanes changes = isPositiveAndFinite(chosen);
  changes = changes & (latest > 0);
  if (update.getInterval() > 1)
    changes = changes & (steps % int32_t(update.getInterval()) == 0);
  Lanes ratio = buildRatio(chosen, {b, target}, update.getPow2());
  return {changes.select(ratio, Lanes(b, state.scale)), steps + 1,
          latest.asReal()};
}

Value fp8::buildHistoryEntry(ImplicitLocOpBuilder &b, UpdateAttr update,
                             Value index, Value same, Value next,
                             Value latest) {
  Lanes position(b, index), newest(b, latest);
  Lanes isLast = position == int32_t(update.getHistoryLen() - 1);
  Lanes rotated = isLast.select(newest, Lanes(b, next));
  Lanes entry = update.getWarmUp()
                    ? rotated
                    : (newest.bits() == 0).select(Lanes(b, same), rotated);
  Lanes zero = position.real(0);
  return (position == 0).select(zero, entry);
}
