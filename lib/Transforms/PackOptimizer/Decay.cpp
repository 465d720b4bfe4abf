// A moment is an average: m' = b m + (1 - b) g. In a BF16 step both constants
// were rounded at export, and b = 0.999 became 1, so the moment would only
// grow. The small constant has kept its digits, so b follows from it.

#include "Update.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::fp8;

static std::optional<double> getNumber(Value value) {
  APFloat number(0.0f);
  if (!matchPattern(value, m_ConstantFloat(&number)))
    return std::nullopt;
  return number.convertToDouble();
}

/// The constant by which `term` is a multiple of `moment`.
static std::optional<double> findDecay(Value term, Value moment) {
  if (term == moment)
    return 1;
  auto product = term.getDefiningOp<arith::MulFOp>();
  if (!product || !llvm::is_contained(product->getOperands(), moment))
    return std::nullopt;
  return getNumber(product->getOperand(product.getLhs() == moment));
}

/// Whether `type` holds `decay`, and rounding to it explains why the two do not
/// add up to 1.
static bool areComplements(double decay, double share, FloatType type) {
  APFloat narrow(decay);
  bool isInexact = false;
  narrow.convert(type.getFloatSemantics(), APFloat::rmTowardZero, &isInexact);
  double roundoff = std::ldexp(1.0, -int(type.getFPMantissaWidth()));
  return !isInexact && share > 0 &&
         std::abs(decay + share - 1) <= roundoff * (0.5 + share);
}

/// The constant factor of `term` that complements `decay`.
static std::optional<double> findShare(Value term, double decay,
                                       FloatType type) {
  llvm::SetVector<Value> factors;
  factors.insert(term);
  for (size_t i = 0; i < factors.size(); ++i) {
    if (std::optional<double> share = getNumber(factors[i]);
        share && areComplements(decay, *share, type))
      return share;
    if (auto product = factors[i].getDefiningOp<arith::MulFOp>())
      factors.insert_range(product->getOperands());
  }
  return std::nullopt;
}

void fp8::restoreDecay(Formula &update, Value moment, FloatType type) {
  DenseSet<Value> dependent{moment};
  auto isDependent = [&](Value value) { return dependent.contains(value); };
  for (Operation &op : update.getBlock()) {
    if (llvm::any_of(op.getOperands(), isDependent))
      dependent.insert(op.getResult(0));
    if (!isa<arith::AddFOp>(op))
      continue;
    for (OpOperand &kept : op.getOpOperands()) {
      Value fresh = op.getOperand(1 - kept.getOperandNumber());
      std::optional<double> decay = findDecay(kept.get(), moment);
      // m + (1 - b) (g - m) has its decay in the second term.
      std::optional<double> share = decay && !isDependent(fresh)
                                        ? findShare(fresh, *decay, type)
                                        : std::nullopt;
      if (!share)
        continue;
      ImplicitLocOpBuilder b(op.getLoc(), &op);
      kept.set(arith::MulFOp::create(
          b, arith::ConstantOp::create(b, b.getF32FloatAttr(float(1 - *share))),
          moment));
    }
  }
}
