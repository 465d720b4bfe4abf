#include "fp8/Analysis/Fragment.h"
#include "fp8/Transforms/Passes.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/JSON.h"

namespace mlir::fp8 {
#define GEN_PASS_DEF_THREADSTATE
#include "fp8/Transforms/Passes.h.inc"
} // namespace mlir::fp8

using namespace mlir;
using namespace mlir::fp8;

namespace {
/// The slots that share an update rule, and so three state arguments.
struct Group {
  SmallVector<SlotAttr> slots;
  int64_t count = 0;
  Value scale, history, steps;
};

/// The amax bits of some slots, each as a vector with one i32 for each state.
using Observations = llvm::MapVector<SlotAttr, Value>;

class Threader {
public:
  Threader(func::FuncOp entry, const Host &host)
      : entry(entry), host(host),
        builder(host.makeBuilder(&entry.front().back())), b(*builder) {}

  LogicalResult collect();
  bool hasSlots() const { return !groups.empty(); }
  void run();

private:
  LogicalResult addSlot(Operation *op, SlotAttr slot);
  Group &getGroup(SlotAttr slot) {
    bool isApart = entry->getParentOp()->hasAttr(kTrainingAttr) &&
                   slot.getRole() == TensorRole::Grad;
    return groups[{slot.getUpdate(), isApart}];
  }
  Value appendState(ArrayRef<int64_t> shape, Type element);

  void replaceRead(ReadScaleOp op);
  Value observe(RecordAmaxOp op);
  Observations gather(Block &block);
  void gatherFrom(Operation *op, Observations &outer);
  Value concatenate(ArrayRef<SlotAttr> slots, const Observations &observations);
  void combine(Observations &observations, SlotAttr slot, Value bits);
  std::string describeLayout() const;

  func::FuncOp entry;
  const Host &host;
  std::unique_ptr<HostBuilder> builder;
  HostBuilder &b;
  llvm::MapVector<std::pair<UpdateAttr, int>, Group> groups;
  DenseMap<SlotAttr, int64_t> offsets;
  /// The sites that have a slot, for each role of a tensor.
  llvm::StringSet<> names[3];
  SmallVector<ReadScaleOp> reads;
  bool updates = false;
};
} // namespace

LogicalResult Threader::addSlot(Operation *op, SlotAttr slot) {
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
  Group &group = getGroup(slot);
  if (!offsets.try_emplace(slot, group.count).second)
    return success();
  group.slots.push_back(slot);
  group.count += slot.getCount();
  for (int64_t i : llvm::seq(slot.getCount()))
    if (!names[unsigned(slot.getRole())].insert(slot.getSite(i)).second)
      return op->emitOpError()
             << "expects one slot for each site and tensor, but '"
             << slot.getSite(i) << "' has two";
  return success();
}

LogicalResult Threader::collect() {
  WalkResult result =
      entry->getParentOp()->walk([&](Operation *op) -> WalkResult {
        if (auto read = dyn_cast<ReadScaleOp>(op))
          return addSlot(op, reads.emplace_back(read).getSlot());
        auto record = dyn_cast<RecordAmaxOp>(op);
        updates |= bool(record);
        return record ? addSlot(op, record.getSlot()) : success();
      });
  if (!groups.empty() && entry->getParentOp()->hasAttr(kStateLayoutAttr))
    return emitError(entry.getLoc(),
                     "the module has its state already, and cannot take more");
  return failure(result.wasInterrupted());
}

Value Threader::appendState(ArrayRef<int64_t> shape, Type element) {
  Type type = RankedTensorType::get(shape, element);
  DictionaryAttr mark = b.getDictionaryAttr({{kStateAttr, b.getUnitAttr()}});
  (void)entry.insertArgument(entry.getNumArguments(), type, mark,
                             b.getUnknownLoc());
  (void)entry.insertResult(entry.getNumResults(), type, mark);
  return entry.getArguments().back();
}

void Threader::replaceRead(ReadScaleOp op) {
  SlotAttr slot = op.getSlot();
  b.setInsertionPoint(op);
  Value scales = host.bringInScope(b, getGroup(slot).scale);
  scales =
      b.slice(scales, offsets[slot], Size(b.getIndexAttr(slot.getCount())));
  if (int64_t part = op.getType().getNumElements(); op.getIndex())
    scales = b.readEntry(
        b.reshape(scales, ArrayRef<int64_t>{slot.getCount() / part, part}),
        op.getIndex());
  op.replaceAllUsesWith(b.reshape(scales, op.getType().getShape()));
  op.erase();
}

