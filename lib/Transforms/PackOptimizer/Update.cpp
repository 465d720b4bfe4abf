#include "Update.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::fp8;
using Values = SmallVector<Value>;

/// The type in which a computation holds `type`; null if it cannot.
static Type getWide(Type type) {
  if (isa<Float32Type, BFloat16Type, Float16Type>(type))
    return Float32Type::get(type.getContext());
  return type.isSignlessInteger(1) ? type : nullptr;
}

static Value buildPower(ImplicitLocOpBuilder &b, Value base,
                        std::optional<double> exponent) {
  if (exponent == 2)
    return arith::MulFOp::create(b, base, base);
  if (exponent == 0.5)
    return math::SqrtOp::create(b, base);
  return exponent == -0.5 ? math::RsqrtOp::create(b, base) : Value();
}

/// `op` on wide operands, with no rounding; null if no kernel could hold it.
static Value buildWide(ImplicitLocOpBuilder &b, Operation &op, ValueRange in,
                       std::optional<double> exponent) {
  Type type = getWide(op.getResultTypes().front());
  if (!type)
    return nullptr;
  if (isa<arith::ExtFOp, arith::TruncFOp>(op))
    return in.front();
  if (isa<math::PowFOp>(op))
    return buildPower(b, in.front(), exponent);
  auto constant = dyn_cast<arith::ConstantOp>(op);
  if (constant && type.isF32())
    return arith::ConstantOp::create(
        b, b.getF32FloatAttr(
               cast<FloatAttr>(constant.getValue()).getValueAsDouble()));
  Operation *copy = b.clone(op);
  copy->setOperands(in);
  copy->getResult(0).setType(type);
  return isKernelArithmetic(copy) ? copy->getResult(0) : Value();
}

/// The formula of `value` in wide types; null if the host must compute it.
static std::unique_ptr<Formula> widen(const Host &host, Value value,
                                      const Pointwise &pointwise) {
  SmallVector<Type> types;
  for (const Pointwise::Input &input : pointwise.inputs) {
    types.push_back(getWide(getElementTypeOrSelf(input.value)));
    if (!types.back() || (!Lineage::isAligned(input, value) &&
                          typeOf(input.value).getRank() > 0))
      return nullptr;
  }
  auto body = [&](ImplicitLocOpBuilder &b, ValueRange in) -> Values {
    IRMapping wide;
    wide.map(pointwise.formula->getBlock().getArguments(), in);
    for (Operation &op : pointwise.formula->getBlock()) {
      Value result = buildWide(
          b, op,
          llvm::map_to_vector(op.getOperands(),
                              [&](Value x) { return wide.lookup(x); }),
          Lineage::getNumber(host, pointwise.inputs.back().value));
      if (!result)
        return {};
      wide.map(op.getResult(0), result);
    }
    return {wide.lookup(pointwise.formula->getResults().front())};
  };
  auto formula = std::make_unique<Formula>(value.getLoc(), types, body);
  return formula->getResults().empty() ? nullptr : std::move(formula);
}

namespace {
class Reader {
public:
  Reader(HostBuilder &b, const Host &host, ArrayRef<Carried> parts,
         const StoredValues &stored)
      : b(b), host(host), parts(parts), stored(stored),
        entry(parts.front().argument.getOwner()) {}

  Computation run();

private:
  /// A value in a per-device op that the computation needs outside of it.
  struct Export {
    size_t input;
    /// The result of that op through which it was reached.
    unsigned like;
  };

  Value read(ImplicitLocOpBuilder &scalars, Value value, OpResult through);
  Value expand(ImplicitLocOpBuilder &scalars, Value value, OpResult through);
  Value addInput(ImplicitLocOpBuilder &scalars, Value value, OpResult through);
  bool dependsOnParts(Value value) const;
  void bringOut(Operation *op, ArrayRef<Export> exports);

  HostBuilder &b;
  const Host &host;
  ArrayRef<Carried> parts;
  const StoredValues &stored;
  Block *entry;
  SmallVector<Stored> inputs;
  DenseMap<Value, Value> known;
  llvm::MapVector<Operation *, SmallVector<Export>> exports;
};
} // namespace

bool Reader::dependsOnParts(Value value) const {
  Lineage lineage(host, value);
  return llvm::any_of(parts, [&](const Carried &part) {
    return lineage.contains(part.argument);
  });
}

