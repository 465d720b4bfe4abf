#include "Partition.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::fp8;

Partition::Partition(ModuleOp module, const Host &host,
                     const ModuleOptions &options)
    : host(host), addsInF32(!options.target->isGpu()) {
  if (host.getDevices(module).partitions == 1)
    return;
  DenseMap<Block *, bool> isPartitioned;
  for (auto function : module.getOps<func::FuncOp>()) {
    const Shardings &shardings = functions.emplace_back(function, host);
    function.walk<WalkOrder::PreOrder>([&](Operation *op) {
      if (isa<KernelOp>(op))
        return WalkResult::skip();
      auto [known, isNew] = isPartitioned.try_emplace(op->getBlock());
      if (isNew)
        known->second = host.isPartitioned(op);
      if (!known->second)
        return WalkResult::advance();
      if (isa<AmaxOp, QuantizeOp, DotOp>(op))
        plan(op, shardings);
      else if (isa<UpdateScaleOp>(op))
        leftOut.insert(op);
      else if (op->getNumResults() == 1)
        planHostOp(op, shardings);
      return WalkResult::advance();
    });
  }
  for (auto &[op, split] : splits)
    separate(op, split);
}

void Partition::plan(Operation *op, const Shardings &shardings) {
  llvm::Expected<Split> split = Split::plan(op, shardings);
  if (split) {
    splits.try_emplace(op, *split);
    return;
  }
  leftOut.insert(op);
  std::string reason = toString(split.takeError());
  if (std::optional<int64_t> index = takeGemmMark(op)) {
    products[*index] = reason;
    // Its lowering has more to tell the report.
    op->setLoc(markGemm(op->getLoc(), *index));
  } else if (isa<QuantizeOp>(op)) {
    ++casts[reason];
  }
}

void Partition::planHostOp(Operation *op, const Shardings &shardings) {
  Value result = op->getResult(0);
  if (isUnreduced(result)) {
    leftOut.insert(op);
    return;
  }
  if (std::optional<Reduction> reduction = host.getReduction(result)) {
    Sharding source = shardings.get(reduction->source);
    if (llvm::is_contained(reduction->axes, int64_t(source.size()) - 1) &&
        llvm::any_of(reduction->axes,
                     [&](int64_t axis) { return !source[axis].axes.empty(); }))
      leftOut.insert(op);
  }

  // On a mesh with explicit axes, JAX constrains the result of every op. A call
  // hides whether its results are unreduced.
  std::optional<Placement> placement = Placement::getDemanded(op);
  if (placement && placement->mesh == shardings.mesh.name &&
      !isUnreduced(op->getOperand(0)) &&
      !op->getOperand(0).getDefiningOp<func::CallOp>() &&
      llvm::equal(shardings.get(op->getOperand(0)), shardings.get(result),
                  [](auto &a, auto &b) { return a.axes == b.axes; }))
    idle.insert(op);
}

void Partition::separate(Operation *op, const Split &split) {
  std::unique_ptr<HostBuilder> b = host.makeBuilder(op);
  Value result = op->getResult(0);
  if (auto dot = dyn_cast<DotOp>(op); dot && !split.depth.empty()) {
    Type element = getElementTypeOrSelf(result);
    Value terms =
        split.multiplyParts(*b, dot, addsInF32 ? b->getF32Type() : element);
    result.replaceAllUsesWith(b->convert(b->reduceSum(terms, 0), element));
  }
  if (auto amax = dyn_cast<AmaxOp>(op); amax && !split.domain.back().empty() &&
                                        BlockShape::get(amax.getBlockAttr()) ==
                                            BlockShape{1, BlockShape::kWhole}) {
    auto layout = split.domain;
    layout.back().clear();
    b->setInsertionPointAfter(op);
    Value whole = split.place(layout).constrain(*b, result);
    result.replaceAllUsesExcept(whole, whole.getDefiningOp());
  }
}

Value Partition::getUnconstrained(Value value) const {
  // A new op may have the address of one that is gone.
  Operation *op = value.getDefiningOp();
  return idle.contains(op) && op->getName().getDialectNamespace() == "sdy"
             ? op->getOperand(0)
             : nullptr;
}

void Partition::adopt(KernelOp kernel, ArrayRef<Operation *> ops) {
  if (!host.isPartitioned(kernel))
    return;
  Operation *first =
      *llvm::find_if(ops, llvm::IsaPred<AmaxOp, QuantizeOp, DotOp>);
  kernels.emplace_back(kernel, splits.find(first)->second);
}

void Partition::distribute() {
  for (auto &[kernel, split] : kernels) {
    split.fit(kernel);
    split.distribute(kernel, host);
  }
}

void Partition::describe(Findings &findings) const {
  std::map<std::string, int64_t> counts;
  for (const auto &[index, reason] : products) {
    ++counts[reason];
    findings.setOfGemm(index, "portable", reason);
  }
  auto note = [&](StringRef noun, const std::map<std::string, int64_t> &all) {
    for (const auto &[reason, count] : all)
      findings.addNote(
          llvm::formatv("under automatic sharding, {0} {1}{2} portable ops in "
                        "place of a kernel{3} {4}",
                        count, noun, count == 1 ? " uses" : "s use",
                        count == 1 ? ":" : "; for each,", reason)
              .str());
  };
  note("product", counts);
  note("cast", casts);
}
