// func @main(%x) {
//   %stored = fp8.read_scale <"fc", input>
//   fp8.record_amax %amax, <"fc", input>
//   ->
// func @main(%x, %scales, %histories, %steps) {
//   %stored = stablehlo.slice %scales
//   %next:3 = fp8.update_scale %scales, %histories, %steps, %all_amax
//   return ..., %next

#include "Collector.h"
#include "Devices/StateGroups.h"
#include "Devices/Traffic.h"
#include "fp8/Analysis/Fragment.h"
#include "fp8/Transforms/Passes.h"
#include "llvm/ADT/StringSet.h"

namespace mlir::fp8 {
#define GEN_PASS_DEF_THREADSTATE
#include "fp8/Transforms/Passes.h.inc"
} // namespace mlir::fp8

using namespace mlir;
using namespace mlir::fp8;

namespace {
class Threader {
public:
  Threader(ModuleOp module, ArrayRef<func::FuncOp> entries, const Host &host)
      : module(module), entries(entries), host(host),
        builder(host.makeBuilder(&module.getBody()->back())), b(*builder) {}

  LogicalResult collect();
  bool hasSlots() const { return !groups.empty(); }
  void run();

private:
  LogicalResult addSlot(Operation *op);
  void appendState(func::FuncOp entry, StateGroup &group);
  void replaceRead(ReadScaleOp op);
  void thread(func::FuncOp entry, ArrayRef<Operation *> ops);

  ModuleOp module;
  ArrayRef<func::FuncOp> entries;
  const Host &host;
  std::unique_ptr<HostBuilder> builder;
  HostBuilder &b;
  Ranks ranks;
  SmallVector<StateGroup, 1> groups;
  /// Each slot's group, and its first row there.
  DenseMap<SlotAttr, std::pair<size_t, int64_t>> places;
  /// The sites that have a slot, for each role of a tensor.
  llvm::StringSet<> names[3];
  /// The reads and records of each entry that has any.
  llvm::MapVector<func::FuncOp, SmallVector<Operation *>> users;
  bool updates = false;
};
} // namespace

LogicalResult Threader::addSlot(Operation *op) {
  auto slot = op->getAttrOfType<SlotAttr>("slot");
  if (places.contains(slot))
    return success();
  const Sharing &sharing = ranks.sharing.at(slot);
  // PyTorch commits the state of gradients apart, after its backward pass.
  auto isLate = [&](SlotAttr each) {
    return module->hasAttr(kTrainingAttr) && each.getRole() == TensorRole::Grad;
  };
  StateGroup *group = llvm::find_if(groups, [&](const StateGroup &each) {
    return each.update == slot.getUpdate() && each.sharing.isLike(sharing) &&
           isLate(each.slots.front()) == isLate(slot);
  });
  if (group == groups.end())
    group = &groups.emplace_back(StateGroup{slot.getUpdate(), sharing});
  group->sharing.add(sharing);
  places[slot] = {group - groups.begin(), group->count};
  group->slots.push_back(slot);
  group->count += slot.getCount();
  for (int64_t i : llvm::seq(slot.getCount()))
    if (!names[unsigned(slot.getRole())].insert(slot.getSite(i)).second)
      return op->emitOpError()
             << "expects one slot for each site and tensor, but '"
             << slot.getSite(i) << "' has two";
  return success();
}

LogicalResult Threader::collect() {
  SmallVector<Operation *> uses;
  WalkResult placed = module.walk([&](Operation *op) -> WalkResult {
    if (!isa<ReadScaleOp, RecordAmaxOp>(op))
      return success();
    auto entry = op->getParentOfType<func::FuncOp>();
    if (!llvm::is_contained(entries, entry))
      entry = entries.front();
    users[entry].push_back(op);
    updates |= isa<RecordAmaxOp>(op);
    return Collector::checkPlace(uses.emplace_back(op), entry, host);
  });
  if (placed.wasInterrupted())
    return failure();
  func::FuncOp entry = entries.front();
  if (!uses.empty() && module->hasAttr(kStateLayoutAttr))
    return emitError(entry.getLoc(),
                     "the module has its state already, and cannot take more");
  FailureOr<Ranks> found = Ranks::find(uses, host);
  if (failed(found))
    return failure();
  ranks = std::move(*found);
  // The layout lists every state of every rank.
  constexpr int64_t kMaxStates = 1 << 22;
  int64_t states = 0;
  for (const auto &[slot, sharing] : ranks.sharing)
    if ((states += slot.getCount() * llvm::product_of(sharing.own)) >
        kMaxStates)
      return emitError(entry.getLoc())
             << "expected at most " << kMaxStates
             << " scaling states on all ranks; use reduce-amax=on, or a recipe "
                "with no state";
  return success(llvm::all_of(
      uses, [&](Operation *op) { return succeeded(addSlot(op)); }));
}

