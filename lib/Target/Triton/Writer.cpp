#include "Writer.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace mlir::fp8;
using namespace mlir::fp8::triton;

/// A type's names in Triton: in code, and in a signature.
static std::pair<StringRef, StringRef> getNames(Type type) {
  if (type.isF32())
    return {"tl.float32", "fp32"};
  if (type.isBF16())
    return {"tl.bfloat16", "bf16"};
  if (type.isF16())
    return {"tl.float16", "fp16"};
  if (isa<Float8E4M3FNType>(type))
    return {"tl.float8e4nv", "fp8e4nv"};
  if (isa<Float8E5M2Type>(type))
    return {"tl.float8e5", "fp8e5"};
  switch (cast<IntegerType>(type).getWidth()) {
  case 1:
    return {"tl.int1", "i1"};
  case 8:
    return {"tl.int8", "i8"};
  case 16:
    return {"tl.int16", "i16"};
  case 32:
    return {"tl.int32", "i32"};
  }
  llvm::report_fatal_error("a GPU kernel holds an integer of unknown width");
}

StringRef triton::spell(Type type) { return getNames(type).first; }

std::string triton::bitcast(StringRef value, Type type) {
  return subst("tl.cast({0}, {1}, bitcast=True)", value, spell(type));
}

std::string Access::getMask() const {
  if (conditions.empty())
    return "None";
  return "(" + llvm::join(conditions, ") & (") + ")";
}

//===----------------------------------------------------------------------===//
// Lines
//===----------------------------------------------------------------------===//

Writer::Writer(KernelOp kernel, const KernelSignature &signature,
               const Plan &plan, const Gpu &architecture)
    : signature(signature), plan(plan), architecture(architecture),
      builder(kernel.getContext()), loc(kernel.getLoc()), lengths(plan.tile) {
  for (unsigned size = 0; size < lengths.size(); ++size) {
    positions.push_back(getName(size) + "_tile");
    uses[positions.back()] = 1;
  }
  if (!signature.speculative.empty())
    skipNeedlessRun();
  llvm::StringSet<> counted;
  for (unsigned buffer = 0; buffer < signature.buffers.size(); ++buffer)
    for (Axis axis : getShape(buffer))
      if ((axis.block > 1 || axis.unit) &&
          counted.insert(getExtent(axis)).second)
        line(getExtent(axis) + " = " + countBlocks(axis));
  for (unsigned buffer = 0; buffer < signature.buffers.size(); ++buffer) {
    if (!isPadded(signature.buffers[buffer]))
      continue;
    Axis last = getShape(buffer).back();
    if (counted.insert(getExtent(buffer, last)).second)
      line(subst("{0} = ({1}) * {2}", getExtent(buffer, last),
                 countBlocks({last.size, PadOp::kMultiple}), PadOp::kMultiple));
  }
}

/// A second run ends at once, unless an amax overrules a stored scale.
void Writer::skipNeedlessRun() {
  auto read = [&](StringRef hint, Value value, StringRef mask) {
    unsigned buffer =
        llvm::find(signature.buffers, value) - signature.buffers.begin();
    return Term{let(hint, subst("tl.load({0}{1})", getParameter(buffer), mask)),
                builder.getF32Type()};
  };
  line("needed = again == 0");
  for (ScaleOp scale : signature.speculative) {
    seen[scale] = read("seen", scale.getAmax(), ", again != 0, -1.0");
    Term overrules = apply(
        "overrules", {read("stored", scale.getInput(), ""), seen[scale]},
        [&](ImplicitLocOpBuilder &b, ValueRange in) {
          return SmallVector<Value>{buildOverrules(b, scale, in[0], in[1])};
        })[0];
    line("needed |= " + overrules.text);
  }
  line("if not needed:");
  line("    return");
}

void Writer::line(const Twine &content) {
  text.append(4 * size_t{depth}, ' ');
  text += (content + "\n").str();
}

void Writer::nest(const Twine &header, function_ref<void()> body) {
  line(header);
  llvm::SaveAndRestore outerDepth(depth, depth + 1);
  body();
}

