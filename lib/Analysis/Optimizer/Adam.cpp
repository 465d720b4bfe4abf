// Each result is expanded into a sum of products, and its coefficients are
// dropped. Schedules, bias correction, masks and the order of operations change
// only those, so all spellings of Adam leave the same terms:
//
//   m' = m + g     v' = v + g g     p' = p + (m + g) / (sqrt(v') + 1)

#include "Adam.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include <numeric>
#include <set>

using namespace mlir;
using namespace mlir::fp8;

/// A product, with one sorted letter for each factor: p, m, v and g, then `r`
/// for a root of the second moment and `d` for a division by one. A coefficient
/// alone is the empty term, or `a` if it is another argument, such as a mask.
using Term = std::string;
/// Zero has no terms, and a value that is no such sum has just `?`.
using Terms = std::set<Term>;

constexpr size_t kMaxFactors = 4;

static Terms getUnknown() { return {"?"}; }

static bool isWithin(const Terms &terms, const Terms &allowed) {
  return std::includes(allowed.begin(), allowed.end(), terms.begin(),
                       terms.end());
}

static bool isCoefficient(const Terms &terms) {
  return isWithin(terms, {"", "a"});
}

/// Adam's own weight decay adds p to g.
static bool isSecondMoment(const Terms &terms) {
  return terms.count("v") && isWithin(terms, {"", "v", "gg", "gp", "pp"});
}

static Terms add(Terms a, const Terms &b) {
  a.insert(b.begin(), b.end());
  return a;
}

static Terms multiply(const Terms &a, const Terms &b) {
  // A rate of 0, as GANs give to b1, is a coefficient like any other.
  if (a.empty() || b.empty())
    return isCoefficient(add(a, b)) ? Terms() : add(a, b);
  Terms products;
  for (const Term &x : a) {
    for (const Term &y : b) {
      Term product = x + y;
      llvm::sort(product);
      while (product.size() > 1 && product.front() == 'a')
        product.erase(0, 1);
      if (product.size() > kMaxFactors)
        return getUnknown();
      products.insert(product);
    }
  }
  return products;
}

static Terms invert(const Terms &terms) {
  if (isCoefficient(terms))
    return {""};
  return isWithin(terms, {"", "r"}) ? Terms{"d"} : getUnknown();
}

static Terms raise(const Terms &base, std::optional<double> exponent) {
  if (exponent == 2)
    return multiply(base, base);
  if (exponent == -1)
    return invert(base);
  if (!isSecondMoment(base))
    return getUnknown();
  return exponent == 0.5    ? Terms{"r"}
         : exponent == -0.5 ? Terms{"d"}
                            : getUnknown();
}

/// `exponent` is the last input of the host's op, if that is a constant.
static Terms apply(Operation &op, ArrayRef<Terms> in,
                   std::optional<double> exponent) {
  if (isa<arith::NegFOp, arith::ExtFOp, arith::TruncFOp>(op))
    return in[0];
  if (isa<arith::AddFOp, arith::SubFOp>(op))
    return add(in[0], in[1]);
  if (isa<arith::MulFOp>(op))
    return multiply(in[0], in[1]);
  if (isa<arith::DivFOp>(op))
    return multiply(in[0], invert(in[1]));
  if (isa<arith::SelectOp>(op) && isCoefficient(in[0]))
    return add(in[1], in[2]);
  if (llvm::all_of(in, isCoefficient))
    return std::accumulate(in.begin(), in.end(), Terms{""}, add);
  // A floor under the root, in place of adding epsilon.
  if (isa<arith::MaximumFOp>(op) &&
      (isCoefficient(in[0]) || isCoefficient(in[1])))
    return add(add(in[0], in[1]), {""});
  if (isa<math::SqrtOp, math::RsqrtOp>(op))
    return raise(in[0], isa<math::SqrtOp>(op) ? 0.5 : -0.5);
  return isa<math::PowFOp>(op) ? raise(in[0], exponent) : getUnknown();
}

namespace {
class Expander {
public:
  Expander(const Host &host, const Parameter &parameter);
  const Terms &operator[](const Carried &carried) const {
    return terms.at(getNext(carried));
  }

private:
  Terms expand(Value value, const Lineage &lineage) const;
  Terms expand(Value value, const Pointwise &pointwise) const;

  const Host &host;
  DenseMap<Value, Terms> terms;
};
} // namespace

Terms Expander::expand(Value value, const Pointwise &pointwise) const {
  Block &block = pointwise.formula->getBlock();
  DenseMap<Value, Terms> scalars;
  for (auto [input, scalar] :
       llvm::zip_equal(pointwise.inputs, block.getArguments()))
    scalars[scalar] =
        Lineage::isAligned(input, value) ? terms.at(input.value) : Terms{""};
  for (Operation &op : block) {
    auto in = llvm::map_to_vector<3>(op.getOperands(),
                                     [&](Value x) { return scalars.at(x); });
    scalars[op.getResult(0)] =
        apply(op, in, Lineage::getNumber(host, pointwise.inputs.back().value));
  }
  return scalars.at(pointwise.formula->getResults().front());
}

Terms Expander::expand(Value value, const Lineage &lineage) const {
  if (Lineage::getNumber(host, value) == 0)
    return {};
  if (llvm::is_contained(lineage.sources, value))
    return getUnknown();
  if (llvm::is_contained(lineage.arguments, value))
    return {"a"};
  if (Value copied = Lineage::getCopied(host, value))
    return terms.at(copied);
  if (llvm::all_of(lineage.getInputs(value),
                   [&](Value input) { return terms.at(input) == Terms{""}; }))
    return {""};
  std::optional<Pointwise> pointwise = host.getPointwise(value);
  return pointwise ? expand(value, *pointwise) : getUnknown();
}

Expander::Expander(const Host &host, const Parameter &parameter) : host(host) {
  terms[parameter.weight.argument] = {"p"};
  terms[parameter.first.argument] = {"m"};
  terms[parameter.second.argument] = {"v"};
  Lineage first(host, getNext(parameter.first)),
      second(host, getNext(parameter.second)),
      all(host, {getNext(parameter.first), getNext(parameter.second),
                 getNext(parameter.weight)});

  // The gradient is whatever both moments share, however it was clipped.
  DenseSet<Value> varying(all.sources.begin(), all.sources.end());
  varying.insert_range(all.arguments);
  for (Value value : all.values) {
    if (llvm::any_of(all.getInputs(value),
                     [&](Value input) { return varying.contains(input); }))
      varying.insert(value);
    if (terms.contains(value))
      continue;
    bool isGradient = varying.contains(value) && first.contains(value) &&
                      second.contains(value);
    Terms expanded = isGradient ? Terms{"g"} : expand(value, all);
    terms[value] = std::move(expanded);
  }
}

bool fp8::followsAdam(const Host &host, const Parameter &parameter) {
  Expander terms(host, parameter);
  const Terms &p = terms[parameter.weight], &m = terms[parameter.first],
              &v = terms[parameter.second];
  // The gradient of a parameter that the loss ignores is a constant.
  bool hasGradient = m.count("g");
  return m.count("m") && isWithin(m, {"m", "p", hasGradient ? "g" : ""}) &&
         isSecondMoment(v) && bool(v.count("gg")) == hasGradient &&
         p.count("p") && p.count("dm") &&
         isWithin(p, {"p", "dm", "dp", hasGradient ? "dg" : "d"});
}
