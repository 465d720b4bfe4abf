#include "Math.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Math/Transforms/Passes.h"

namespace mlir::fp8::cpu {

/// a * b + c in two steps, since LLVM would call fmaf.
static LogicalResult splitFma(math::FmaOp op, PatternRewriter &rewriter) {
  Value product =
      arith::MulFOp::create(rewriter, op.getLoc(), op.getA(), op.getB());
  rewriter.replaceOpWithNewOp<arith::AddFOp>(op, product, op.getC());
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
            name.drop_front(strlen("math.")));
      },
      benefit);
  if (isa.hasFma())
    return;
  patterns.add(splitFma, benefit);
  patterns.add(expandFloor, benefit);
}

} // namespace mlir::fp8::cpu
