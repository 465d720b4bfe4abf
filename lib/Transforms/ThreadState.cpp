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
/// The amax bits of some slots, with one i32 for each state along the last
/// axis. They are spread, so that no device hears of another's before the end.
using Observations = llvm::MapVector<SlotAttr, Value>;

class Threader {
public:
  Threader(func::FuncOp entry, const Host &host)
      : entry(entry), module(cast<ModuleOp>(entry->getParentOp())), host(host),
        builder(host.makeBuilder(&entry.front().back())), b(*builder) {}

  LogicalResult collect();
  bool hasSlots() const { return !groups.empty(); }
  void run();

private:
  LogicalResult checkPlace(Operation *op) const;
  LogicalResult addSlot(Operation *op);
  void appendState(StateGroup &group);

  void replaceRead(ReadScaleOp op);
  Value observe(RecordAmaxOp op);
  Observations gather(Block &block);
  void gatherFrom(Operation *op, Observations &outer);
  Value spread(Value vector);
  Value none(int64_t count);
  Value concatenate(ArrayRef<SlotAttr> slots, const Observations &observations);
  void combine(Observations &observations, SlotAttr slot, Value bits);

  func::FuncOp entry;
  ModuleOp module;
  const Host &host;
  std::unique_ptr<HostBuilder> builder;
  HostBuilder &b;
  Ranks ranks;
  SmallVector<StateGroup, 1> groups;
  /// Each slot's group, and its first row there.
  DenseMap<SlotAttr, std::pair<size_t, int64_t>> places;
  /// The sites that have a slot, for each role of a tensor.
  llvm::StringSet<> names[3];
  SmallVector<ReadScaleOp> reads;
  bool updates = false;
};
} // namespace

LogicalResult Threader::checkPlace(Operation *op) const {
  for (Operation *inner = op; inner->getParentOp() != entry;
       inner = inner->getParentOp()) {
    Operation *parent = inner->getParentOp();
    OpKind kind = host.getKind(parent);
    if (kind != OpKind::Branch && kind != OpKind::PerDevice &&
        (kind != OpKind::Loop ||
         inner->getBlock() != &host.getLoopBody(parent)))
      return op->emitOpError("must be in the entry function, or in the body of "
                             "one of its loops, branches or per-device ops");
  }
  return success();
}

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
    if (auto read = dyn_cast<ReadScaleOp>(op))
      reads.push_back(read);
    updates |= isa<RecordAmaxOp>(op);
    return checkPlace(uses.emplace_back(op));
  });
  if (placed.wasInterrupted())
    return failure();
  if (!uses.empty() && module->hasAttr(kStateLayoutAttr))
    return emitError(entry.getLoc(),
                     "the module has its state already, and cannot take more");
  FailureOr<Ranks> found = Ranks::find(uses, host);
  if (failed(found))
    return failure();
  ranks = std::move(*found);
  return success(llvm::all_of(
      uses, [&](Operation *op) { return succeeded(addSlot(op)); }));
}

