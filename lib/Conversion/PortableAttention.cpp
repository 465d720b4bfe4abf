// Attention as ops of the host. It rounds as the kernels do, but writes out the
// scores, as matrices of [N, H / N * T, S].

#include "Portable.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::fp8;
using namespace mlir::arith;
using Values = SmallVector<Value>;

constexpr float kLeast = std::numeric_limits<float>::lowest(),
                kHidden = -std::numeric_limits<float>::infinity();

static Value real(ImplicitLocOpBuilder &b, float value) {
  return ConstantOp::create(b, b.getF32FloatAttr(value));
}

/// `exp(x - max)`, which is never above 1.
static Value exponentiate(ImplicitLocOpBuilder &b, Value x, Value max) {
  return math::ExpOp::create(
      b, MinimumFOp::create(b, SubFOp::create(b, x, max), real(b, 0)));
}

/// `x / sum`, or 0 for a query that sees no key.
static Value normalize(ImplicitLocOpBuilder &b, Value x, Value sum) {
  return SelectOp::create(
      b, CmpFOp::create(b, CmpFPredicate::OEQ, sum, real(b, 0)), real(b, 0),
      DivFOp::create(b, x, sum));
}

namespace {
class WrittenOut {
public:
  WrittenOut(HostBuilder &b, const Scores &op);

  Values lower(AttentionOp forward);
  Values lower(AttentionGradOp backward);
  Values findAmax();

private:
  Value map(ValueRange inputs, ElementFormula body) {
    return mapRepeated(b, inputs, body);
  }
  Value multiply(ValueRange factors) {
    return map(factors, [](ImplicitLocOpBuilder &b, ValueRange in) {
      Value product = in[0];
      for (Value factor : in.drop_front())
        product = MulFOp::create(b, product, factor);
      return product;
    });
  }
  /// Puts the rows of the heads that share their keys in one matrix.
  Value joinHeads(Value x) {
    return b.reshape(x, Sizes{entries, rows, b.getSizes(x).back()});
  }
  Value splitHeads(Value x) {
    return b.reshape(x, Sizes{heads, queries, b.getSizes(x).back()});
  }
  Value decode(Value x) {
    if (getElementTypeOrSelf(x).isBF16())
      return b.convert(x, b.getF32Type());
    return b.map(b.bitcast(x, b.getI8Type()),
                 [&](ImplicitLocOpBuilder &inner, ValueRange in) {
                   return Values{buildDecode(
                       inner, in[0], getFormat(x.getType()), b.getCasts())};
                 })[0];
  }
  Value swap(Value x) { return b.transpose(x, {0, 2, 1}); }
  Value contract(Value lhs, Value rhs) {
    return b.matmul(lhs, rhs, /*isPrecise=*/true, b.getF32Type());
  }
  /// The value of the code of `x * scale`.
  Value round(Value x, Value scale, Type type);
  Value findScores();
  Value findRunningMaxima(Value tiles);
  std::pair<Value, Value> findSlopes();

  HostBuilder &b;
  const Scores &op;
  Size heads, queries, entries, keys, rows;
};
} // namespace

WrittenOut::WrittenOut(HostBuilder &b, const Scores &op) : b(b), op(op) {
  Sizes q = b.getSizes(op.q), k = b.getSizes(op.k);
  heads = q[0], queries = q[1], entries = k[0], keys = k[1];
  int64_t all = typeOf(op.q).getDimSize(0), own = typeOf(op.k).getDimSize(0);
  Size group = b.getIndexAttr(all / own);
  if (ShapedType::isDynamic(all) || ShapedType::isDynamic(own))
    group = map({b.materialize(heads), b.materialize(entries)},
                [](ImplicitLocOpBuilder &b, ValueRange in) {
                  return DivSIOp::create(b, in[0], in[1]);
                });
  rows = b.multiply({group, queries});
}

