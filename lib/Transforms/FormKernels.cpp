#include "fp8/Transforms/Passes.h"
#include "mlir/IR/IRMapping.h"
#include <deque>

namespace mlir::fp8 {
#define GEN_PASS_DEF_FORMKERNELS
#include "fp8/Transforms/Passes.h.inc"
} // namespace mlir::fp8

using namespace mlir;
using namespace mlir::fp8;

namespace {
/// The ops of one kernel, in order. It will stand where `anchor` does.
struct Group {
  Operation *anchor;
  SmallVector<Operation *> ops;
};

/// Groups the ops of one block. An op joins a group by moving up to it, which
/// it can if its operands are ready there, so no cycle can form.
class Grouper {
public:
  Grouper(Block &block, const Options &options)
      : fuse(options.getSwitch("fuse", true)) {
    for (auto [index, op] : llvm::enumerate(block))
      positions[&op] = index;
    bool hostMultiplies = options.getText("gemm") == "host";
    for (Operation &op : block) {
      auto dot = dyn_cast<DotOp>(op);
      if (isa<AmaxOp, QuantizeOp>(op))
        addReader(&op);
      else if (auto transpose = dyn_cast<TransposeOp>(op))
        addTranspose(transpose);
      else if (isa<UpdateScaleOp>(op) ||
               (dot && !(hostMultiplies && isPerTensor(dot))))
        join(open(&op), &op);
    }
  }

  std::deque<Group> groups;

private:
  static bool isPerTensor(DotOp dot) {
    return BlockShape::get(dot.getLhsBlockAttr()).isPerTensor() &&
           BlockShape::get(dot.getRhsBlockAttr()).isPerTensor();
  }

  Group &open(Operation *anchor) {
    return groups.emplace_back(Group{anchor, {}});
  }

  void join(Group &group, Operation *op) {
    group.ops.push_back(op);
    owners[op] = &group;
    positions[op] = positions[group.anchor];
  }

  /// Whether an op of `group` with the block `block` can use `value`.
  bool isReady(Value value, Group &group, DenseI64ArrayAttr block) {
    Operation *producer = value.getDefiningOp();
    if (owners.lookup(producer) != &group)
      return !positions.contains(producer) ||
             positions[producer] < positions[group.anchor];
    if (auto amax = dyn_cast<AmaxOp>(producer))
      return amax.getBlockAttr() == block && BlockShape::get(block).isLocal();
    return isa<ScaleOp>(producer) && scaleBlocks[producer] == block;
  }

  /// The op that makes the scale of `quantize`, if it can move into `group`.
  ScaleOp getMovableScale(QuantizeOp quantize, Group &group) {
    auto scale = quantize.getScale().getDefiningOp<ScaleOp>();
    Block *block = quantize->getBlock();
    // Also with fuse off, since the host may flush a subnormal scale.
    if (!scale || scale.getScale() != quantize.getScale() ||
        scale->getBlock() != block || owners.contains(scale) ||
        !isReady(scale.getInput(), group, quantize.getBlockAttr()))
      return nullptr;
    bool isUsedEarlier = llvm::any_of(scale->getUsers(), [&](Operation *user) {
      return positions[block->findAncestorOpInBlock(*user)] <
             positions[group.anchor];
    });
    return isUsedEarlier ? nullptr : scale;
  }

  bool tryToJoin(Group &group, Operation *op) {
    if (auto quantize = dyn_cast<QuantizeOp>(op)) {
      if (ScaleOp scale = getMovableScale(quantize, group)) {
        join(group, scale);
        scaleBlocks[scale] = quantize.getBlockAttr();
      } else if (!isReady(quantize.getScale(), group,
                          quantize.getBlockAttr())) {
        return false;
      }
    }
    join(group, op);
    return true;
  }

  void addReader(Operation *op) {
    SmallVector<Group *> &candidates = readers[op->getOperand(0)];
    if (fuse && llvm::any_of(candidates, [&](Group *group) {
          return tryToJoin(*group, op);
        }))
      return;
    candidates.push_back(&open(op));
    tryToJoin(*candidates.back(), op);
  }

  void addTranspose(TransposeOp op) {
    Operation *producer = op.getInput().getDefiningOp();
    Group *group = owners.lookup(producer);
    if (!fuse || !group)
      return;
    auto scale = dyn_cast<ScaleOp>(producer);
    if (isa<QuantizeOp>(producer) ||
        (scale && op.getInput() == scale.getScaleInv()))
      join(*group, op);
  }

  bool fuse;
  /// A grouped op has the position of its anchor.
  DenseMap<Operation *, size_t> positions;
  DenseMap<Operation *, Group *> owners;
  DenseMap<Operation *, DenseI64ArrayAttr> scaleBlocks;
  DenseMap<Value, SmallVector<Group *>> readers;
};
} // namespace

static void outline(const Group &group) {
  auto isInside = [&](Operation *op) {
    return llvm::is_contained(group.ops, op);
  };
  SmallVector<Value> inputs, outputs;
  auto body = std::make_unique<Block>();
  OpBuilder b(group.anchor->getContext());
  b.setInsertionPointToEnd(body.get());
  IRMapping mapping;
  for (Operation *op : group.ops) {
    // A value that an op takes twice may have two meanings, so each use but the
    // matrix of a cast gets an argument of its own.
    Operation *copy = b.clone(*op, mapping);
    for (OpOperand &operand : copy->getOpOperands()) {
      Value value = operand.get();
      if (value.getParentBlock() == body.get())
        continue;
      inputs.push_back(value);
      operand.set(body->addArgument(value.getType(), value.getLoc()));
      if (isa<AmaxOp, QuantizeOp>(op) && operand.getOperandNumber() == 0)
        mapping.map(value, operand.get());
    }
    for (Value result : op->getResults())
      if (!llvm::all_of(result.getUsers(), isInside))
        outputs.push_back(result);
  }

  if (!outputs.empty()) {
    Location loc = group.anchor->getLoc();
    YieldOp::create(b, loc, llvm::map_to_vector(outputs, [&](Value output) {
                      return mapping.lookup(output);
                    }));
    b.setInsertionPoint(group.anchor);
    auto kernel =
        KernelOp::create(b, loc, ValueRange(outputs).getTypes(), inputs);
    kernel.getRegion().push_back(body.release());
    for (auto [output, result] : llvm::zip_equal(outputs, kernel.getResults()))
      output.replaceAllUsesWith(result);
  }
  for (Operation *op : llvm::reverse(group.ops))
    op->erase();
}

namespace {
struct FormKernels final
    : fp8::impl::WithOptions<fp8::impl::FormKernelsBase<FormKernels>> {
  using WithOptions::WithOptions;

  void runOnOperation() override {
    const Host *host = getHost();
    if (!host)
      return;
    llvm::SetVector<Block *> blocks;
    getOperation().walk([&](Operation *op) {
      if (isa<AmaxOp, QuantizeOp, DotOp, UpdateScaleOp>(op) &&
          !isa<KernelOp>(op->getParentOp()))
        blocks.insert(op->getBlock());
    });
    for (Block *block : blocks) {
      if (host->isPartitioned(&block->front()))
        continue;
      Grouper grouper(*block, options);
      for (const Group &group : grouper.groups)
        outline(group);
    }
  }
};
} // namespace
