#include "StateGroups.h"
#include "Traffic.h"
#include "fp8/Dialect/FP8/IR/Findings.h"

using namespace mlir;
using namespace mlir::fp8;

Attribute fp8::describeLayout(ArrayRef<StateGroup> groups, const Mesh &mesh,
                              bool updates) {
  MLIRContext *context = groups.front().update.getContext();
  SmallVector<Attribute> described;
  for (const StateGroup &group : groups) {
    SmallVector<Attribute> slots;
    SmallVector<StringRef> axes;
    for (auto [name, size] : llvm::zip(mesh.names, group.sharing.own))
      if (size > 1)
        axes.push_back(name);
    for (int64_t rank : llvm::seq(group.getRanks())) {
      std::string suffix = axes.empty() ? "" : "@" + std::to_string(rank);
      for (SlotAttr slot : group.slots)
        for (int64_t i : llvm::seq(slot.getCount()))
          slots.push_back(
              Record(context)
                  .set("site", slot.getSite(i) + suffix)
                  .set("tensor", stringifyTensorRole(slot.getRole()))
                  .set("format", stringifyFormat(slot.getFormat())));
    }
    Record fields(context);
    fields.set("history_len", group.update.getHistoryLen()).set("slots", slots);
    if (!axes.empty())
      fields.set("ranks", group.getRanks()).set("axes", axes);
    described.push_back(fields);
  }
  return Record(context)
      .set("version", 1)
      .set("updates", updates)
      .set("groups", described);
}

static DenseElementsAttr getTargets(const StateGroup &group, Type type) {
  SmallVector<float> targets;
  for (SlotAttr slot : group.slots)
    targets.append(slot.getCount(),
                   std::ldexp(getLargest(slot.getFormat()), -slot.getMargin()));
  return DenseElementsAttr::get(cast<ShapedType>(type), ArrayRef(targets));
}

namespace {
struct Updater {
  void reduce(MutableArrayRef<Value> bits);
  SmallVector<Value> update(ValueRange state, MutableArrayRef<Value> bits);
  SmallVector<Value> updatePerDevice(ValueRange state, ValueRange bits);

  HostBuilder &b;
  const Host &host;
  const Ranks &ranks;
  ArrayRef<StateGroup> groups;
  ModuleOp module;
  SmallVector<Transfer, 1> transfers = {};
};
} // namespace

/// Takes each group's vector to its maximum over devices, with one collective
/// for all groups that the same devices share.
void Updater::reduce(MutableArrayRef<Value> bits) {
  int64_t replicas = host.getDevices(module).replicas;
  BitVector isDone(groups.size());
  for (int first = 0; first >= 0; first = isDone.find_first_unset()) {
    Sharing sharing = groups[first].sharing;
    SmallVector<size_t> alike;
    for (auto [i, group] : llvm::enumerate(groups)) {
      if (group.sharing.isLike(sharing)) {
        sharing.add(group.sharing);
        isDone.set(alike.emplace_back(i));
      }
    }
    bool spansMesh = llvm::product_of(sharing.reduced) > 1,
         spansReplicas = replicas > 1 && sharing.spansReplicas;
    if (!spansMesh && !spansReplicas)
      continue;
    Value all = b.concatenate(
        llvm::map_to_vector(alike, [&](size_t i) { return bits[i]; }), 0);
    auto note = [&](Value reduced) {
      transfers.push_back(Transfer::ofAmax(
          *ranks.collectives->read(reduced.getDefiningOp()), host));
      return reduced;
    };
    if (spansMesh)
      all = note(
          ranks.collectives->maxOverAxes(b, all, ranks.mesh, sharing.reduced));
    if (spansReplicas)
      all = note(b.maxOverReplicas(all, replicas));
    int64_t start = 0;
    for (size_t i : alike) {
      bits[i] = takePart(b, all, start, groups[i].count);
      start += groups[i].count;
    }
  }
}

/// The next state of one device, from a vector of bits for each group.
SmallVector<Value> Updater::update(ValueRange state,
                                   MutableArrayRef<Value> bits) {
  reduce(bits);
  SmallVector<Value> next;
  for (auto [i, group] : llvm::enumerate(groups)) {
    ValueRange old = state.slice(3 * i, 3);
    Value amax = b.bitcast(bits[i], b.getF32Type()),
          targets = b.constant(getTargets(group, amax.getType()));
    llvm::append_range(next, UpdateScaleOp::create(b, old.getTypes(), old[0],
                                                   old[1], old[2], amax,
                                                   targets, group.update)
                                 .getResults());
  }
  return next;
}

/// The same on every device of the mesh, from spread bits.
SmallVector<Value> Updater::updatePerDevice(ValueRange state, ValueRange bits) {
  SmallVector<Value> inputs;
  for (auto [i, value] : llvm::enumerate(state)) {
    const StateGroup &group = groups[i / 3];
    inputs.push_back(
        b.reshape(value, joinAxes(joinAxes(group.sharing.own, group.count),
                                  typeOf(value).getShape().drop_front())));
  }
  SmallVector<Type> types(ValueRange(inputs).getTypes());
  llvm::append_range(inputs, bits);
  auto reshapeLike = [&](ValueRange values, ValueRange models, size_t skip) {
    SmallVector<Value> results;
    for (auto [value, model] : llvm::zip(values, models))
      results.push_back(
          b.reshape(value, typeOf(model).getShape().drop_front(skip)));
    return results;
  };
  ValueRange results = ranks.collectives->buildPerDevice(
      b, ranks.mesh, inputs, types, [&](ValueRange local) {
        SmallVector<Value> plain =
            reshapeLike(local, local, ranks.mesh.sizes.size());
        return reshapeLike(
            update(ArrayRef(plain).take_front(state.size()),
                   MutableArrayRef(plain).drop_front(state.size())),
            local, 0);
      });
  return reshapeLike(results, state, 0);
}

SmallVector<Value> fp8::commitState(HostBuilder &b, const Host &host,
                                    const Ranks &ranks,
                                    ArrayRef<StateGroup> groups,
                                    MutableArrayRef<Value> bits) {
  SmallVector<Value> state;
  for (const StateGroup &group : groups)
    state.append(group.state);
  auto module = b.getBlock()->getParent()->getParentOfType<ModuleOp>();
  Updater updater{b, host, ranks, groups, module};
  state = ranks.mesh.sizes.empty() ? updater.update(state, bits)
                                   : updater.updatePerDevice(state, bits);
  reportTraffic(module, updater.transfers, "");
  return state;
}