std::string Writer::let(StringRef hint, const Twine &value) {
  unsigned earlier = uses[hint]++;
  std::string name = earlier ? subst("{0}{1}", hint, earlier) : hint.str();
  line(name + " = " + value);
  return name;
}

void Writer::focus(unsigned size, int64_t length, std::string position,
                   function_ref<void()> body) {
  llvm::SaveAndRestore outerLength(lengths[size], length);
  llvm::SaveAndRestore outerPosition(positions[size], std::move(position));
  body();
}

void Writer::loop(unsigned size, int64_t length, Stretch stretch,
                  function_ref<void()> body) {
  if (stretch == Stretch::Tile && lengths[size] == length)
    return body();
  bool isPart = stretch == Stretch::Tile && lengths[size] != BlockShape::kWhole;
  std::string name = getName(size),
              count = subst("{0}", lengths[size] / length);
  if (!isPart)
    count = let(name + "_steps", countTiles(size, length));
  // Or Triton would keep a second copy of the epilogue, for a loop of no steps.
  if (plan.isPersistent)
    line(subst("tl.assume({0} > 0)", count));
  // Naming the stages here pipelines every load, not only a dot's operands.
  std::string position = subst("{0}_step{1}", name, uses[name + "_step"]++);
  line(subst("for {0} in tl.range({1}, num_stages={2}):", position, count,
             plan.stages));
  llvm::SaveAndRestore outerDepth(depth, depth + 1);
  if (isPart)
    position = let(name + "_tile",
                   subst("{0} * {1} + {2}", getTile(size), count, position));
  if (stretch == Stretch::AxisBackwards)
    position = let(name + "_tile", subst("{0} - 1 - {1}", count, position));
  focus(size, length, position, body);
}

std::string Writer::annotate(unsigned buffer) const {
  StringRef element = getNames(getStoredType(buffer)).second;
  SmallVector<int64_t> box = getBox(buffer);
  if (box.empty())
    return subst("*{0}", element);
  return subst("tensordesc<{0}[{1}]>", element, llvm::iterator_range(box));
}

std::string Writer::getSource(StringRef entry) const {
  std::string source = subst("import triton\nimport triton.language as tl\n\n\n"
                             "{0}@triton.jit\ndef {1}(\n",
                             defineFunctions(functions), entry);
  for (unsigned buffer = 0; buffer < signature.buffers.size(); ++buffer) {
    SmallVector<std::string> extents;
    for (Axis axis : getShape(buffer))
      extents.push_back(getExtent(buffer, axis));
    source += subst("    {0}: \"{1}\",  # [{2}]\n", getParameter(buffer),
                    annotate(buffer), llvm::join(extents, ", "));
  }
  for (auto [size, multiple] : llvm::enumerate(plan.multiples))
    source +=
        subst("    {0}: \"i32\",{1}\n", getName(size),
              multiple > 1 ? subst("  # a multiple of {0}", multiple) : "");
  if (!signature.speculative.empty())
    source += "    again: \"i32\",\n";
  return source +
         subst("):\n    # {0}, {1}\n", architecture.getName(), plan.getName()) +
         text;
}

//===----------------------------------------------------------------------===//
// Tiles
//===----------------------------------------------------------------------===//

std::string Writer::getName(unsigned size) const {
  return {signature.sizes[size].name};
}

std::string Writer::getExtent(Axis axis) const {
  if (axis.unit)
    return subst("{0}_slots_{1}_{2}", getName(axis.size), axis.getSpan(),
                 axis.unit);
  if (axis.block == BlockShape::kWhole)
    return "1";
  if (axis.block == 1)
    return getName(axis.size);
  return subst("{0}_by_{1}", getName(axis.size), axis.block);
}

std::string Writer::getExtent(unsigned buffer, Axis axis) const {
  bool isLonger = isPadded(signature.buffers[buffer]) &&
                  axis.size == getShape(buffer).back().size;
  return getExtent(axis) + (isLonger ? "_padded" : "");
}

