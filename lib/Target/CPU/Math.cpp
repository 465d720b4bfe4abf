#include "Math.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Math/Transforms/Passes.h"

namespace mlir::fp8::cpu {

/// In f64, where the product is exact, since LLVM would call fmaf.
static LogicalResult expandFma(math::FmaOp op, PatternRewriter &rewriter) {
  ImplicitLocOpBuilder b(op.getLoc(), rewriter);
  Type wide = b.getF64Type();
  if (auto vector = dyn_cast<VectorType>(op.getType()))
    wide = vector.clone(wide);
  auto in = llvm::map_to_vector(op->getOperands(), [&](Value operand) -> Value {
    return arith::ExtFOp::create(b, wide, operand);
  });
  Value product = arith::MulFOp::create(b, in[0], in[1]);
  rewriter.replaceOpWithNewOp<arith::TruncFOp>(
      op, op.getType(), arith::AddFOp::create(b, product, in[2]));
  return success();
}

/// The floor of a number below 2^22, which is all that exp asks for, since LLVM
/// would call floorf.
static LogicalResult expandFloor(math::FloorOp op, PatternRewriter &rewriter) {
  ImplicitLocOpBuilder b(op.getLoc(), rewriter);
  auto constant = [&](float value) {
    TypedAttr attr = b.getF32FloatAttr(value);
    if (auto vector = dyn_cast<VectorType>(op.getType()))
      attr = DenseElementsAttr::get(vector, value);
    return arith::ConstantOp::create(b, attr).getResult();
  };
  Value x = op.getOperand(), shift = constant(0x1.8p23f);
  Value nearest =
      arith::SubFOp::create(b, arith::AddFOp::create(b, x, shift), shift);
  Value isAbove =
      arith::CmpFOp::create(b, arith::CmpFPredicate::OGT, nearest, x);
  Value below = arith::SubFOp::create(b, nearest, constant(1));
  rewriter.replaceOpWithNewOp<arith::SelectOp>(op, isAbove, below, nearest);
  return success();
}

void populateMathExpansions(RewritePatternSet &patterns, const Isa &isa) {
  // These come before the conversions of the same ops to LLVM's intrinsics.
  PatternBenefit benefit = 2;
  populateMathPolynomialApproximationPatterns(
      patterns,
      [](StringRef name) {
        return llvm::is_contained<StringRef>(
            {"exp", "expm1", "log", "log1p", "tanh", "erf", "erfc"},
            name.split('.').second);
      },
      benefit);
  if (isa.hasFma())
    return;
  patterns.add(expandFma, benefit);
  patterns.add(expandFloor, benefit);
}

} // namespace mlir::fp8::cpu
