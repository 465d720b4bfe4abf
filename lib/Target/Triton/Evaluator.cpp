#include "Evaluator.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::fp8;
using namespace mlir::fp8::triton;

//===----------------------------------------------------------------------===//
// Values
//===----------------------------------------------------------------------===//

Evaluator::Division Evaluator::divide(Value value) const {
  const KernelSignature::Shape &shape = signature.shapes.at(value);
  Axis rows{getRowSize(signature), BlockShape::kWhole},
      cols{getColumnSize(signature), BlockShape::kWhole};
  if (!shape.empty()) {
    rows = shape.end()[-2];
    cols = shape.back();
  }
  auto count = [&](Axis axis) {
    return axis.block
               ? std::max<int64_t>(writer.getLength(axis.size) / axis.block, 1)
               : 1;
  };
  auto side = [&](Axis axis) {
    return axis.block ? axis.block : writer.getLength(axis.size);
  };
  return {count(rows), side(rows), count(cols), side(cols),
          !rows.block && !cols.block};
}

/// A single row or column is loaded as a vector. As a matrix, Triton would move
/// whole tiles through shared memory to suit its layout.
static Term load(Writer &writer, unsigned buffer) {
  ArrayRef<Axis> shape = writer.getShape(buffer);
  if (shape.empty() || !shape.back().block == !shape.end()[-2].block)
    return writer.load("x", buffer, writer.accessTile(buffer));
  auto indices = llvm::map_to_vector(
      shape, [&](Axis axis) { return writer.getIndices(axis); });
  Term vector = writer.load("x", buffer, writer.access(buffer, indices));
  vector.text += shape.back().block ? "[None, :]" : "[:, None]";
  return vector;
}

/// `scales` must broadcast to `codes`.
static Term dequantize(Writer &writer, DequantizeOp op, const Term &codes,
                       const Term &scales) {
  auto formula = [&](ImplicitLocOpBuilder &b, ValueRange in) {
    Value code = b.createOrFold<arith::BitcastOp>(b.getI8Type(), in[0]);
    Value value = buildDequantize(
        b, code, in[1], getFormat(op.getInput().getType()), Casts::Native);
    if (Type type = op.getType().getElementType(); !type.isF32())
      value = arith::TruncFOp::create(b, type, value);
    return SmallVector<Value>{value};
  };
  return writer.apply("v", {codes, scales}, formula)[0];
}

Term Evaluator::get(Value value) {
  if (has(value))
    return terms.at(value);
  if (auto argument = dyn_cast<BlockArgument>(value)) {
    define(value, load(writer, argument.getArgNumber()));
  } else {
    llvm::TypeSwitch<Operation *>(value.getDefiningOp())
        .Case<ScaleOp, QuantizeOp, TransposeOp, PadOp, BroadcastOp>(
            [&](auto op) { compute(op); })
        .Case([&](DequantizeOp op) {
          Term codes = get(op.getInput());
          define(op, dequantize(writer, op, codes, spread(op.getScaleInv())));
        })
        .Case<AmaxOp, ReduceOp>(
            [&](auto op) { reduce(op, getReducible(op), divide(value)); })
        .Default([&](Operation *op) { compute(op); });
  }
  return terms.at(value);
}

void Evaluator::prepareColumns(ArrayRef<Value> roots) {
  for (Value value : getSources(roots))
    if (!variesAlong(signature, value, getColumnSize(signature)) &&
        !value.getDefiningOp<AmaxOp>())
      get(value);
}

void Evaluator::read(ArrayRef<Value> roots) {
  for (Value value : getSources(llvm::filter_to_vector(
           roots, [&](Value root) { return !has(root); })))
    if (isa<BlockArgument>(value))
      get(value);
}

Term Evaluator::getWide(Value matrix) {
  Term term = get(matrix);
  Term &wide = widened[matrix];
  if (!wide.type)
    wide = term.type == f32
               ? term
               : Term{writer.let("wide", term.text + ".to(tl.float32)"), f32};
  return wide;
}

void Evaluator::compute(Operation *op) {
  SmallVector<Term> operands;
  for (Value operand : op->getOperands())
    operands.push_back(get(operand));
  define(op->getResult(0), writer.compute("v", op, operands));
}

void Evaluator::compute(BroadcastOp op) {
  Term term = get(op.getInput());
  Division division = divide(op);
  if (!division.isScalar)
    term.text = writer.let("v", subst("tl.broadcast_to({0}, ({1}, {2}))",
                                      term.text, division.rows, division.cols));
  define(op, term);
}