Value WrittenOut::round(Value x, Value scale, Type type) {
  std::optional<Format> format = findFormat(type);
  return map({x, scale}, [&](ImplicitLocOpBuilder &inner, ValueRange in) {
    // A host may cancel the sum that buildRound rounds with.
    if (!format)
      return buildRound(inner, MulFOp::create(inner, in[0], in[1]), type);
    return buildDecode(
        inner, buildQuantize(inner, in[0], in[1], *format, b.getCasts()),
        *format, b.getCasts());
  });
}

Value WrittenOut::findScores() {
  Value factor =
      map({op.qInv, op.kInv}, [&](ImplicitLocOpBuilder &b, ValueRange in) {
        return MulFOp::create(b, MulFOp::create(b, real(b, op.factor), in[0]),
                              in[1]);
      });
  Value scores = splitHeads(
      multiply({contract(joinHeads(decode(op.q)), decode(op.k)), factor}));
  auto integer = [](ImplicitLocOpBuilder &b, int64_t value) {
    return ConstantIntOp::create(b, value, 32);
  };
  if (op.bias) {
    Value places = map(
        {b.iota(ArrayRef(heads), 0), b.materialize(b.getSizes(op.bias)[0])},
        [&](ImplicitLocOpBuilder &b, ValueRange in) {
          return RemSIOp::create(
              b, DivSIOp::create(b, in[0], integer(b, op.biasRepeat)), in[1]);
        });
    scores =
        map({scores, swap(b.take(b.convert(op.bias, b.getF32Type()), places))},
            [](ImplicitLocOpBuilder &b, ValueRange in) {
              return AddFOp::create(b, in[0], in[1]);
            });
  }
  Sizes sizes{heads, queries, keys};
  for (auto [limit, isSeen] : {std::pair(op.firstKey, CmpIPredicate::sge),
                               std::pair(op.lastKey, CmpIPredicate::sle)})
    if (limit)
      scores = map({scores, b.iota(sizes, 2), b.iota(sizes, 1)},
                   [&, limit = *limit, isSeen = isSeen](ImplicitLocOpBuilder &b,
                                                        ValueRange in) {
                     Value ahead = SubIOp::create(b, in[1], in[2]);
                     return SelectOp::create(
                         b, CmpIOp::create(b, isSeen, ahead, integer(b, limit)),
                         in[0], real(b, kHidden));
                   });
  return joinHeads(scores);
}

/// `x`, or else `otherwise` where `index` is not below `end`.
static Value keepBelow(ImplicitLocOpBuilder &b, Value x, Value index, Value end,
                       float otherwise) {
  return SelectOp::create(b, CmpIOp::create(b, CmpIPredicate::slt, index, end),
                          x, real(b, otherwise));
}

/// For each tile of scores, the largest up to its end, with an axis of size 1.
Value WrittenOut::findRunningMaxima(Value tiles) {
  Sizes sizes = b.getSizes(tiles);
  sizes.back() = sizes[2];
  Sizes row = sizes;
  row[2] = b.getIndexAttr(1);
  Value earlier =
      map({b.iota(sizes, 2), b.iota(sizes, 3),
           b.reshape(b.findRowMaxima(tiles), row)},
          [](ImplicitLocOpBuilder &b, ValueRange in) {
            Value next =
                AddIOp::create(b, in[0], ConstantIntOp::create(b, 1, 32));
            return keepBelow(b, MaximumFOp::create(b, in[2], real(b, kLeast)),
                             in[1], next, kLeast);
          });
  sizes.back() = b.getIndexAttr(1);
  return b.reshape(b.findRowMaxima(earlier), sizes);
}

