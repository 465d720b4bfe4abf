// A program works inside one group of an expert's rows. Its tiles count from
// the group's first row. Ends that fall can spoil results, but reach no other
// memory.

#include "Writer.h"

using namespace mlir;
using namespace mlir::fp8;
using namespace mlir::fp8::triton;

std::string Writer::getOwnName(unsigned size) const {
  bool isDepth =
      signature.groups && signature.dot && signature.sizes[size].name == 'K';
  return getName(size) + (isRagged(size) || isDepth ? "_own" : "");
}

void Writer::enterRowGroup() {
  unsigned size = signature.raggedSize;
  auto write = [&](const char *text) {
    return subst(
        text, getName(size), lengths[size],
        getParameter(cast<BlockArgument>(signature.groups).getArgNumber()));
  };
  // Group g has the tiles from `start // height + g` on.
  line("group = 0");
  nest("for G_step in range(0, G, 128):", [&] {
    line("each = G_step + tl.arange(0, 128)");
    line(write("ends = tl.minimum(tl.maximum(tl.load({2} + each, each < G, 0), "
               "0), {0})"));
    line(write("group += tl.sum(((ends // {1} + each < {0}_tile) & (each < "
               "G)).to(tl.int32))"));
  });
  line(write("start = tl.minimum(tl.maximum(tl.load({2} + group - 1, group > "
             "0, 0), 0), {0})"));
  line(write("end = tl.minimum(tl.maximum(tl.load({2} + group, group < G, "
             "{0}), start), {0})"));
  line(write("{0}_own = end - start"));
  line(write("{0}_tile = tl.maximum({0}_tile - start // {1} - group, 0)"));
  line("origin = start");
  // The last group has no weight, and multiplies nothing.
  if (signature.dot)
    line(write("K_own = tl.where((group < G) & (M_tile * {1} < M_own), K, 0)"));
}

void Writer::enterDepthGroup() {
  std::string ends =
      getParameter(cast<BlockArgument>(signature.groups).getArgNumber());
  line("group = B_tile");
  line(subst("start = tl.minimum(tl.maximum(tl.load({0} + group - 1, group > "
             "0, 0), 0), K)",
             ends));
  line(subst("end = tl.minimum(tl.maximum(tl.load({0} + group), start), K)",
             ends));
  line(subst("origin = tl.minimum(start // {0} + group, K // {0}) * {0}",
             signature.getDepthSlot()));
  // The zeros that follow a group let it be read as whole vectors.
  line("K_own = tl.minimum((end - start + 15) // 16 * 16, K - origin)");
}

std::string Writer::getOwnExtent(unsigned buffer, Axis axis) const {
  std::string own = getOwnName(axis.size);
  if (own == getName(axis.size) || getExtent(buffer, axis) != getExtent(axis))
    return getExtent(buffer, axis);
  if (axis.unit)
    return subst("(end // {0} - start // {0} + 1) * {1}", axis.getSpan(),
                 axis.unit);
  return axis.block == 1
             ? own
             : subst("({0} + {1}) // {2}", own, axis.block - 1, axis.block);
}

/// Of the current group and the buffer's part; empty for 0.
std::string Writer::getFirstEntry(unsigned buffer, size_t index) const {
  Axis axis = getShape(buffer)[index];
  KernelOp::Part part = signature.getPart(signature.buffers[buffer]);
  if (part.index > 0 && part.axis == int64_t(index))
    return subst("{0} * {1}", part.index, getName(axis.size));
  if (signature.sizes[axis.size].name == 'G')
    return "tl.minimum(group, G - 1)";
  if (int64_t span = axis.getSpan(); axis.unit)
    return span ? subst("(start // {0} + group) * {1}", span, axis.unit)
                : "group";
  if (!isRagged(axis.size) || axis.block == BlockShape::kWhole)
    return "";
  return axis.block == 1 ? "origin" : subst("origin // {0}", axis.block);
}