void Evaluator::compute(ScaleOp op) {
  SmallVector<Term> operands;
  for (Value operand : getNeededOperands(op))
    operands.push_back(get(operand));
  if (isSpeculative(op))
    operands.push_back(writer.getSeenAmax(op));
  SmallVector<Term> results = writer.apply(
      "scale", operands, [&](ImplicitLocOpBuilder &b, ValueRange in) {
        Scales scales = buildScale(b, op, in);
        return SmallVector<Value>{scales.scale, scales.scaleInv};
      });
  define(op.getScale(), results[0]);
  define(op.getScaleInv(), results[1]);
}

/// `scales`, in a shape that broadcasts to the tile.
Term Evaluator::spread(Value scales) {
  auto [rows, height, cols, width, isScalar] = divide(scales);
  Term term = get(scales);
  // An axis with one block, or with a block for each element, needs no work.
  height = rows > 1 ? height : 1;
  width = cols > 1 ? width : 1;
  if (height * width == 1)
    return term;
  std::string spread =
      subst("tl.reshape(tl.broadcast_to({0}[:, None, :, None], ({1}, {2}, {3}, "
            "{4})), ({5}, {6}))",
            term.text, rows, height, cols, width, rows * height, cols * width);
  return {writer.let("spread", spread), term.type};
}

/// With NaN for each infinity. Casts and their amaxes all read this one value,
/// so no second copy of the tile stays in registers.
static std::string hideInfinities(StringRef wide) {
  return subst("tl.fma({0}, 0.0, {0})", wide);
}

void Evaluator::compute(QuantizeOp op) {
  auto quantize = [&](ImplicitLocOpBuilder &b, ValueRange in) {
    return SmallVector<Value>{buildQuantize(
        b, in[0], in[1], getFormat(op.getType()), Casts::Saturating)};
  };
  Term input{hideInfinities(getWide(op.getInput()).text), f32};
  define(op,
         writer.apply("codes", {input, spread(op.getScale())}, quantize)[0]);
}

static Term clearPastEnd(Writer &writer, Term codes, Axis last) {
  codes.text = writer.let(
      "padded", subst("tl.where({0}[None, :] < {1}, {2}, tl.full((), 0, {3}))",
                      writer.getIndices(last), writer.getOwnName(last.size),
                      codes.text, spell(codes.type)));
  return codes;
}

void Evaluator::compute(TransposeOp op) {
  Term term = get(op.getInput());
  if (!divide(op).isScalar)
    term.text = writer.let("transposed", "tl.trans(" + term.text + ")");
  if (op.getGroups())
    term = clearPastEnd(writer, term, signature.shapes.at(op).back());
  define(op, term);
}

/// A tile's sides are multiples of 16, so the last tile covers the padding.
void Evaluator::compute(PadOp op) {
  define(op, clearPastEnd(writer, get(op.getInput()),
                          signature.shapes.at(op).back()));
}

//===----------------------------------------------------------------------===//
// Reductions
//===----------------------------------------------------------------------===//

namespace {
struct Combiner {
  /// Along an axis, and between two tensors.
  const char *along, *between;
  const char *neutral, *type;
};
} // namespace

static bool isMaximum(Operation *op) {
  auto reduce = dyn_cast<ReduceOp>(op);
  return reduce && reduce.getKind() == ReduceKind::Max;
}

/// The GPU's float maximum skips NaN and keeps subnormals, in one instruction.
/// That suits an amax. A maximum must keep NaN, so it compares integer keys.
static Combiner getCombiner(Operation *op) {
  if (isMaximum(op))
    return {"tl.max", "tl.maximum({0}, {1})", "-0x7F800001", "tl.int32"};
  if (isa<AmaxOp>(op))
    return {"tl.max", "tl.maximum({0}, {1})", "0.0", "tl.float32"};
  return {"tl.sum", "{0} + {1}", "0.0", "tl.float32"};
}

/// Turns the bits of floats into integers of the same order, and back.
static std::string flipNegatives(StringRef bits) {
  return subst("{0} ^ ({0} >> 31 & 0x7FFFFFFF)", bits);
}

/// The tile of what `op` combines, which is neutral outside the domain.
std::string Evaluator::getReducible(Operation *op) {
  Value input = op->getOperand(0);
  std::string elements = getWide(input).text;
  // The maximum skips NaN.
  if (isa<AmaxOp>(op))
    elements = "tl.abs(" + hideInfinities(elements) + ")";
  if (isMaximum(op)) {
    std::string bits =
        writer.let("bits", bitcast(elements, writer.builder.getI32Type()));
    elements = subst("tl.where({0} == {0}, {1}, 0x7FC00000)", elements,
                     flipNegatives(bits));
  } else if (isa<BlockArgument>(input)) {
    return elements;
  }
  return subst("tl.where({0}, {1}, {2})", writer.getInside(), elements,
               getCombiner(op).neutral);
}

