#include "Arranger.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/TypeUtilities.h"
#include <set>

using namespace mlir;
using namespace mlir::fp8;

static Pieces flatten(const ScoreLayout &layout) {
  Pieces all;
  for (const Pieces &pieces : layout)
    all.append(pieces);
  return all;
}

/// Cuts `pieces` wherever one of `others` starts or ends.
static Pieces split(ArrayRef<Piece> pieces, ArrayRef<Piece> others) {
  Pieces parts;
  for (Piece piece : pieces) {
    std::set<int64_t, std::greater<>> cuts;
    for (Piece other : others)
      if (other.axis == piece.axis && other.size > 0)
        cuts.insert({other.stride, other.stride * other.size});
    for (int64_t cut : cuts) {
      if (cut <= piece.stride || cut >= piece.stride * piece.size)
        continue;
      parts.push_back({piece.axis, cut, piece.stride * piece.size / cut});
      piece.size = cut / piece.stride;
    }
    parts.push_back(piece);
  }
  return parts;
}

Arranger::Arranger(HostBuilder &b, const Softmax &softmax, const Placed &q,
                   const Placed &k)
    : b(b), softmax(softmax), heads(softmax.shared) {
  heads.append(softmax.grouped);
  for (const Placed *place : {&q, &k})
    for (auto [axis, pieces] : llvm::enumerate(place->layout))
      if (!pieces.empty() && ShapedType::isDynamic(pieces[0].size))
        dynamicSizes.try_emplace(pieces[0].axis, b.getSize(place->value, axis));
}

Size Arranger::getSize(ArrayRef<Piece> pieces) {
  return b.multiply(llvm::map_to_vector(pieces, [&](Piece piece) {
    return ShapedType::isDynamic(piece.size) ? dynamicSizes.at(piece.axis)
                                             : Size(b.getIndexAttr(piece.size));
  }));
}

ScoreLayout Arranger::getLayout(const Placed &place, bool isOfKeys) const {
  Pieces features = flatten(place.layout);
  llvm::erase_if(features, [](Piece piece) { return piece.axis != kFeatures; });
  if (isOfKeys)
    return {softmax.shared, softmax.keys, features};
  return {heads, softmax.queries, features};
}

Value Arranger::arrange(const Placed &place, const ScoreLayout &wanted) {
  Pieces own = split(flatten(place.layout), flatten(wanted)),
         all = split(flatten(wanted), own);
  auto getSizes = [&](const auto &list) {
    return llvm::map_to_vector<4>(
        list, [&](const auto &each) { return getSize(each); });
  };
  Axes order;
  Sizes present;
  for (Piece piece : all) {
    const Piece *found = llvm::find(own, piece);
    if (found != own.end())
      order.push_back(found - own.begin());
    present.push_back(found != own.end() ? getSize(piece) : b.getIndexAttr(1));
  }
  Value x = place.value;
  if (!llvm::is_sorted(order))
    x = b.transpose(b.reshape(x, getSizes(own)), order);
  if (own.size() < all.size())
    x = b.broadcast(b.reshape(x, present), getSizes(all));
  return b.reshape(x, getSizes(wanted));
}

Value Arranger::restore(Value x, const Placed &result, bool isOfKeys) {
  return arrange({b.convert(x, getElementTypeOrSelf(result.value)),
                  getLayout(result, isOfKeys)},
                 result.layout);
}

Value Arranger::repeatForGroup(Value x) {
  Pieces features{{kFeatures, 1, typeOf(x).getDimSize(2)}};
  return arrange({x, {softmax.shared, {}, features}}, {heads, {}, features});
}

Value Arranger::sumOverGroup(Value x) {
  Size entries = getSize(softmax.shared), features = b.getSizes(x).back();
  return b.reshape(
      b.reduceSum(
          b.reshape(x, Sizes{entries, getSize(softmax.grouped), features}), 1),
      Sizes{entries, b.getIndexAttr(1), features});
}

static bool hasKeys(const Softmax &softmax, const Softmax::Mask &mask) {
  return llvm::any_of(flatten(mask.place.layout), [&](Piece piece) {
    return piece.axis == softmax.keys[0].axis;
  });
}

Value Arranger::hideQueries(Value x, const Host &host) {
  for (Softmax::Mask mask : softmax.masks) {
    if (hasKeys(softmax, mask))
      continue;
    mask.place.value = host.bringInScope(b, mask.place.value);
    x = b.map(
        {b.broadcast(toQueries(mask.place), b.getSizes(x)), x},
        [&](ImplicitLocOpBuilder &b, ValueRange in) {
          Value zero =
              arith::ConstantOp::create(b, b.getZeroAttr(in[1].getType()));
          return SmallVector<Value>{arith::SelectOp::create(
              b, in[0], mask.shows ? in[1] : zero, mask.shows ? zero : in[1])};
        })[0];
  }
  return x;
}

