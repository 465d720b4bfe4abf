// func @main(%w, %x) { %codes = fp8.quantize %w, %scale; fp8.dot ..., %codes }
//   ->
// func @main(%x, %codes, %scale_inv) { fp8.dot ..., %codes }
// func @pack(%w) { fp8.quantize %w, %scale }
// func @unpack(%codes, %scale_inv) { fp8.dequantize }

#include "fp8/Analysis/Flow.h"
#include "fp8/Dialect/FP8/IR/Findings.h"
#include "fp8/Transforms/Passes.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/TypeUtilities.h"
#include <set>

namespace mlir::fp8 {
#define GEN_PASS_DEF_REUSEWEIGHTS
#include "fp8/Transforms/Passes.h.inc"
} // namespace mlir::fp8

using namespace mlir;
using namespace mlir::fp8;

/// On an argument that only scales a weight, as a master weight's scale does.
constexpr StringLiteral kScaleAttr = "fp8.weight_scale";

namespace {
class Packer {
public:
  Packer(func::FuncOp entry, const Host &host) : entry(entry), host(host) {
    for (BlockArgument argument : entry.getArguments())
      if (entry.getArgAttr(argument.getArgNumber(), kStateAttr))
        state.push_back(argument);
      else if (entry.getArgAttr(argument.getArgNumber(), kScaleAttr))
        scales.push_back(argument);
    for (SiteOp site : entry->getParentRegion()->getOps<SiteOp>())
      if (site.getTrained() && site.getArgument())
        trained.insert(*site.getArgument());
  }

  void run();

private:
  LogicalResult addCast(QuantizeOp op);
  void findPacked();
  func::FuncOp addFunction(StringRef name, ValueRange inputs,
                           IRMapping &mapping);
  void finish(func::FuncOp function, ValueRange results);
  Value readPacked(HostBuilder &b, Value value, IRMapping &mapping);
  Value restore(HostBuilder &b, Value value, IRMapping &mapping);

  func::FuncOp entry;
  const Host &host;
  SmallVector<Value> state, scales;
  DenseSet<uint64_t> trained;
  /// The casts that move, and the argument that each is of.
  DenseMap<Operation *, unsigned> casts;
  /// Those and all that they are computed from.
  DenseSet<Operation *> needed;
  /// Their results that other ops use.
  llvm::SetVector<Value> packed;
  std::set<unsigned> weights;
};
} // namespace

/// Fails unless the codes depend on just one argument, besides state.
LogicalResult Packer::addCast(QuantizeOp op) {
  llvm::SetVector<Operation *> slice;
  llvm::SetVector<Value> arguments;
  slice.insert(op);
  for (size_t i = 0; i < slice.size(); ++i) {
    if (slice[i]->getParentOp() != entry || host.hasEffects(slice[i]) ||
        isControlFlow(host.getKind(slice[i])))
      return failure();
    for (Value operand :
         llvm::concat<Value>(llvm::to_vector(slice[i]->getOperands()),
                             host.getInputs(slice[i]))) {
      if (Operation *producer = operand.getDefiningOp())
        slice.insert(producer);
      else if (!llvm::is_contained(llvm::concat<Value>(state, scales), operand))
        arguments.insert(operand);
    }
  }
  if (arguments.size() != 1)
    return success(arguments.empty());

  // The codes keep the scale that made them, and state still needs their amax.
  llvm::SetVector<Operation *> moving;
  moving.insert(op);
  if (auto scale = op.getScale().getDefiningOp<ScaleOp>())
    moving.insert(scale);
  moving.insert_range(
      llvm::make_filter_range(op.getInput().getUsers(), [&](Operation *user) {
        return isa<AmaxOp>(user) && user->getParentOp() == entry;
      }));
  // A frozen weight is held once, even if the step needs it both ways.
  unsigned argument = cast<BlockArgument>(arguments.front()).getArgNumber();
  bool mayTranspose = trained.contains(argument) ||
                      llvm::all_of(op->getUsers(), llvm::IsaPred<TransposeOp>);
  for (size_t i = 0; mayTranspose && i < moving.size(); ++i)
    for (Operation *user : moving[i]->getUsers())
      if (isa<TransposeOp>(user) && user->getParentOp() == entry)
        moving.insert(user);
  for (Operation *each : moving)
    casts[each] = argument;
  needed.insert_range(slice);
  needed.insert_range(moving);
  weights.insert(argument);
  return success();
}

void Packer::findPacked() {
  SmallVector<QuantizeOp> left;
  entry.walk([&](QuantizeOp op) {
    if (op->hasAttr(kWeightAttr) && failed(addCast(op)))
      left.push_back(op);
  });
  if (!left.empty())
    emitWarning(left.front().getLoc())
        << "reuse-weights leaves " << left.size()
        << " casts of weights in the step, since they are computed from "
           "several arguments, or in a loop, a branch or shard_map";
  for (Operation &op : entry.front())
    if (casts.contains(&op))
      for (Value result : op.getResults())
        if (!llvm::all_of(result.getUsers(), [&](Operation *user) {
              return casts.contains(user);
            }))
          packed.insert(result);
}

