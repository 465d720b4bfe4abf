// An element's random bits come from the sum of a key for its row and a key for
// its column. Any two elements are then independent, a kernel needs no index,
// and the bits do not depend on how the tensor is sharded.

#include "Rounding.h"
#include "fp8/Analysis/Flow.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::fp8;
using Values = SmallVector<Value>;

constexpr unsigned kMantissaBits = 23;
/// Odd numbers with no pattern in their bits. Each result has its own.
constexpr uint32_t kFactors[] = {0x9E3779B1, 0x85EBCA6B, 0xC2B2AE35};

namespace {
/// Writes a formula on the bits of f32s.
struct Bits {
  Value number(uint32_t value) const {
    return arith::ConstantIntOp::create(b, int32_t(value), 32);
  }
  template <typename Op>
  Value apply(Value x, uint32_t y) const {
    return Op::create(b, x, number(y));
  }
  Value of(Value x) const {
    return arith::BitcastOp::create(b, b.getI32Type(), x);
  }
  Value toFloat(Value x) const {
    return arith::BitcastOp::create(b, b.getF32Type(), x);
  }
  Value real(float value) const {
    return arith::ConstantOp::create(b, b.getF32FloatAttr(value));
  }
  Value isBelow(Value bits, float limit) const {
    return arith::CmpFOp::create(b, arith::CmpFPredicate::OLT, toFloat(bits),
                                 real(limit));
  }
  /// Changes about half of the result's bits for any change of `x` or `seed`.
  Value hash(Value x, Value seed) const {
    x = arith::AddIOp::create(b, apply<arith::MulIOp>(x, kFactors[0]), seed);
    for (uint32_t factor : ArrayRef(kFactors).drop_front())
      x = apply<arith::MulIOp>(fold(x), factor);
    return fold(x);
  }
  Value fold(Value x) const {
    return arith::XOrIOp::create(b, x, apply<arith::ShRUIOp>(x, 16));
  }

  ImplicitLocOpBuilder &b;
};
} // namespace

/// Of scalars. `seed` may be null.
static Value absorb(HostBuilder &host, Value seed, Value x) {
  return host.map({x, seed ? seed : host.zeros({}, host.getI32Type())},
                  [](ImplicitLocOpBuilder &b, ValueRange in) -> Values {
                    return {Bits{b}.hash(in[0], in[1])};
                  })[0];
}

static bool isCount(Value value) {
  auto type = dyn_cast<RankedTensorType>(value.getType());
  return type && type.getRank() == 0 && type.getElementType().isInteger() &&
         !type.getElementType().isInteger(1);
}

Value fp8::buildStepSeed(HostBuilder &b, const Host &host, func::FuncOp entry) {
  Value seed;
  for (Value argument : entry.getArguments()) {
    bool isAdvanced = false;
    walkForward(host, argument, [&](OpOperand &use) {
      isAdvanced |= use.getOwner() == &entry.front().back() &&
                    isCount(use.get()) && use.get() != argument;
      return isCount(use.get()) ? WalkResult::advance() : WalkResult::skip();
    });
    if (isAdvanced)
      seed = absorb(b, seed, b.convert(argument, b.getI32Type()));
  }
  return seed;
}

/// In a step that counts nothing, the results' own amax tells steps apart.
static Value buildTensorSeed(HostBuilder &b, ArrayRef<ScaleOp> scales,
                             Seed seed) {
  Value mixed = seed.step;
  for (ScaleOp scale : seed.step ? ArrayRef<ScaleOp>() : scales) {
    Value bits = b.bitcast(scale.getInput(), b.getI32Type());
    if (int64_t rank = typeOf(bits).getRank())
      bits = b.reduceMax(bits, llvm::to_vector(llvm::seq(rank)));
    mixed = absorb(b, mixed, bits);
  }
  return absorb(b, mixed,
                b.constant(DenseElementsAttr::get(
                    RankedTensorType::get({}, b.getI32Type()), seed.tensor)));
}

/// Random floats from 1 to 2, for the indices from `first` on.
static Value buildKeys(HostBuilder &host, Value seed, int64_t first,
                       ArrayRef<int64_t> shape) {
  int64_t count = llvm::product_of(shape);
  Value keys = host.map(
      {host.iota(count, 0),
       host.broadcast(seed, host.getSizes(ArrayRef(count)))},
      [&](ImplicitLocOpBuilder &b, ValueRange in) -> Values {
        Bits bits{b};
        Value key = bits.hash(bits.apply<arith::AddIOp>(in[0], first), in[1]);
        key = bits.apply<arith::ShRUIOp>(key, 32 - kMantissaBits);
        return {bits.toFloat(
            bits.apply<arith::OrIOp>(key, llvm::bit_cast<uint32_t>(1.0f)))};
      })[0];
  // Or the host would hash again for each element.
  return host.barrier(host.reshape(keys, shape)).front();
}