void Evaluator::reduce(Operation *op, std::string elements, Division division) {
  auto [rows, height, cols, width, isScalar] = division;
  const char *along = getCombiner(op).along;
  if (isScalar)
    elements = subst("{0}({1})", along, elements);
  if (!isScalar && width > 1)
    elements = subst(cols == 1 ? "{0}({1}, 1, keep_dims=True)"
                               : "{0}(tl.reshape({1}, ({2}, {3}, {4})), 2)",
                     along, elements, rows * height, cols, width);
  if (!isScalar && height > 1)
    elements = subst(rows == 1 ? "{0}({1}, 0, keep_dims=True)"
                               : "{0}(tl.reshape({1}, ({2}, {3}, {4})), 1)",
                     along, elements, rows, height, cols);
  Term result{writer.let("reduced", elements), f32};
  if (isMaximum(op))
    result.text = writer.let("max", bitcast(flipNegatives(result.text), f32));
  // Only blocks that hold nothing finite need the formula.
  if (isa<AmaxOp>(op))
    result = writer.apply(
        "amax", result, [&](ImplicitLocOpBuilder &b, ValueRange in) {
          return SmallVector<Value>{
              arith::BitcastOp::create(b, f32, buildMagnitude(b, in[0]))};
        })[0];
  define(op->getResult(0), result);
}

Evaluator::Fold Evaluator::startFold(Operation *op, int64_t step) {
  // One thread holds all the elements of a vector.
  int64_t run =
      std::min(writer.plan.multiples[getColumnSize(signature)], kLeastVector);
  Combiner combiner = getCombiner(op);
  std::string partials = writer.let(
      "partials", subst("tl.full(({0}, {1}), {2}, {3})",
                        writer.getLength(getRowSize(signature)), step / run,
                        combiner.neutral, combiner.type));
  return {op, partials, run, step};
}

void Evaluator::addToFold(const Fold &fold) {
  Combiner combiner = getCombiner(fold.op);
  std::string elements = getReducible(fold.op);
  if (fold.run > 1)
    elements = subst("{0}(tl.reshape({1}, ({2}, {3}, {4})), 2)", combiner.along,
                     elements, writer.getLength(getRowSize(signature)),
                     fold.step / fold.run, fold.run);
  writer.line(fold.partials + " = " +
              subst(combiner.between, fold.partials, elements));
}

void Evaluator::finishFold(const Fold &fold) {
  Division division = divide(fold.op->getResult(0));
  division.width = fold.step / fold.run;
  reduce(fold.op, fold.partials, division);
}

//===----------------------------------------------------------------------===//
// Outputs
//===----------------------------------------------------------------------===//

/// Whether `output` may share the buffer of an input that it is not computed
/// from. One thread could then write an element that another has yet to read.
/// The barrier against that stops Triton from pipelining a persistent loop.
bool Evaluator::mayOverwriteUnread(Value output) const {
  auto pairs =
      output.getParentBlock()->getParentOp()->getAttrOfType<DenseI64ArrayAttr>(
          kInPlaceAttr);
  if (!pairs)
    return false;
  int64_t result = llvm::find(signature.buffers, output) -
                   signature.buffers.begin() - signature.numInputs;
  SetVector<Value> sources = getSources(output);
  for (int64_t i = 0; i + 1 < pairs.size(); i += 2)
    if (pairs[i] == result && llvm::none_of(sources, [&](Value source) {
          auto argument = dyn_cast<BlockArgument>(source);
          return argument && argument.getArgNumber() == pairs[i + 1];
        }))
      return true;
  return false;
}

void Evaluator::write(ArrayRef<Value> outputs) {
  read(outputs);
  if (llvm::any_of(outputs, [&](Value v) { return mayOverwriteUnread(v); }))
    writer.line("tl.debug_barrier()");
  // Storing at once frees the registers for the next result.
  for (Value output : outputs)
    store(output);
}

void Evaluator::store(Value output) {
  Term term = get(output);
  unsigned buffer =
      llvm::find(signature.buffers, output) - signature.buffers.begin();
  Access access = writer.accessTile(buffer);
  // The sizes along which several tiles see the same entry.
  SmallVector<unsigned> shared;
  for (Axis axis : signature.domain)
    if (!variesAlong(signature, output, axis.size))
      shared.push_back(axis.size);

  auto amax = output.getDefiningOp<AmaxOp>();
  if (!shared.empty() && amax && !isRowReduction(amax)) {
    // Magnitudes order as their bits do, and an integer maximum is one atomic.
    writer.clearFirst(buffer);
    writer.line(subst(
        "tl.atomic_max(tl.cast({0}, tl.pointer_type(tl.int32)), {1}, {2}, "
        "sem=\"relaxed\")",
        access.pointers, bitcast(term.text, writer.builder.getI32Type()),
        access.getMask()));
    return;
  }
  for (unsigned size : shared)
    access.conditions.push_back(writer.getTile(size) + " == 0");
  writer.store(buffer, access, term);
}
