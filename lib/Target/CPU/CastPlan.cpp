#include "CastPlan.h"
#include "Kernels.h"

namespace mlir::fp8::cpu {

SmallVector<Value> getTransposes(Value value) {
  SmallVector<Value> results;
  for (Operation *user : value.getUsers())
    if (auto transpose = dyn_cast<TransposeOp>(user))
      results.push_back(transpose);
  return results;
}

static bool needsAmax(Value scale) {
  while (auto op = scale.getDefiningOp<ScaleOp>())
    scale = op.getInput();
  return bool(scale.getDefiningOp<AmaxOp>());
}

static LogicalResult addOp(CastPlan &plan, Operation *op) {
  if (isa<TransposeOp>(op))
    return success();
  if (auto scale = dyn_cast<ScaleOp>(op)) {
    (needsAmax(scale.getInput()) ? plan.second : plan.first)
        .scales.push_back(scale);
    return success();
  }
  if (auto quantize = dyn_cast<QuantizeOp>(op))
    (needsAmax(quantize.getScale()) ? plan.second : plan.first)
        .quantizes.push_back(quantize);
  else
    plan.first.amaxes.push_back(cast<AmaxOp>(op));
  plan.matrix = op->getOperand(0);
  auto block = BlockShape::get(op->getAttrOfType<DenseI64ArrayAttr>("block"));
  return success(succeeded(checkExtent(op, block.rows, 1)) &&
                 succeeded(checkExtent(op, block.cols, 1)));
}

static void addTable(CastPlan &plan, Value table,
                     const KernelSignature &signature) {
  KernelSignature::Shape shape = signature.shapes.lookup(table);
  plan.blocks[table] =
      shape.empty() ? BlockShape()
                    : BlockShape{shape.end()[-2].block, shape.back().block};
}

/// Long rows stream best, so a tile is tall only when something runs down its
/// columns. It then has to stay in the cache, and fills whole lines of a
/// transposed copy.
static void chooseTile(CastPlan &plan, bool transposes) {
  auto blocks = llvm::make_second_range(plan.blocks);
  bool tall = transposes || llvm::any_of(blocks, [](BlockShape block) {
                return block.rows != 1 && block.cols != BlockShape::kWhole;
              });
  bool narrow = llvm::any_of(blocks, [](BlockShape block) {
    return block.cols != BlockShape::kWhole;
  });
  plan.tileRows = tall ? kLargestBlock : 16;
  plan.tileCols = tall ? 256 : narrow ? 1024 : 1 << 14;
  for (BlockShape block : blocks)
    plan.tileRows = std::max(plan.tileRows, block.rows);
}

FailureOr<CastPlan> CastPlan::get(KernelOp kernel,
                                  const KernelSignature &signature) {
  CastPlan plan;
  Block &body = kernel.getRegion().front();
  for (Operation &op : body.without_terminator()) {
    if (failed(addOp(plan, &op)))
      return failure();
    if (isa<AmaxOp, ScaleOp>(op))
      for (Value result : op.getResults())
        addTable(plan, result, signature);
  }
  for (Value argument : body.getArguments()) {
    if (argument == plan.matrix)
      continue;
    plan.tables.push_back(argument);
    addTable(plan, argument, signature);
  }
  chooseTile(plan, !body.getOps<TransposeOp>().empty());
  return plan;
}

} // namespace mlir::fp8::cpu