/// `through` is null for a value of the entry block.
Value Reader::addInput(ImplicitLocOpBuilder &scalars, Value value,
                       OpResult through) {
  Value scalar = scalars.getBlock()->addArgument(b.getF32Type(), b.getLoc());
  if (auto found = stored.find(value); found != stored.end() && !through) {
    inputs.push_back(found->second);
    return scalar;
  }
  b.setInsertionPoint(&value.getParentBlock()->back());
  if (getElementTypeOrSelf(value).isInteger(1)) {
    value = b.map(value, [](ImplicitLocOpBuilder &b, ValueRange in) -> Values {
      return {arith::UIToFPOp::create(b, b.getF32Type(), in[0])};
    })[0];
    scalar = arith::CmpFOp::create(
        scalars, arith::CmpFPredicate::OGT, scalar,
        arith::ConstantOp::create(scalars, b.getF32FloatAttr(0)));
  }
  if (through) {
    // The shards of a parameter need not agree on their coefficients.
    Value shard = Lineage::getCopied(host, through);
    if (shard.getType() != through.getType())
      value = b.broadcast(value, b.getSizes(shard));
    exports[through.getOwner()].push_back(
        {inputs.size(), through.getResultNumber()});
  }
  inputs.push_back({value});
  return scalar;
}

/// Null if `value` has to be an input.
Value Reader::expand(ImplicitLocOpBuilder &scalars, Value value,
                     OpResult through) {
  if (stored.contains(value))
    return nullptr;
  if (std::optional<double> number = Lineage::getNumber(host, value))
    return arith::ConstantOp::create(scalars, b.getF32FloatAttr(*number));
  if (typeOf(value).getRank() == 0) {
    // A rate that the step rounds to its parameters' type is read before that.
    std::optional<View> view = host.getView(value);
    return view && view->kind == View::Kind::Convert &&
                   getElementTypeOrSelf(view->source).isF32()
               ? read(scalars, view->source, through)
               : nullptr;
  }

  if (Value copied = Lineage::getCopied(host, value)) {
    if (copied.getParentBlock() == value.getParentBlock())
      return read(scalars, copied, through);
    if (auto result = dyn_cast<OpResult>(value))
      return !through && dependsOnParts(value) ? read(scalars, copied, result)
                                               : nullptr;
    return typeOf(copied).getShape() == typeOf(through).getShape()
               ? read(scalars, copied, nullptr)
               : nullptr;
  }
  std::optional<Pointwise> pointwise = host.getPointwise(value);
  std::unique_ptr<Formula> formula =
      pointwise ? widen(host, value, *pointwise) : nullptr;
  if (!formula)
    return nullptr;
  Values operands = llvm::map_to_vector(
      pointwise->inputs, [&](const Pointwise::Input &input) {
        return read(scalars, input.value, through);
      });
  return applyFormula(scalars, *formula, operands).front();
}

Value Reader::read(ImplicitLocOpBuilder &scalars, Value value,
                   OpResult through) {
  if (Value scalar = known.lookup(value))
    return scalar;
  Value scalar = expand(scalars, value, through);
  if (!scalar)
    scalar = addInput(scalars, value, through);
  return known[value] = scalar;
}

void Reader::bringOut(Operation *op, ArrayRef<Export> exports) {
  // The op is replaced, and inputs may be results of it.
  SmallVector<std::pair<Value *, unsigned>> renewed;
  for (Stored &input : inputs)
    if (input.values.getDefiningOp() == op)
      renewed.emplace_back(&input.values,
                           cast<OpResult>(input.values).getResultNumber());
  ValueRange outer = b.addResultsLike(
      op,
      llvm::map_to_vector(
          exports, [&](Export each) { return inputs[each.input].values; }),
      llvm::map_to_vector(exports, [](Export each) { return each.like; }));
  for (auto [each, value] : llvm::zip_equal(exports, outer))
    inputs[each.input].values = value;
  for (auto [value, result] : renewed)
    *value = outer.front().getDefiningOp()->getResult(result);
}

Computation Reader::run() {
  auto formula = std::make_unique<Formula>(
      b.getLoc(), TypeRange(), [&](ImplicitLocOpBuilder &scalars, ValueRange) {
        return llvm::map_to_vector(parts, [&](const Carried &part) {
          return read(scalars, entry->back().getOperand(part.result), nullptr);
        });
      });
  for (const Carried &moment : parts.slice(1, 2))
    if (Type type = getElementTypeOrSelf(moment.argument);
        isa<BFloat16Type, Float16Type>(type) && known.contains(moment.argument))
      restoreDecay(*formula, known.at(moment.argument), cast<FloatType>(type));
  for (auto &[op, inner] : exports)
    bringOut(op, inner);
  auto replaced = llvm::map_to_vector(parts, [&](const Carried &part) {
    return stored.lookup_or(part.argument, Stored{part.argument}).values;
  });
  return {std::move(inputs), std::move(formula), std::move(replaced)};
}

Computation fp8::readUpdate(HostBuilder &b, const Host &host,
                            ArrayRef<Carried> parts,
                            const StoredValues &stored) {
  OpBuilder::InsertionGuard guard(b);
  return Reader(b, host, parts, stored).run();
}