/// Adds the top of `random` to the bits that the form drops, and drops them.
static Value round(ImplicitLocOpBuilder &b, Value x, Value random, Form form) {
  const llvm::fltSemantics &semantics =
      cast<FloatType>(form.element).getFloatSemantics();
  unsigned dropped = kMantissaBits + 1 - APFloat::semanticsPrecision(semantics);
  Bits bits{b};
  Value magnitude = bits.apply<arith::AndIOp>(bits.of(x), 0x7FFFFFFF),
        sign = bits.apply<arith::AndIOp>(bits.of(x), 0x80000000),
        isFinite = bits.isBelow(magnitude, INFINITY);
  auto roundBits = [&](Value wide) {
    wide = arith::AddIOp::create(
        b, wide, bits.apply<arith::ShRUIOp>(random, 32 - dropped));
    return bits.apply<arith::AndIOp>(wide, ~0u << dropped);
  };
  Value rounded;
  if (form.element.isBF16()) {
    rounded = roundBits(magnitude);
  } else {
    // Subnormals have the spacing of the first binade, so they round there.
    float least = std::ldexp(1.0f, APFloat::semanticsMinExponent(semantics));
    Value shift = arith::SelectOp::create(b, bits.isBelow(magnitude, least),
                                          bits.real(least), bits.real(0));
    magnitude = bits.apply<arith::MinSIOp>(
        magnitude, llvm::bit_cast<uint32_t>(form.getTarget()));
    Value shifted = arith::AddFOp::create(b, bits.toFloat(magnitude), shift);
    rounded = bits.of(arith::SubFOp::create(
        b, bits.toFloat(roundBits(bits.of(shifted))), shift));
  }
  return arith::SelectOp::create(
      b, isFinite, bits.toFloat(arith::OrIOp::create(b, rounded, sign)), x);
}

/// Adam divides by the root of its second moment. Adamax, for one, does not.
static bool takesRoot(Formula &update) {
  return llvm::any_of(update.getBlock(),
                      llvm::IsaPred<math::SqrtOp, math::RsqrtOp>);
}

/// Below the form's least step, rounding up can multiply a first moment by any
/// factor, and with it the next updates. So it becomes zero, unless that step
/// is less than what an update divides it by.
static Value dropTiny(ImplicitLocOpBuilder &b, Value first, Value second,
                      bool isSquare, Value scaleInv, Form form) {
  Bits bits{b};
  APFloat least =
      APFloat::getSmallest(cast<FloatType>(form.element).getFloatSemantics());
  Value step =
      arith::MulFOp::create(b, bits.real(least.convertToFloat()), scaleInv);
  Value isTiny = arith::CmpFOp::create(b, arith::CmpFPredicate::OLT,
                                       math::AbsFOp::create(b, first), step);
  Value isUnsafe = arith::CmpFOp::create(
      b, arith::CmpFPredicate::OLE, second,
      isSquare ? arith::MulFOp::create(b, step, step) : step);
  return arith::SelectOp::create(b, arith::AndIOp::create(b, isTiny, isUnsafe),
                                 bits.real(0), first);
}

Computation fp8::roundStochastically(HostBuilder &host,
                                     const Computation &computation,
                                     ArrayRef<Form> forms,
                                     ArrayRef<ScaleOp> scales, Layers layers,
                                     Seed seed) {
  Value tensorSeed = buildTensorSeed(host, scales, seed);
  Axes rows(layers.shape), columns(rows.size(), 1), padded(layers.getLeading());
  columns.back() = std::exchange(rows.back(), 1);
  if (!padded.empty())
    padded.resize(rows.size(), 1);

  SmallVector<Stored> inputs = computation.inputs;
  inputs.push_back({buildKeys(host, tensorSeed, 0, columns)});
  inputs.push_back({buildKeys(host, tensorSeed, columns.back(), rows)});
  for (ScaleOp scale : scales)
    for (Value factor : scale.getResults())
      inputs.push_back({host.reshape(factor, padded)});

  auto body = [&](ImplicitLocOpBuilder &b, ValueRange in) {
    Bits bits{b};
    size_t next = computation.inputs.size();
    Values results = applyFormula(b, *computation.formula, in.take_front(next));
    Value key =
        arith::AddIOp::create(b, bits.of(in[next]), bits.of(in[next + 1]));
    for (auto [result, form, factor] : llvm::zip(results, forms, kFactors)) {
      next += 2 * form.isScaled;
      if (!form.isStochastic)
        continue;
      if (form.divisor)
        result = dropTiny(b, result, results[*form.divisor],
                          takesRoot(*computation.formula), in[next + 1], form);
      Value rounded = round(b, arith::MulFOp::create(b, result, in[next]),
                            bits.apply<arith::MulIOp>(key, factor), form);
      result = arith::MulFOp::create(b, rounded, in[next + 1]);
    }
    return results;
  };
  SmallVector<Type> types(inputs.size(), host.getF32Type());
  return {std::move(inputs),
          std::make_unique<Formula>(host.getLoc(), types, body),
          computation.replaced};
}