void Threader::combine(Observations &observations, SlotAttr slot, Value bits) {
  Value &known = observations[slot];
  known = known ? b.max(known, bits) : bits;
}

Value Threader::observe(RecordAmaxOp op) {
  b.setInsertionPoint(op);
  int64_t count = op.getSlot().getCount(),
          part = op.getAmax().getType().getNumElements();
  Value bits =
      b.reshape(b.bitcast(op.getAmax(), b.getI32Type()), ArrayRef(part));
  if (!op.getIndex())
    return bits;
  Value none = b.zeros({count / part, part}, b.getI32Type());
  return b.reshape(b.writeEntry(none, bits, op.getIndex()), ArrayRef(count));
}

Value Threader::concatenate(ArrayRef<SlotAttr> slots,
                            const Observations &observations) {
  return b.concatenate(
      llvm::map_to_vector(slots,
                          [&](SlotAttr slot) {
                            Value bits = observations.lookup(slot);
                            return bits ? bits
                                        : b.zeros(slot.getCount(),
                                                  b.getI32Type());
                          }),
      0);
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
    all = b.reduceMax(
        b.gatherResult(op, [&] { return yield(op->getRegion(0).front()); }), 0);
  } else {
    int64_t count = 0;
    for (SlotAttr slot : slots)
      count += slot.getCount();
    b.setInsertionPoint(op);
    all =
        b.addCarries(op, b.zeros(count, b.getI32Type()), [&](ValueRange soFar) {
          return SmallVector<Value>{
              b.max(soFar[0], yield(host.getLoopBody(op)))};
        })[0];
  }
  int64_t start = 0;
  for (SlotAttr slot : slots) {
    combine(outer, slot,
            b.slice(all, start, Size(b.getIndexAttr(slot.getCount()))));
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

std::string Threader::describeLayout() const {
  llvm::json::Array described;
  for (const auto &[key, group] : groups) {
    UpdateAttr update = key.first;
    llvm::json::Array slots;
    for (SlotAttr slot : group.slots) {
      for (int64_t i : llvm::seq(slot.getCount()))
        slots.push_back(
            llvm::json::Object{{"site", slot.getSite(i)},
                               {"tensor", stringifyTensorRole(slot.getRole())},
                               {"format", stringifyFormat(slot.getFormat())}});
    }
    described.push_back(llvm::json::Object{
        {"history_len", update.getHistoryLen()}, {"slots", std::move(slots)}});
  }
  return llvm::formatv("{0}", llvm::json::Value(llvm::json::Object{
                                  {"version", 1},
                                  {"updates", updates},
                                  {"groups", std::move(described)}}));
}

static DenseElementsAttr getTargets(const Group &group) {
  SmallVector<float> targets;
  for (SlotAttr slot : group.slots)
    targets.append(slot.getCount(),
                   std::ldexp(getLargest(slot.getFormat()), -slot.getMargin()));
  return DenseElementsAttr::get(cast<ShapedType>(group.scale.getType()),
                                ArrayRef(targets));
}

void Threader::run() {
  for (auto &[key, group] : groups) {
    UpdateAttr update = key.first;
    group.scale = appendState(group.count, b.getF32Type());
    group.history =
        appendState({group.count, update.getHistoryLen()}, b.getF32Type());
    group.steps = appendState(group.count, b.getI32Type());
  }
  for (ReadScaleOp read : reads)
    replaceRead(read);
  Observations observations = gather(entry.front());

  auto module = cast<ModuleOp>(entry->getParentOp());
  int64_t replicas = host.getDevices(module).replicas;
  Operation *terminator = &entry.front().back();
  b.setInsertionPoint(terminator);
  for (auto &[key, group] : groups) {
    UpdateAttr update = key.first;
    SmallVector<Value> state{group.scale, group.history, group.steps};
    if (updates) {
      Value bits = concatenate(group.slots, observations);
      if (replicas > 1)
        bits = b.maxOverReplicas(bits, replicas);
      Value amax = b.bitcast(bits, b.getF32Type()),
            targets = b.constant(getTargets(group));
      state = UpdateScaleOp::create(b, ValueRange(state).getTypes(),
                                    group.scale, group.history, group.steps,
                                    amax, targets, update)
                  .getResults();
    }
    terminator->insertOperands(terminator->getNumOperands(), state);
  }
  module->setAttr(kStateLayoutAttr, b.getStringAttr(describeLayout()));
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