std::string Writer::countBlocks(Axis axis) const {
  if (axis.unit)
    return subst(axis.getSpan() ? "({0} // {1} + {2} + 1) * {3}" : "{2} + 1",
                 getName(axis.size), axis.getSpan(),
                 getName(signature.groupsSize), axis.unit);
  // Not tl.cdiv, which overflows on sizes near 2^31.
  bool exact = plan.multiples[axis.size] % axis.block == 0;
  return subst(exact ? "{0} // {1}" : "{0} // {1} + tl.minimum({0} % {1}, 1)",
               getName(axis.size), axis.block);
}

// An empty axis has one tile, all masked. So a cast still writes its scales,
// and no path skips a loop: ptxas serializes wgmma if one joins the loop's
// exit.
std::string Writer::countTiles(unsigned size, int64_t length) const {
  if (length == BlockShape::kWhole)
    return "1";
  return subst("tl.maximum({0} - 1, 0) // {1} + 1", getOwnName(size), length);
}

void Writer::distribute(unsigned count, int64_t group,
                        function_ref<void()> body) {
  distributed = count;
  SmallVector<std::string> counts;
  for (unsigned size = 0; size < count; ++size) {
    counts.push_back(getTile(size) + "s");
    line(counts.back() + " = " +
         (isRagged(size) ? countBlocks({size, lengths[size], 1})
                         : countTiles(size, lengths[size])));
  }
  // In one flat loop, a tile's first loads overlap the previous epilogue.
  if (plan.isPersistent)
    line(subst("for turn in tl.range(tl.program_id(0), {0}, "
               "tl.num_programs(0){1}):",
               llvm::join(counts, " * "),
               signature.groups ? "" : ", flatten=True"));
  llvm::SaveAndRestore outerDepth(depth, depth + plan.isPersistent);
  line(plan.isPersistent ? "program = turn" : "program = tl.program_id(0)");
  locate(count, group);
  if (signature.groups)
    signature.raggedSize < count ? enterRowGroup() : enterDepthGroup();
  body();
}

void Writer::locate(unsigned count, int64_t group) {
  if (group > 1) {
    std::string rows = getName(count - 2), cols = getName(count - 1);
    if (count > 2) {
      line(subst("{0} = program // ({1}_tiles * {2}_tiles)", getTile(0), rows,
                 cols));
      line(subst("program %= {0}_tiles * {1}_tiles", rows, cols));
    }
    line(subst("band = program // ({0} * {1}_tiles) * {0}", group, cols));
    line(subst("height = tl.minimum({0}_tiles - band, {1})", rows, group));
    line(subst("program -= band * {0}_tiles", cols));
    line(rows + "_tile = band + program % height");
    line(cols + "_tile = program // height");
    return;
  }
  for (unsigned size = count - 1; size > 0; --size) {
    line(subst("{0} = program % {0}s", getTile(size)));
    line(subst("program //= {0}s", getTile(size)));
  }
  line(getTile(0) + " = program");
}

llvm::json::Object Writer::getLaunch() const {
  using llvm::json::Array;
  Array axes;
  for (unsigned size = 0; size < distributed; ++size)
    axes.push_back(
        describeAxis(signature, {size, plan.tile[size], isRagged(size)}));
  return llvm::json::Object{{"grid", Array{std::move(axes), Array(), Array()}},
                            {"zero", Array(cleared)}};
}

std::string Writer::getIndices(Axis axis) const {
  if (axis.block == BlockShape::kWhole)
    return "";
  if (signature.sizes[axis.size].name == 'B')
    return getTile(axis.size);
  return subst("({0} * {1} + tl.arange(0, {1}))", getTile(axis.size),
               lengths[axis.size] / axis.block);
}

//===----------------------------------------------------------------------===//
// Buffers
//===----------------------------------------------------------------------===//

std::string Writer::getParameter(unsigned buffer) const {
  return buffer < signature.numInputs
             ? subst("in{0}", buffer)
             : subst("out{0}", buffer - signature.numInputs);
}

Type Writer::getStoredType(unsigned buffer) const {
  Type type = getElementTypeOrSelf(signature.buffers[buffer]);
  return isa<Float8E8M0FNUType>(type) ? IntegerType::get(type.getContext(), 8)
                                      : type;
}

