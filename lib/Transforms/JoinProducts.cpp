// %q = fp8.dot %x, %x_inv, %wq, %wq_inv
// %k = fp8.dot %x, %x_inv, %wk, %wk_inv
//   ->
// %qk = fp8.dot %x, %x_inv, concatenate(%wq, %wk), concatenate(%wq_inv,
// %wk_inv) %q = slice %qk %k = slice %qk
//
// Each sum is the same, so results keep their bits.

#include "fp8/Analysis/Fragment.h"
#include "fp8/Dialect/FP8/IR/Findings.h"
#include "fp8/Transforms/Passes.h"
#include "mlir/IR/TypeUtilities.h"

namespace mlir::fp8 {
#define GEN_PASS_DEF_JOINPRODUCTS
#include "fp8/Transforms/Passes.h.inc"
} // namespace mlir::fp8

using namespace mlir;
using namespace mlir::fp8;

/// With more rows, launches matter less than the epilogues that would be lost.
constexpr int64_t kMostRows = 16;

static bool canJoin(DotOp dot) {
  RankedTensorType type = dot.getType();
  int64_t height = BlockShape::get(dot.getRhsBlockAttr()).rows;
  auto isOwnArgument = [](Value value) {
    return isa<BlockArgument>(value) && value.hasOneUse();
  };
  return type.getRank() == 2 && type.hasStaticShape() &&
         type.getDimSize(0) <= kMostRows && height != BlockShape::kWhole &&
         type.getDimSize(1) % height == 0 && isOwnArgument(dot.getRhs()) &&
         isOwnArgument(dot.getRhsScaleInv());
}

static void join(ArrayRef<DotOp> dots, const Host &host) {
  DotOp first = dots.front();
  std::unique_ptr<HostBuilder> b = host.makeBuilder(first);
  SmallVector<std::optional<int64_t>> marks;
  SmallVector<Value> codes, scales;
  for (DotOp dot : dots) {
    marks.push_back(takeGemmMark(dot));
    codes.push_back(dot.getRhs());
    scales.push_back(dot.getRhsScaleInv());
  }
  b->setLoc(first.getLoc());
  Value weights = b->concatenate(codes, 0);
  Value inverses = b->concatenate(scales, 0);
  auto joined = cast<DotOp>(b->clone(*first));
  joined.getRhsMutable().assign(weights);
  joined.getRhsScaleInvMutable().assign(inverses);
  joined.getResult().setType(first.getType().clone(
      {first.getType().getDimSize(0), typeOf(weights).getDimSize(0)}));

  int64_t start = 0;
  for (auto [each, mark] : llvm::zip_equal(dots, marks)) {
    DotOp dot = each;
    if (mark)
      joined->setLoc(markGemm(joined.getLoc(), *mark));
    ArrayRef<int64_t> shape = dot.getType().getShape();
    dot.replaceAllUsesWith(b->slice(joined, {0, start}, b->getSizes(shape)));
    start += shape.back();
  }
  for (DotOp dot : dots)
    dot.erase();
}

namespace {
struct JoinProducts final
    : fp8::impl::WithHost<fp8::impl::JoinProductsBase<JoinProducts>> {
  void runOnOperation() override {
    if (!getOperation()->hasAttr(kJoinsArgumentsAttr))
      return;
    for (func::FuncOp entry : getEntries()) {
      llvm::MapVector<std::tuple<Value, Value, Attribute, Type, Type, Type>,
                      SmallVector<DotOp>>
          siblings;
      for (DotOp dot : llvm::make_filter_range(entry.getOps<DotOp>(), canJoin))
        siblings[{dot.getLhs(), dot.getLhsScaleInv(), dot->getAttrDictionary(),
                  getElementTypeOrSelf(dot.getRhs()),
                  getElementTypeOrSelf(dot.getRhsScaleInv()),
                  dot.getType().getElementType()}]
            .push_back(dot);
      for (ArrayRef<DotOp> dots : llvm::make_second_range(siblings))
        if (dots.size() > 1)
          join(dots, *getHost());
    }
  }
};
} // namespace