void Threader::appendState(StateGroup &group) {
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

/// Gives each device that the builder's block runs on an entry with `vector`.
Value Threader::spread(Value vector) {
  Spread axes = ranks.getSpread(b.getBlock());
  int64_t count = typeOf(vector).getNumElements();
  return b.broadcast(b.reshape(vector, joinAxes(Axes(axes.size(), 1), count)),
                     b.getSizes(joinAxes(axes, count)));
}

Value Threader::none(int64_t count) {
  return b.zeros(joinAxes(ranks.getSpread(b.getBlock()), count),
                 b.getI32Type());
}

void Threader::combine(Observations &observations, SlotAttr slot, Value bits) {
  Value &known = observations[slot];
  known = known ? b.max(known, bits) : bits;
}

Value Threader::observe(RecordAmaxOp op) {
  b.setInsertionPoint(op);
  int64_t count = op.getSlot().getCount(),
          part = op.getAmax().getType().getNumElements();
  Value bits = b.bitcast(op.getAmax(), b.getI32Type());
  if (op.getIndex())
    bits = b.writeEntry(b.zeros({count / part, part}, b.getI32Type()),
                        b.reshape(bits, ArrayRef(part)), op.getIndex());
  return spread(bits);
}

Value Threader::concatenate(ArrayRef<SlotAttr> slots,
                            const Observations &observations) {
  auto parts = llvm::map_to_vector(slots, [&](SlotAttr slot) {
    Value bits = observations.lookup(slot);
    return bits ? bits : none(slot.getCount());
  });
  return b.concatenate(parts, typeOf(parts.front()).getRank() - 1);
}

/// Brings the records in the regions of `op` out as one more result.
void Threader::gatherFrom(Operation *op, Observations &outer) {
  DenseMap<Block *, Observations> inner;
  llvm::SetVector<SlotAttr> slots;
  for (Region &region : op->getRegions()) {
    Observations found = gather(region.front());
    slots.insert_range(llvm::make_first_range(found));
    inner[&region.front()] = std::move(found);
  }
  if (slots.empty())
    return;
  auto yield = [&](Block &block) {
    return concatenate(slots.getArrayRef(), inner[&block]);
  };

  Value all;
  if (host.getKind(op) == OpKind::Branch) {
    all = b.addResult(op, yield);
  } else if (host.getKind(op) == OpKind::PerDevice) {
    Block &body = op->getRegion(0).front();
    auto yieldBody = [&] { return yield(body); };
    all = ranks.getSpread(&body).empty()
              ? spread(b.reduceMax(b.gatherResult(op, yieldBody), 0))
              : ranks.collectives->addSpreadResult(b, op, yieldBody);
  } else {
    int64_t count = 0;
    for (SlotAttr slot : slots)
      count += slot.getCount();
    b.setInsertionPoint(op);
    all = b.addCarries(op, none(count), [&](ValueRange soFar) {
      return SmallVector<Value>{b.max(soFar[0], yield(host.getLoopBody(op)))};
    })[0];
  }
  int64_t start = 0;
  for (SlotAttr slot : slots) {
    combine(outer, slot, takePart(b, all, start, slot.getCount()));
    start += slot.getCount();
  }
}

Observations Threader::gather(Block &block) {
  Observations observations;
  for (Operation &op : llvm::make_early_inc_range(block)) {
    if (auto record = dyn_cast<RecordAmaxOp>(op)) {
      combine(observations, record.getSlot(), observe(record));
      record.erase();
    } else if (llvm::is_contained(
                   {OpKind::Loop, OpKind::Branch, OpKind::PerDevice},
                   host.getKind(&op))) {
      gatherFrom(&op, observations);
    }
  }
  return observations;
}

void Threader::run() {
  SmallVector<Value> state;
  for (StateGroup &group : groups) {
    appendState(group);
    state.append(group.state);
  }
  for (ReadScaleOp read : reads)
    replaceRead(read);
  Observations observations = gather(entry.front());

  Operation *terminator = &entry.front().back();
  b.setInsertionPoint(terminator);
  if (updates) {
    auto bits = llvm::map_to_vector(groups, [&](const StateGroup &group) {
      return concatenate(group.slots, observations);
    });
    state = commitState(b, host, ranks, groups, bits);
  }
  terminator->insertOperands(terminator->getNumOperands(), state);
  module->setAttr(kStateLayoutAttr,
                  b.getStringAttr(describeLayout(groups, ranks.mesh, updates)));
  reportTraffic(module, {}, ranks.note);
}

namespace {
struct ThreadState final
    : fp8::impl::WithHost<fp8::impl::ThreadStateBase<ThreadState>> {

  void runOnOperation() override {
    func::FuncOp entry = getEntry();
    if (!entry)
      return;
    const Host *host = getHost();
    Threader threader(entry, *host);
    if (failed(threader.collect()))
      return signalPassFailure();
    if (!threader.hasSlots())
      return markAllAnalysesPreserved();
    threader.run();
  }
};
} // namespace
