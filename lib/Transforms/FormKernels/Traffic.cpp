#include "Traffic.h"
#include "Graph.h"
#include "fp8/Dialect/FP8/IR/Findings.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "llvm/Support/CheckedArithmetic.h"

using namespace mlir;
using namespace mlir::fp8;

namespace {
/// A number, unless it depends on a dynamic size or on a branch.
struct Count {
  Count(std::optional<int64_t> value = 0) : value(value) {}
  Count(int64_t value) : value(value) {}
  Count operator*(Count other) const {
    return value && other.value ? llvm::checkedMul(*value, *other.value)
                                : std::nullopt;
  }
  void operator+=(Count other) {
    value = value && other.value ? llvm::checkedAdd(*value, *other.value)
                                 : std::nullopt;
  }
  std::optional<int64_t> value;
};

struct Traffic {
  /// Adds a launch that reads or writes each of `buffers` once.
  template <typename Values>
  void add(const Values &buffers) {
    launches += 1;
    for (Value buffer : buffers)
      bytes += typeOf(buffer).hasStaticShape()
                   ? Count(typeOf(buffer).getNumElements()) * getWidth(buffer)
                   : Count(std::nullopt);
  }
  void add(const Traffic &other, Count times) {
    launches += other.launches * times;
    bytes += other.bytes * times;
  }
  Record describe(MLIRContext *context) const {
    return Record(context)
        .set("launches", launches.value)
        .set("bytes", bytes.value);
  }

  Count launches, bytes;
};
} // namespace

static SmallVector<Value> getBuffers(Operation *op) {
  SmallVector<Value> buffers(op->getOperands());
  llvm::append_range(buffers, op->getResults());
  return buffers;
}

static bool isArithmetic(Operation *op) {
  return op && (isa<BroadcastOp, ReduceOp, DequantizeOp>(op) ||
                !isa<FP8Dialect>(op->getDialect()));
}

/// Each FP8 op is a launch, and all the other arithmetic is one more.
static Traffic countUnfused(Block &body) {
  Traffic traffic;
  llvm::SetVector<Value> edge;
  for (Operation &op : body) {
    for (Value operand : op.getOperands())
      if (isArithmetic(&op) != isArithmetic(operand.getDefiningOp()))
        edge.insert(operand);
    if (!isArithmetic(&op) && !isa<ScaleOp, YieldOp>(op))
      traffic.add(getBuffers(&op));
  }
  if (!edge.empty())
    traffic.add(edge);
  return traffic;
}

static Count countRuns(Operation *op, const Host &host) {
  Count runs = 1;
  while (!isa<FunctionOpInterface>(op = op->getParentOp())) {
    if (host.getKind(op) == OpKind::Loop)
      runs = runs * host.getTripCount(op);
    else if (host.getKind(op) == OpKind::Branch)
      return Count(std::nullopt);
  }
  return runs;
}

/// Whether `matrix` is cast as it is, whatever else is done with it.
static bool isCastPlainly(Value matrix) {
  return llvm::any_of(matrix.getUses(), [](OpOperand &use) {
    return isa<AmaxOp, QuantizeOp>(use.getOwner()) &&
           use.getOperandNumber() == 0;
  });
}

/// What made each matrix that `kernel` reads from memory to cast it.
static SmallVector<StringRef> findPlainReads(KernelOp kernel,
                                             const Host &host) {
  SmallVector<StringRef> sources;
  for (auto [operand, argument] :
       llvm::zip_equal(kernel.getInputs(), kernel.getBody()->getArguments())) {
    if (!isCastPlainly(argument))
      continue;
    Value root = operand;
    // Under automatic sharding, a kernel has a per-device op to itself.
    if (auto part = dyn_cast<BlockArgument>(root);
        part && &part.getOwner()->front() == kernel &&
        host.getKind(kernel->getParentOp()) == OpKind::PerDevice)
      root = kernel->getParentOp()->getOperand(part.getArgNumber());
    while (Value source = host.getReshaped(root))
      root = source;
    Operation *op = root.getDefiningOp();
    sources.push_back(op ? op->getName().getStringRef() : "argument");
  }
  return sources;
}

static Record describe(KernelOp kernel, const Host &host) {
  llvm::SetVector<StringRef> names;
  SmallVector<std::optional<int64_t>> shape;
  StringRef form = "cast";
  for (Operation &op : kernel.getBody()->without_terminator()) {
    if (!isa<BroadcastOp, arith::ConstantOp, arith::ExtFOp, arith::TruncFOp>(
            op))
      names.insert(op.getName().stripDialect());
    if (isa<DotOp, UpdateScaleOp>(op))
      form = isa<DotOp>(op) ? "product" : "update";
    if (Scores::get(&op))
      form = "attention";
    if (shape.empty() &&
        (isa<DotOp, AmaxOp, QuantizeOp, UpdateScaleOp>(op) || Scores::get(&op)))
      for (int64_t size :
           typeOf(isa<DotOp>(op) ? op.getResult(0) : op.getOperand(0))
               .getShape())
        shape.push_back(ShapedType::isDynamic(size) ? std::nullopt
                                                    : std::optional(size));
  }
  return Record(kernel.getContext())
      .set("form", form)
      .set("shape", shape)
      .set("ops", names)
      .set("plain_reads", findPlainReads(kernel, host));
}

Attribute fp8::countTraffic(ModuleOp module, const Host &host) {
  Traffic fused, unfused;
  SmallVector<Attribute> list;
  MLIRContext *context = module.getContext();
  module.walk([&](KernelOp kernel) {
    // The functions that pack and unpack are no part of a step.
    auto function = kernel->getParentOfType<func::FuncOp>();
    if (!function || function.getName() == "pack" ||
        function.getName() == "unpack")
      return;
    Traffic own, apart = countUnfused(*kernel.getBody());
    SmallVector<Value> buffers(kernel.getBody()->getArguments());
    llvm::append_range(buffers, kernel.getResults());
    own.add(buffers);
    Count runs = countRuns(kernel, host);
    fused.add(own, runs);
    unfused.add(apart, runs);
    list.push_back(describe(kernel, host)
                       .set("runs", runs.value)
                       .set("bytes", own.bytes.value)
                       .set("unfused", apart.describe(context)));
  });
  return fused.describe(context)
      .set("unfused", unfused.describe(context))
      .set("list", list);
}