Values WrittenOut::lower(AttentionOp forward) {
  Size tile = b.getIndexAttr(forward.getTile()), one = b.getIndexAttr(1),
       count = b.divideCeil(keys, forward.getTile());
  Sizes padded{entries, rows, b.multiply({count, tile})},
      column{entries, rows, one};
  Value scores =
      map({b.pad(findScores(), padded), b.iota(padded, 2), b.materialize(keys)},
          [](ImplicitLocOpBuilder &b, ValueRange in) {
            return keepBelow(b, in[0], in[1], in[2], kHidden);
          });
  Value tiles = b.reshape(scores, Sizes{entries, rows, count, tile}),
        running = findRunningMaxima(tiles);
  Value max = b.reshape(
      b.findRowMaxima(b.reshape(running, Sizes{entries, rows, count})), column);
  auto below = [](ImplicitLocOpBuilder &b, ValueRange in) {
    return exponentiate(b, in[0], in[1]);
  };
  Value powers = map({tiles, running}, below),
        decays = map({running, b.reshape(max, Sizes{entries, rows, one, one})},
                     below);
  Value sum =
      b.reshape(b.reduceSum(multiply({powers, decays}), {2, 3}), column);
  Value scale = b.constant(DenseElementsAttr::get(
      RankedTensorType::get({}, b.getF32Type()), forward.getPScale()));
  Value weights = b.reshape(
      multiply({round(powers, scale, forward.getPType()), decays}), padded);

  Sizes sizes = b.getSizes(op.v);
  sizes.back() = keys;
  Value mixed =
      contract(b.slice(weights, {0, 0, 0}, Sizes{entries, rows, keys}),
               b.slice(decode(op.v), {0, 0, 0}, sizes));
  Value output = map(
      {mixed, sum, scale, op.vInv}, [](ImplicitLocOpBuilder &b, ValueRange in) {
        Value mean = normalize(b, DivFOp::create(b, in[0], in[2]), in[1]);
        return MulFOp::create(b, mean, in[3]);
      });
  return {
      b.convert(splitHeads(output), getElementTypeOrSelf(forward.getOutput())),
      splitHeads(max), splitHeads(sum)};
}

/// The probabilities, and the gradient of the products.
std::pair<Value, Value> WrittenOut::findSlopes() {
  Value p = map({findScores(), joinHeads(op.max), joinHeads(op.sum)},
                [](ImplicitLocOpBuilder &b, ValueRange in) {
                  return normalize(b, exponentiate(b, in[0], in[1]), in[2]);
                });
  Value spreads = multiply({contract(joinHeads(decode(op.grad)), decode(op.v)),
                            op.gradInv, op.vInv});
  return {p, map({p, spreads, joinHeads(op.delta)}, [&](ImplicitLocOpBuilder &b,
                                                        ValueRange in) {
            return MulFOp::create(b,
                                  MulFOp::create(b, in[0], real(b, op.factor)),
                                  SubFOp::create(b, in[1], in[2]));
          })};
}

Values WrittenOut::lower(AttentionGradOp backward) {
  auto [p, slopes] = findSlopes();
  p = round(p, backward.getPScale(), backward.getPType());
  slopes = round(slopes, backward.getDpScale(), backward.getDpType());
  auto finish = [&](Value weights, Value others, Value scale, Value inverse) {
    return map({contract(weights, swap(others)), scale, inverse},
               [](ImplicitLocOpBuilder &b, ValueRange in) {
                 return MulFOp::create(b, DivFOp::create(b, in[0], in[1]),
                                       in[2]);
               });
  };
  return {
      splitHeads(finish(slopes, decode(op.k), backward.getDpScale(), op.kInv)),
      finish(swap(slopes), joinHeads(decode(op.q)), backward.getDpScale(),
             op.qInv),
      finish(swap(p), joinHeads(decode(op.grad)), backward.getPScale(),
             op.gradInv)};
}

Values WrittenOut::findAmax() {
  Value sizes =
      map(findSlopes().second, [](ImplicitLocOpBuilder &b, ValueRange in) {
        return buildMagnitude(b, in[0]);
      });
  return {b.bitcast(b.reduceMax(sizes, {0, 1, 2}), b.getF32Type())};
}

Values fp8::buildPortableAttention(HostBuilder &b, Operation *op) {
  Scores scores = *Scores::get(op);
  WrittenOut lowering(b, scores);
  if (auto forward = dyn_cast<AttentionOp>(op))
    return lowering.lower(forward);
  auto backward = dyn_cast<AttentionGradOp>(op);
  return backward ? lowering.lower(backward) : lowering.findAmax();
}
