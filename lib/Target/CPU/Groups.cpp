// A task works inside one group of an expert's rows, which it then sees as a
// whole matrix. Ends that fall can spoil results, but reach no other memory.

#include "Emitter.h"

namespace mlir::fp8::cpu {

Expr Emitter::countGroupTiles(int64_t height) {
  return allSizes[signature.raggedSize] / height +
         allSizes[signature.groupsSize] + 1;
}

Expr Emitter::getRoom(int64_t span) const {
  return (groupEnd / span - groupStart / span + 1) * span;
}

static Expr loadEnd(Pointer ends, Expr group) {
  Emitter &e = group.getEmitter();
  return max((ends + group).load(), 0).to(e.i64);
}

/// The group's first entry, where the first of its elements is at `origin`.
Expr Emitter::getFirstEntry(KernelSignature::Axis axis, Expr origin) {
  // The last group has no weight, and multiplies nothing.
  if (axis.size == signature.groupsSize && signature.domain.size() == 2)
    return min(group, allSizes[axis.size] - 1);
  if (axis.size != signature.raggedSize)
    return index(0);
  if (int64_t span = axis.getSpan(); axis.unit)
    return (span ? groupStart / span + group : group) * axis.unit;
  return axis.block ? origin / axis.block : index(0);
}

void Emitter::enterGroup(Expr origin) {
  for (auto [value, own, all] :
       llvm::zip_equal(signature.buffers, buffers, allBuffers)) {
    Expr offset = index(0);
    for (auto [i, axis] : llvm::enumerate(signature.shapes.at(value)))
      offset = offset * getLength(value, i) + getFirstEntry(axis, origin);
    own = value == signature.groups ? all : all + offset;
  }
}

Expr Emitter::enterGroupOfTile(Expr tile, int64_t height) {
  Expr rows = allSizes[signature.raggedSize],
       count = allSizes[signature.groupsSize];
  Pointer ends = getInput(signature.groups), found = variable(index(0));
  // Group g has the tiles from `start / height + g` on.
  loop(count, [&](Expr i) {
    Expr next = min(loadEnd(ends, i), rows) / height + i + 1;
    found.store(select(tile < next, found.load(), i + 1));
  });
  group = found.load();
  groupStart =
      select(group == 0, 0, min(loadEnd(ends, max(group - 1, 0)), rows));
  groupEnd = max(select(group == count, rows,
                        min(loadEnd(ends, min(group, count - 1)), rows)),
                 groupStart);
  sizes[signature.raggedSize] = groupEnd - groupStart;
  if (unsigned k = signature.findSize('K'); signature.dot)
    sizes[k] = select(group == count, 0, allSizes[k]);
  enterGroup(groupStart);
  return (tile - groupStart / height - group) * height;
}

void Emitter::enterDepthGroup(Expr index) {
  Pointer ends = getInput(signature.groups);
  Expr depth = allSizes[signature.raggedSize];
  int64_t slot = signature.getDepthSlot();
  group = index;
  groupStart = select(group == 0, 0, loadEnd(ends, max(group - 1, 0)));
  groupEnd = max(loadEnd(ends, group), groupStart);
  Expr origin = min((groupStart / slot + group) * slot, depth);
  sizes[signature.raggedSize] = min(groupEnd - groupStart, depth - origin);
  enterGroup(origin);
}

} // namespace mlir::fp8::cpu
