// A cast: each program reads one tile of the wide matrix and writes all that
// depends on it. Every value is a matrix with one entry for each of its blocks
// in the tile, or a scalar if a single block covers the whole matrix.

#include "Writer.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::fp8;
using namespace mlir::fp8::triton;

namespace {

/// How blocks divide a tile: `rows` by `cols` of them, each `height` by
/// `width`.
struct Division {
  int64_t rows, height, cols, width;
  bool isScalar;
};

class CastEmitter {
public:
  explicit CastEmitter(Writer &writer)
      : writer(writer), signature(writer.signature),
        f32(writer.builder.getF32Type()) {}

  void emit(KernelOp kernel) {
    writer.distribute(signature.sizes.size());
    for (unsigned buffer = 0; buffer < signature.numInputs; ++buffer)
      read(buffer);
    for (Operation &op : kernel.getRegion().front().without_terminator()) {
      llvm::TypeSwitch<Operation *>(&op)
          .Case<AmaxOp, ScaleOp, QuantizeOp, TransposeOp>(
              [&](auto op) { compute(op); })
          .DefaultUnreachable("not an op of a cast");
      // Writing at once frees the registers for the next result.
      for (auto [buffer, value] : llvm::enumerate(signature.buffers))
        if (value.getDefiningOp() == &op)
          write(buffer);
    }
  }

private:
  Division divide(Value value) const {
    const KernelSignature::Shape &shape = signature.shapes.at(value);
    unsigned last = signature.sizes.size() - 1;
    Axis rows{last - 1, BlockShape::kWhole}, cols{last, BlockShape::kWhole};
    if (!shape.empty()) {
      rows = shape.end()[-2];
      cols = shape.back();
    }
    ArrayRef<int64_t> tile = writer.plan.tile;
    int64_t height = rows.block ? rows.block : tile[rows.size];
    int64_t width = cols.block ? cols.block : tile[cols.size];
    return {tile[rows.size] / height, height, tile[cols.size] / width, width,
            !rows.block && !cols.block};
  }

  void read(unsigned buffer) {
    terms[signature.buffers[buffer]] =
        writer.load("x", buffer, writer.accessTile(buffer));
  }

  Term getWide(Value matrix) {
    Term &wide = widened[matrix], &term = terms[matrix];
    if (!wide.type)
      wide = term.type == f32
                 ? term
                 : Term{writer.let("wide", term.text + ".to(tl.float32)"), f32};
    return wide;
  }

  /// The GPU's float maximum skips NaN and keeps subnormals, in one
  /// instruction. So only the maxima need the formula, for blocks that hold
  /// nothing but NaN.
  void compute(AmaxOp op) {
    auto [rows, height, cols, width, isScalar] = divide(op);
    std::string peak = "tl.abs(" + getWide(op.getInput()).text + ")";
    if (isScalar)
      peak = subst("tl.max({0})", peak);
    if (!isScalar && width > 1)
      peak = subst("tl.max(tl.reshape({0}, ({1}, {2}, {3})), 2)", peak,
                   rows * height, cols, width);
    if (!isScalar && height > 1)
      peak = subst("tl.max(tl.reshape({0}, ({1}, {2}, {3})), 1)", peak, rows,
                   height, cols);
    Term largest{writer.let("peak", peak), f32};
    terms[op] = writer.apply(
        "amax", largest, [&](ImplicitLocOpBuilder &b, ValueRange in) {
          return SmallVector<Value>{
              arith::BitcastOp::create(b, f32, buildMagnitude(b, in[0]))};
        })[0];
  }

  void compute(ScaleOp op) {
    SmallVector<Term> results =
        writer.apply("scale", terms.at(op.getInput()),
                     [&](ImplicitLocOpBuilder &b, ValueRange in) {
                       Scales scales = buildScale(b, op, in[0]);
                       return SmallVector<Value>{scales.scale, scales.scaleInv};
                     });
    terms[op.getScale()] = results[0];
    terms[op.getScaleInv()] = results[1];
  }

  /// `scales`, in a shape that broadcasts to the tile.
  Term spread(Value scales) {
    auto [rows, height, cols, width, isScalar] = divide(scales);
    Term term = terms.at(scales);
    // An axis with one block, or with a block for each element, needs no work.
    height = rows > 1 ? height : 1;
    width = cols > 1 ? width : 1;
    if (height * width == 1)
      return term;
    std::string spread = subst(
        "tl.reshape(tl.broadcast_to({0}[:, None, :, None], ({1}, {2}, {3}, "
        "{4})), ({5}, {6}))",
        term.text, rows, height, cols, width, rows * height, cols * width);
    return {writer.let("spread", spread), term.type};
  }

  void compute(QuantizeOp op) {
    terms[op] = writer.apply(
        "codes", {getWide(op.getInput()), spread(op.getScale())},
        [&](ImplicitLocOpBuilder &b, ValueRange in) {
          return SmallVector<Value>{buildQuantize(
              b, in[0], in[1], getFormat(op.getType()), Casts::Saturating)};
        })[0];
  }

  void compute(TransposeOp op) {
    Term term = terms.at(op.getInput());
    if (!divide(op).isScalar)
      term.text = writer.let("transposed", "tl.trans(" + term.text + ")");
    terms[op] = term;
  }

  /// The sizes along which several programs see the same entry of `buffer`.
  SmallVector<unsigned> getSharedSizes(unsigned buffer) const {
    auto sizes = llvm::to_vector(llvm::seq<unsigned>(signature.sizes.size()));
    for (Axis axis : writer.getShape(buffer))
      if (axis.block != BlockShape::kWhole)
        llvm::erase(sizes, axis.size);
    return sizes;
  }

  void write(unsigned buffer) {
    Value value = signature.buffers[buffer];
    Access access = writer.accessTile(buffer);
    SmallVector<unsigned> shared = getSharedSizes(buffer);
    if (!shared.empty() && value.getDefiningOp<AmaxOp>()) {
      // Magnitudes order as their bits do, and an integer maximum is one
      // atomic.
      writer.clearFirst(buffer);
      writer.line(subst(
          "tl.atomic_max(tl.cast({0}, tl.pointer_type(tl.int32)), {1}, {2}, "
          "sem=\"relaxed\")",
          access.pointers,
          bitcast(terms.at(value).text, writer.builder.getI32Type()),
          access.getMask()));
      return;
    }
    for (unsigned size : shared)
      access.conditions.push_back(writer.getTile(size) + " == 0");
    writer.store(buffer, access, terms.at(value));
  }

  Writer &writer;
  const KernelSignature &signature;
  Type f32;
  DenseMap<Value, Term> terms, widened;
};

} // namespace

void triton::emitCast(Writer &writer, KernelOp kernel) {
  CastEmitter(writer).emit(kernel);
}
