#include "Collector.h"
#include "Devices/StateGroups.h"
#include "fp8/Analysis/Flow.h"

using namespace mlir;
using namespace mlir::fp8;

LogicalResult Collector::checkPlace(Operation *op, func::FuncOp entry,
                                    const Host &host) {
  for (Operation *inner = op; inner->getParentOp() != entry;
       inner = inner->getParentOp()) {
    Operation *parent = inner->getParentOp();
    OpKind kind = host.getKind(parent);
    if (!isControlFlow(kind) ||
        (kind == OpKind::Loop &&
         inner->getBlock() != &host.getLoopBody(parent)))
      return op->emitOpError("must be in the entry function, or in the body of "
                             "one of its loops, branches or per-device ops");
  }
  return success();
}

/// Gives each device that the builder's block runs on an entry with `vector`.
Value Collector::spread(Value vector) {
  Spread axes = ranks.getSpread(b.getBlock());
  int64_t count = typeOf(vector).getNumElements();
  return b.broadcast(b.reshape(vector, joinAxes(Axes(axes.size(), 1), count)),
                     b.getSizes(joinAxes(axes, count)));
}

Value Collector::none(int64_t count) {
  return b.zeros(joinAxes(ranks.getSpread(b.getBlock()), count),
                 b.getI32Type());
}

void Collector::combine(Figures &figures, Channel channel, Value bits) {
  Value &known = figures[channel];
  known = known ? b.max(known, bits) : bits;
}

void Collector::add(Operation *op, Channel channel, Value figures,
                    Value index) {
  b.setInsertionPoint(op);
  int64_t part = typeOf(figures).getNumElements();
  Value bits = b.bitcast(figures, b.getI32Type());
  if (index)
    bits = b.writeEntry(b.zeros({channel.second / part, part}, b.getI32Type()),
                        b.reshape(bits, ArrayRef(part)), index);
  noted[op] = {channel, spread(bits)};
}

Value Collector::concatenate(ArrayRef<Channel> channels,
                             const Figures &figures) {
  auto parts = llvm::map_to_vector(channels, [&](Channel channel) {
    Value bits = figures.lookup(channel);
    return bits ? bits : none(channel.second);
  });
  return b.concatenate(parts, typeOf(parts.front()).getRank() - 1);
}

/// Brings the figures in the regions of `op` out as one more result.
void Collector::gatherFrom(Operation *op, Figures &outer) {
  DenseMap<Block *, Figures> inner;
  llvm::SetVector<Channel> channels;
  for (Region &region : op->getRegions()) {
    Figures found = gather(region.front());
    channels.insert_range(llvm::make_first_range(found));
    inner[&region.front()] = std::move(found);
  }
  if (channels.empty())
    return;
  auto yield = [&](Block &block) {
    return concatenate(channels.getArrayRef(), inner[&block]);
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
    b.setInsertionPoint(op);
    int64_t count = llvm::sum_of(llvm::make_second_range(channels), int64_t(0));
    all = b.addCarries(op, none(count), [&](ValueRange soFar) {
      return SmallVector<Value>{b.max(soFar[0], yield(host.getLoopBody(op)))};
    })[0];
  }
  int64_t start = 0;
  for (Channel channel : channels) {
    combine(outer, channel, takePart(b, all, start, channel.second));
    start += channel.second;
  }
}

Collector::Figures Collector::gather(Block &block) {
  Figures figures;
  for (Operation &op : llvm::make_early_inc_range(block)) {
    if (auto found = noted.find(&op); found != noted.end()) {
      b.setInsertionPoint(&op);
      combine(figures, found->second.first, found->second.second);
      // A new op may get its address.
      noted.erase(found);
      op.erase();
    } else if (isControlFlow(host.getKind(&op))) {
      gatherFrom(&op, figures);
    }
  }
  return figures;
}
