// Checks the body of an attention kernel, and finds the shapes of its values.

#include "fp8/Target/Backend.h"

using namespace mlir;
using namespace mlir::fp8;

/// Whether the body is `fp8.attention_amax`, `fp8.scale stored` and `grad`, and
/// the first two serve only to find the scale of the third.
static bool findsOwnScale(Block &body, AttentionGradOp grad) {
  auto scale = grad.getDpScale().getDefiningOp<ScaleOp>();
  auto amax = scale && scale.getAmax()
                  ? scale.getAmax().getDefiningOp<AttentionAmaxOp>()
                  : nullptr;
  if (!amax || body.getOperations().size() != 4 ||
      !isa<BlockArgument>(scale.getInput()) || !scale.getScale().hasOneUse() ||
      !scale.getScaleInv().use_empty() ||
      llvm::none_of(amax->getUsers(), llvm::IsaPred<YieldOp>))
    return false;
  return *Scores::get(amax) == *Scores::get(grad);
}

static void findShapes(KernelSignature &signature) {
  Operation *op = signature.attention;
  Scores scores = *Scores::get(op);
  // A name of 1 stands for an axis of that size.
  auto assign = [&](Value value, StringRef names) {
    if (!value)
      return;
    KernelSignature::Shape &shape = signature.shapes[value];
    shape.clear();
    for (auto [name, size] : llvm::zip_equal(names, typeOf(value).getShape())) {
      if (name != '1' && signature.findSize(name) == signature.sizes.size())
        signature.sizes.push_back({name, size});
      shape.push_back(name == '1'
                          ? KernelSignature::Axis{0, BlockShape::kWhole}
                          : KernelSignature::Axis{signature.findSize(name), 1});
    }
  };
  for (Value argument : op->getBlock()->getArguments())
    if (typeOf(argument).getRank() == 0)
      assign(argument, "");
  assign(scores.q, "HTD");
  assign(scores.k, "NSD");
  assign(scores.v, scores.grad ? "NSE" : "NEW");
  if (scores.bias)
    assign(scores.bias, typeOf(scores.bias).getDimSize(2) == 1 ? "PS1" : "PST");
  assign(scores.grad, "HTE");
  for (Value figures : {scores.max, scores.sum, scores.delta})
    assign(figures, "HT1");
  for (auto [result, names] : llvm::zip_equal(
           op->getResults(), scores.grad ? std::array{"HTD", "NSD", "NSE"}
                                         : std::array{"HTE", "HT1", "HT1"}))
    assign(result, names);
  for (KernelSignature::Size &size : signature.sizes) {
    size.least = size.name == 'N' || size.name == 'P';
    if (size.name == 'D' || size.name == 'E')
      size.least = size.most = size.value;
  }
}

LogicalResult fp8::readAttention(Block &body, KernelSignature &signature) {
  Operation *op = body.back().getPrevNode();
  auto grad = dyn_cast<AttentionGradOp>(op);
  bool speculates = grad && findsOwnScale(body, grad);
  llvm::SmallDenseSet<Value> distinct(llvm::from_range, op->getOperands());
  if (!isa<AttentionOp, AttentionGradOp>(op) ||
      (!speculates && op != &body.front()) ||
      distinct.size() != op->getNumOperands() ||
      llvm::any_of(op->getResults(), [](Value v) { return v.use_empty(); }))
    return body.getParentOp()->emitOpError(
        "expects one attention or its gradient, which has an argument for each "
        "operand and yields all its results");
  signature.form = KernelSignature::Form::Attention;
  signature.attention = op;
  findShapes(signature);
  if (speculates) {
    signature.speculative.push_back(grad.getDpScale().getDefiningOp<ScaleOp>());
    signature.shapes[body.front().getResult(0)] = {};
  }
  return success();
}