Access Writer::access(unsigned buffer, ArrayRef<std::string> indices) const {
  Access access;
  std::string outer, inner;
  KernelOp::Part part = signature.getPart(signature.buffers[buffer]);
  for (auto [place, axis, own] : llvm::enumerate(getShape(buffer), indices)) {
    std::string index = getFirstEntry(buffer, place);
    if (axis.block != BlockShape::kWhole &&
        signature.sizes[axis.size].name != 'G') {
      access.conditions.push_back(own + " < " + getOwnExtent(buffer, axis));
      index = index.empty() ? own : subst("({0} + {1})", index, own);
    }
    if (index.empty())
      continue;
    std::string extent = getExtent(buffer, axis);
    if (part.count > 1 && part.axis == int64_t(place))
      extent += subst(" * {0}", part.count);
    // Each size fits 32 bits, but a product of sizes may not.
    if (!outer.empty())
      outer = subst("({0} + {1}) * {2}", outer, inner, extent);
    else if (!inner.empty())
      outer = subst("tl.cast({0}, tl.int64) * {1}", inner, extent);
    inner = index;
  }
  access.pointers = getParameter(buffer);
  for (const std::string &offset : {outer, inner})
    if (!offset.empty())
      access.pointers += " + " + offset;
  return access;
}

SmallVector<std::string> Writer::getTileIndices(ArrayRef<Axis> shape) const {
  SmallVector<std::string> indices;
  for (Axis axis : shape)
    indices.push_back(getIndices(axis));
  if (indices.size() == 1)
    indices.back() += "[:, None]";
  if (indices.size() > 1) {
    indices.end()[-2] += "[:, None]";
    indices.back() += "[None, :]";
  }
  return indices;
}

Access Writer::accessTile(unsigned buffer) const {
  return access(buffer, getTileIndices(getShape(buffer)));
}

std::string Writer::getInside() const {
  Access inside;
  for (auto [axis, index] :
       llvm::zip_equal(signature.domain, getTileIndices(signature.domain)))
    inside.conditions.push_back(index + " < " + getOwnName(axis.size));
  return inside.getMask();
}

SmallVector<int64_t> Writer::getBox(unsigned buffer) const {
  if (!plan.usesDescriptors)
    return {};
  Value value = signature.buffers[buffer];
  if (auto attention = dyn_cast_or_null<AttentionOp>(signature.attention)) {
    auto along = [&](char size) { return plan.tile[signature.findSize(size)]; };
    if (value == attention.getK())
      return {1, along('S'), along('D')};
    if (value == attention.getV())
      return {1, along('E'), along('S')};
    return {};
  }
  DotOp dot = signature.dot;
  if (value != dot.getLhs() && value != dot.getRhs())
    return {};
  return llvm::map_to_vector(getShape(buffer), [&](Axis axis) {
    return axis.size == getColumnSize(signature) ? plan.dotWidth
                                                 : plan.tile[axis.size];
  });
}

Term Writer::load(StringRef hint, unsigned buffer, const Access &access) {
  Type type = getStoredType(buffer);
  std::string arguments = access.pointers;
  if (!access.conditions.empty())
    arguments +=
        subst(", {0}, {1}", access.getMask(), type.isInteger() ? "0" : "0.0");
  return {let(hint, "tl.load(" + arguments + ")"), type};
}

void Writer::store(unsigned buffer, const Access &access, const Term &value) {
  Type type = getStoredType(buffer);
  std::string stored = value.text;
  if (value.type != type)
    stored = value.type.isInteger()
                 ? bitcast(stored, type)
                 : subst("tl.cast({0}, {1})", stored, spell(type));
  line(subst("tl.store({0}, {1}, {2})", access.pointers, stored,
             access.getMask()));
}

void Writer::storeTile(Value result, const Term &value) {
  for (auto [buffer, held] : llvm::enumerate(signature.buffers))
    if (held == result)
      store(buffer, accessTile(buffer), value);
}