void Threader::appendState(func::FuncOp entry, StateGroup &group) {
  group.state.clear();
  int64_t rows = group.getRanks() * group.count;
  for (RankedTensorType type :
       {RankedTensorType::get(rows, b.getF32Type()),
        RankedTensorType::get({rows, group.update.getHistoryLen()},
                              b.getF32Type()),
        RankedTensorType::get(rows, b.getI32Type())}) {
    NamedAttrList marks({{kStateAttr, b.getUnitAttr()}});
    if (group.getRanks() > 1)
      marks.push_back(ranks.collectives->getRowSharding(
          ranks.mesh, group.sharing.own, type.getRank()));
    DictionaryAttr attributes = marks.getDictionary(b.getContext());
    (void)entry.insertArgument(entry.getNumArguments(), type, attributes,
                               b.getUnknownLoc());
    (void)entry.insertResult(entry.getNumResults(), type, attributes);
    group.state.push_back(entry.getArguments().back());
  }
  b.setInsertionPointToStart(&entry.front());
  if (group.getRanks() > 1)
    group.spreadScales =
        b.reshape(group.state[0], joinAxes(group.sharing.own, group.count));
}

void Threader::replaceRead(ReadScaleOp op) {
  SlotAttr slot = op.getSlot();
  auto [index, offset] = places.at(slot);
  const StateGroup &group = groups[index];
  b.setInsertionPoint(op);
  Value scales =
      group.spreadScales
          ? b.reshape(ranks.bringInScope(op->getBlock(), group.spreadScales),
                      ArrayRef(group.count))
          : host.bringInScope(b, group.state[0]);
  scales = takePart(b, scales, offset, slot.getCount());
  if (int64_t part = op.getType().getNumElements(); op.getIndex())
    scales = b.readEntry(
        b.reshape(scales, ArrayRef<int64_t>{slot.getCount() / part, part}),
        op.getIndex());
  op.replaceAllUsesWith(b.reshape(scales, op.getType().getShape()));
  op.erase();
}

void Threader::thread(func::FuncOp entry, ArrayRef<Operation *> ops) {
  bool records = llvm::any_of(ops, llvm::IsaPred<RecordAmaxOp>);
  b.setLoc(entry.front().back().getLoc());
  SmallVector<Value> state;
  for (StateGroup &group : groups) {
    appendState(entry, group);
    state.append(group.state);
  }
  for (Operation *op : ops)
    if (auto read = dyn_cast<ReadScaleOp>(op))
      replaceRead(read);
  Collector collector(b, host, ranks);
  entry.walk([&](RecordAmaxOp op) {
    b.setInsertionPoint(op);
    collector.add(op, {op.getSlot(), op.getSlot().getCount()}, op.getAmax(),
                  op.getIndex());
  });
  collector.gather(entry);

  Operation *terminator = &entry.front().back();
  b.setInsertionPoint(terminator);
  if (records) {
    auto bits = llvm::map_to_vector(groups, [&](const StateGroup &group) {
      return collector.concatenate(
          llvm::map_to_vector(group.slots, [](SlotAttr slot) {
            return Collector::Channel(slot, slot.getCount());
          }));
    });
    state = commitState(b, host, ranks, groups, bits);
  }
  terminator->insertOperands(terminator->getNumOperands(), state);
}

void Threader::run() {
  for (auto &[entry, ops] : users)
    thread(entry, ops);
  module->setAttr(kStateLayoutAttr,
                  describeLayout(groups, ranks.mesh, updates));
  reportTraffic(module, {}, ranks.note);
}

namespace {
struct ThreadState final
    : fp8::impl::WithHost<fp8::impl::ThreadStateBase<ThreadState>> {

  void runOnOperation() override {
    auto entries = getEntries();
    if (entries.empty())
      return;
    Threader threader(getOperation(), entries, *getHost());
    if (failed(threader.collect()))
      return signalPassFailure();
    if (!threader.hasSlots())
      return markAllAnalysesPreserved();
    threader.run();
  }
};
} // namespace