func::FuncOp Packer::addFunction(StringRef name, ValueRange inputs,
                                 IRMapping &mapping) {
  auto b = OpBuilder::atBlockEnd(entry->getBlock());
  auto function = func::FuncOp::create(b, entry.getLoc(), name,
                                       b.getFunctionType(inputs, {}));
  b.setInsertionPointToEnd(function.addEntryBlock());
  func::ReturnOp::create(b, entry.getLoc());
  mapping.map(inputs, function.getArguments());
  return function;
}

void Packer::finish(func::FuncOp function, ValueRange results) {
  function.front().back().setOperands(results);
  function.setType(FunctionType::get(
      entry.getContext(), function.getArgumentTypes(), results.getTypes()));
  removeDeadCode(function, host);
}

/// `value` in @unpack, where only its transposed copy may have been packed.
Value Packer::readPacked(HostBuilder &b, Value value, IRMapping &mapping) {
  if (mapping.contains(value))
    return mapping.lookup(value);
  for (Operation *user : value.getUsers())
    if (isa<TransposeOp>(user) && mapping.contains(user->getResult(0)))
      return TransposeOp::create(b, mapping.lookup(user->getResult(0)));
  return nullptr;
}

/// Rebuilds `value` from the codes of its views; null if they do not cover it.
Value Packer::restore(HostBuilder &b, Value value, IRMapping &mapping) {
  auto type = cast<RankedTensorType>(value.getType());
  std::map<int64_t, Value> entries;
  for (Operation *user : value.getUsers()) {
    if (!needed.contains(user) || user->getNumResults() != 1)
      continue;
    Value result = user->getResult(0);
    if (auto op = dyn_cast<QuantizeOp>(user)) {
      Value codes = readPacked(b, result, mapping);
      auto scale = op.getScale().getDefiningOp<ScaleOp>();
      if (Value scaleInv = codes && scale
                               ? readPacked(b, scale.getScaleInv(), mapping)
                               : nullptr)
        return DequantizeOp::create(b, type, codes, scaleInv,
                                    op.getBlockAttr());
    }
    std::optional<View> view = host.getView(result);
    std::optional<int64_t> index = host.getFixedIndex(result);
    Value part = view || index ? restore(b, result, mapping) : nullptr;
    if (!part)
      continue;
    if (index)
      entries[*index] = part;
    else if (view->kind == View::Kind::Transpose)
      return b.transpose(part, invertPermutationVector(view->permutation));
    else if (cast<ShapedType>(part.getType()).getNumElements() ==
             type.getNumElements())
      return b.reshape(b.convert(part, type.getElementType()), type.getShape());
  }
  if (entries.empty() || int64_t(entries.size()) != type.getDimSize(0))
    return nullptr;
  return b.concatenate(llvm::to_vector(llvm::make_second_range(entries)), 0);
}

void Packer::run() {
  findPacked();
  if (packed.empty())
    return;
  auto getArgument = [&](unsigned i) -> Value { return entry.getArgument(i); };
  SmallVector<Value> inputs = llvm::map_to_vector(weights, getArgument);
  inputs.append(scales);
  inputs.append(state);
  IRMapping inPack, inUnpack;
  func::FuncOp pack = addFunction("pack", inputs, inPack);
  OpBuilder copier(&pack.front().back());
  for (Operation &op : entry.front())
    if (needed.contains(&op))
      copier.clone(op, inPack);
  finish(pack, llvm::map_to_vector(
                   packed, [&](Value value) { return inPack.lookup(value); }));

  func::FuncOp unpack = addFunction("unpack", packed.getArrayRef(), inUnpack);
  std::unique_ptr<HostBuilder> b = host.makeBuilder(&unpack.front().back());
  std::map<unsigned, Value> restored;
  for (unsigned i : weights)
    restored[i] = restore(*b, entry.getArgument(i), inUnpack);

  SmallVector<int64_t> sources, dropped;
  for (Value value : packed) {
    sources.push_back(casts[value.getDefiningOp()]);
    unsigned position = entry.getNumArguments() - state.size();
    (void)entry.insertArgument(position, value.getType(),
                               b->getDictionaryAttr({}), b->getUnknownLoc());
    value.replaceAllUsesWith(entry.getArgument(position));
  }
  removeDeadCode(entry, host);

  BitVector unused(entry.getNumArguments());
  SmallVector<Value> results;
  for (auto [i, value] : restored) {
    if (!value || !entry.getArgument(i).use_empty())
      continue;
    unused.set(i);
    dropped.push_back(i);
    results.push_back(value);
  }
  (void)entry.eraseArguments(unused);
  finish(unpack, results);
  entry->getParentOp()->setAttr(kPackingAttr, Record(b->getContext())
                                                  .set("version", 1)
                                                  .set("packed", sources)
                                                  .set("dropped", dropped));
}

namespace {
struct ReuseWeights final
    : fp8::impl::WithHost<fp8::impl::ReuseWeightsBase<ReuseWeights>> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    func::FuncOp entry = getEntry();
    if (!entry)
      return;
    const Host *host = getHost();
    if (module->hasAttr(kPackingAttr))
      return;
    if (module.lookupSymbol("pack") || module.lookupSymbol("unpack")) {
      emitError(entry.getLoc(), "reuse-weights adds functions named 'pack' and "
                                "'unpack', but the module has such a symbol");
      return signalPassFailure();
    }
    Packer(entry, *host).run();
  }
};
} // namespace