static Value makeReal(ImplicitLocOpBuilder &b, float value) {
  return arith::ConstantOp::create(b, b.getF32FloatAttr(value));
}

static Value addBiases(ImplicitLocOpBuilder &b, const Softmax &softmax,
                       ValueRange values) {
  Value sum = makeReal(b, 0);
  for (auto [each, x] : llvm::zip_equal(softmax.biases, values))
    sum = arith::AddFOp::create(
        b, sum, arith::MulFOp::create(b, x, makeReal(b, each.factor)));
  return sum;
}

/// Makes a very low sum of biases so much lower that adding it in f32 loses as
/// much of a score as the model's narrow type does. That shows where all of a
/// query's keys have one.
static Value deepen(ImplicitLocOpBuilder &b, const Softmax &softmax,
                    ValueRange biases, Value sum) {
  using namespace arith;
  FloatType narrow = softmax.swallowsIn;
  int32_t gain = 1 << (24 - narrow.getFPMantissaWidth());
  // In bits, since XLA may drop a pair of conversions.
  auto round = [&](Value x) -> Value {
    Value bits = AddIOp::create(b, BitcastOp::create(b, b.getI32Type(), x),
                                ConstantIntOp::create(b, gain / 2, 32));
    return BitcastOp::create(
        b, b.getF32Type(),
        AndIOp::create(b, bits, ConstantIntOp::create(b, -gain, 32)));
  };
  Value coarse =
      round(addBiases(b, softmax, llvm::map_to_vector(biases, round)));
  // The lowest values stay finite, and in their order.
  Value deep =
      MaximumFOp::create(b, MulFOp::create(b, coarse, makeReal(b, gain)),
                         MinimumFOp::create(b, sum, makeReal(b, -0x1p120f)));
  Value isDeep = CmpFOp::create(b, CmpFPredicate::OLE, sum,
                                makeReal(b, getSwallowingLevel(narrow)));
  return SelectOp::create(b, isDeep, deep, sum);
}

Arranger::Bias Arranger::buildBias(const Host &host) {
  auto masks =
      llvm::filter_to_vector<1>(softmax.masks, [&](const Softmax::Mask &mask) {
        return hasKeys(softmax, mask);
      });
  SmallVector<Placed> terms;
  for (const Softmax::Bias &bias : softmax.biases)
    terms.push_back(bias.place);
  for (const Softmax::Mask &mask : masks)
    terms.push_back(mask.place);
  if (terms.empty())
    return {};
  Pieces used;
  for (const Placed &term : terms)
    used.append(flatten(term.layout));
  auto isUsed = [&](Piece piece) {
    return llvm::any_of(used, [&](Piece other) {
      return other.axis == piece.axis &&
             (piece.size < 0 || (piece.stride < other.stride * other.size &&
                                 other.stride < piece.stride * piece.size));
    });
  };
  // It is held once for the heads that it does not tell apart.
  Bias bias;
  Pieces parts = split(heads, used);
  ArrayRef<Piece> entries = ArrayRef(parts).drop_until(isUsed);
  for (; !entries.empty() && entries.back().size > 0 && !isUsed(entries.back());
       entries = entries.drop_back())
    bias.repeat *= entries.back().size;
  ScoreLayout layout{Pieces(entries), softmax.keys,
                     isUsed(softmax.queries[0]) ? softmax.queries : Pieces()};

  SmallVector<Value> inputs;
  for (Placed term : terms) {
    term.value = host.bringInScope(b, term.value);
    bool isBias = inputs.size() < softmax.biases.size();
    inputs.push_back(arrange(term, layout));
    if (isBias)
      inputs.back() = b.convert(inputs.back(), b.getF32Type());
  }
  bias.value = b.map(inputs, [&](ImplicitLocOpBuilder &b, ValueRange in) {
    ValueRange biases = in.take_front(softmax.biases.size());
    Value sum = addBiases(b, softmax, biases),
          hidden = makeReal(b, -std::numeric_limits<float>::infinity());
    if (softmax.swallowsIn)
      sum = deepen(b, softmax, biases, sum);
    for (auto [mask, x] :
         llvm::zip(masks, in.drop_front(softmax.biases.size())))
      sum = arith::SelectOp::create(b, x, mask.shows ? sum : hidden,
                                    mask.shows ? hidden : sum);
    return SmallVector<Value>{sum};
  })[0];
  bool isExact = softmax.biases.empty() ||
                 (softmax.biases.size() == 1 && softmax.biases[0].factor == 1 &&
                  getElementTypeOrSelf(terms[0].value).isBF16());
  if (isExact)
    bias.value = b.convert(bias.value, b.getBF16Type());
  return bias;
}
