// A product: a program walks K for a tile of the result, then takes that tile
// through the epilogue, some columns at a time.

#include "Evaluator.h"
#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;
using namespace mlir::fp8;
using namespace mlir::fp8::triton;

namespace {

/// Programs that run together then share eight rows of tiles and a few columns,
/// which stay in L2.
constexpr int64_t kGroupRows = 8;

struct Operand {
  StringRef name;
  /// Buffers.
  unsigned codes, scales;
  /// The size that its rows run along: M or N.
  unsigned size;
  Format format;
  BlockShape block;
  /// Turns a vector with an entry for each row into one along the result.
  StringRef placement;
};

class ProductEmitter {
public:
  ProductEmitter(Writer &writer, DotOp dot)
      : writer(writer), plan(writer.plan), dot(dot),
        k(writer.signature.findSize('K')),
        lhs{"lhs",
            getBuffer(dot.getLhs()),
            getBuffer(dot.getLhsScaleInv()),
            k - 2,
            getFormat(dot.getLhs().getType()),
            BlockShape::get(dot.getLhsBlockAttr()),
            "[:, None]"},
        rhs{"rhs",
            getBuffer(dot.getRhs()),
            getBuffer(dot.getRhsScaleInv()),
            k - 1,
            getFormat(dot.getRhs().getType()),
            BlockShape::get(dot.getRhsBlockAttr()),
            "[None, :]"} {}

  void emit() {
    if (plan.splits > 1)
      return emitSplit();
    for (int64_t done = 0; done < plan.tile[rhs.size]; done += plan.dotWidth)
      sums.push_back(
          writer.let("acc", subst("tl.zeros(({0}, {1}), tl.float32)",
                                  plan.tile[lhs.size], plan.dotWidth)));
    writer.loop(k, plan.tile[k], Stretch::Axis, [&] {
      std::string codes = loadCodes(lhs);
      forEachPart(plan.dotWidth,
                  [&](size_t index) { accumulate(sums[index], codes); });
    });
    finish();
  }

private:
  static unsigned getBuffer(Value input) {
    return cast<BlockArgument>(input).getArgNumber();
  }

  /// The parts of K are a batch of dots, which Triton spreads over the warps.
  /// They are added in the program, so the order of each sum is fixed.
  void emitSplit() {
    int64_t depth = plan.tile[k] / plan.splits;
    std::string sum = writer.let(
        "acc", subst("tl.zeros(({0}, {1}, {2}), tl.float32)", plan.splits,
                     plan.tile[lhs.size], plan.tile[rhs.size]));
    writer.loop(k, plan.tile[k], Stretch::Axis, [&] {
      std::string part = writer.let(
          "part", subst("({0} * {1} + tl.arange(0, {1}))[:, None, None]",
                        writer.getTile(k), plan.splits));
      auto load = [&](const Operand &operand, StringRef rows, StringRef along) {
        std::string ks =
            subst("({0} * {1} + tl.arange(0, {1}){2})", part, depth, along);
        return writer
            .load(operand.name, operand.codes,
                  access(operand.codes,
                         writer.getIndices({operand.size, 1}) + rows.str(), ks))
            .text;
      };
      auto loadScale = [&](const Operand &operand, StringRef rows) {
        return widenScales(writer.load(
            "inverse", operand.scales,
            access(operand.scales, getScaleRows(operand) + rows.str(), part)));
      };
      constexpr StringLiteral down = "[None, :, None]",
                              across = "[None, None, :]";
      std::string a = load(lhs, down, across), b = load(rhs, across, down);
      if (plan.accumulation == Accumulation::Direct)
        return writer.line(subst("{2} = tl.dot({0}, {1}, {2})", a, b, sum));
      std::string left = loadScale(lhs, down), right = loadScale(rhs, across);
      writer.line(subst("{4} = tl.fma(tl.dot({0}, {1}), {2} * {3}, {4})", a, b,
                        left, right, sum));
    });
    sums.push_back(writer.let("acc", subst("tl.sum({0}, 0)", sum)));
    finish();
  }

  std::string widenScales(const Term &stored) {
    auto widen = [](ImplicitLocOpBuilder &b, ValueRange in) {
      return SmallVector<Value>{buildWidenScale(b, in[0])};
    };
    return writer.apply("inverse", stored, widen)[0].text;
  }

  /// Writes `body` once for each `width` of the tile's columns.
  void forEachPart(int64_t width, function_ref<void(size_t)> body) {
    int64_t count = plan.tile[rhs.size] / width;
    for (int64_t index = 0; index < count; ++index) {
      std::string position = writer.getTile(rhs.size);
      if (count > 1)
        position = writer.let("N_tile",
                              subst("{0} * {1} + {2}", position, count, index));
      writer.focus(rhs.size, width, position, [&] { body(index); });
    }
  }

  /// The entries at `row` and `col` of this program's batch entry.
  Access access(unsigned buffer, const std::string &row,
                const std::string &col) const {
    SmallVector<std::string> indices{writer.getTile(0), row, col};
    // Scales may have K first.
    if (const auto &shape = writer.getShape(buffer);
        !shape.empty() && shape.back().size != k)
      std::swap(indices[1], indices[2]);
    return writer.access(
        buffer, ArrayRef(indices).take_back(writer.getShape(buffer).size()));
  }

  /// For each row of the tile, its row of scales.
  std::string getScaleRows(const Operand &operand) const {
    std::string rows = writer.getIndices({operand.size, 1});
    return operand.block.rows > 1
               ? subst("({0} // {1})", rows, operand.block.rows)
               : rows;
  }

  /// If K is whole steps, only an empty K can put a step out of bounds.
  void relaxMask(Access &step) const {
    if (plan.multiples[k] == plan.tile[k] && writer.signature.raggedSize != k)
      step.conditions.back() = writer.getOwnName(k) + " > 0";
  }

  /// A descriptor gives zeros outside its matrix. It cannot describe an empty
  /// one, and claims one row for that, so the copy starts after it.
  std::string copyCodes(const Operand &operand) {
    bool isBatched = writer.getShape(operand.codes).size() == 3;
    int64_t rows = writer.getLength(operand.size);
    std::string entry = isBatched ? writer.getTile(0) + ", " : "",
                first = subst("{0} * {1}", writer.getTile(operand.size), rows),
                depth = subst("{0} * {1}", writer.getTile(k), plan.tile[k]);
    if (int64_t part =
            writer.signature.getPart(writer.signature.buffers[operand.codes])
                .index)
      first += subst(" + {0} * N", part);
    // The rows of the next group only reach results that are not stored.
    if (dot.hasGroupedRows() && isBatched)
      entry = "group, ";
    else if (dot.hasGroupedRows())
      first += " + origin";
    else if (dot.hasGroupedDepth())
      depth += " + origin";
    std::string codes = subst(
        "{0}.load([{1}tl.where(({2} > 0) & (K > 0){3}, {4}, 1), {5}])",
        writer.getParameter(operand.codes), entry, writer.getName(operand.size),
        isBatched && !dot.getGroups() ? " & (B > 0)" : "", first, depth);
    if (isBatched)
      codes = subst("tl.reshape({0}, ({1}, {2}))", codes, rows, plan.tile[k]);
    return writer.let(operand.name, codes);
  }

  std::string loadCodes(const Operand &operand) {
    if (plan.usesDescriptors)
      return copyCodes(operand);
    Access tile = writer.accessTile(operand.codes);
    relaxMask(tile);
    Term codes = writer.load(operand.name, operand.codes, tile);
    if (!widensCodes(dot))
      return codes.text;
    auto widen = [&](ImplicitLocOpBuilder &b, ValueRange in) {
      Value code = b.createOrFold<arith::BitcastOp>(b.getI8Type(), in[0]);
      Value value = buildDecode(b, code, operand.format, Casts::Native);
      return SmallVector<Value>{
          arith::TruncFOp::create(b, b.getBF16Type(), value)};
    };
    return writer.apply(operand.name, codes, widen)[0].text;
  }

  /// The inverse scales of block `col` of K, as f32, in a shape that broadcasts
  /// to the result's tile.
  std::string loadScales(const Operand &operand, const std::string &col) {
    int64_t tile = writer.getLength(operand.size);
    bool isUniform = operand.block.rows % tile == 0;
    std::string rows = isUniform
                           ? subst("({0} // {1})", writer.getTile(operand.size),
                                   operand.block.rows / tile)
                           : getScaleRows(operand);
    std::string scales = widenScales(writer.load(
        "inverse", operand.scales, access(operand.scales, rows, col)));
    return isUniform ? scales : scales + operand.placement.str();
  }

  /// Two factors that apply the scales of all of K, one after the other. The
  /// scales multiply each other, so that a large and a small one cancel, unless
  /// that leaves f32's normal range.
  std::string loadGuardedFactors() {
    std::string left = loadScales(lhs, ""), right = loadScales(rhs, ""),
                both = writer.let("factors", left + " * " + right);
    std::string fits = writer.let(
        "fits", subst("({0} >= 1.17549436e-38) & ({0} <= 3.4e38)", both));
    return writer.let("first",
                      subst("tl.where({0}, {1}, {2})", fits, both, left)) +
           " * " +
           writer.let("second", subst("tl.where({0}, 1.0, {1})", fits, right));
  }

  /// The scales of one block of K.
  std::string loadFactors(const std::string &col) {
    std::string left = loadScales(lhs, col), right = loadScales(rhs, col);
    return writer.let("factors", left + " * " + right);
  }

  /// The arguments of tl.dot_scaled that follow an operand's codes.
  std::string loadExponents(const Operand &operand) {
    Access tile =
        access(operand.scales, getScaleRows(operand) + "[:, None]",
               writer.getIndices({k, operand.block.cols}) + "[None, :]");
    relaxMask(tile);
    std::string exponents = writer.load("exponents", operand.scales, tile).text;
    // A scale for all rows loads as one row.
    if (operand.block.rows == BlockShape::kWhole)
      exponents =
          subst("tl.broadcast_to({0}, ({1}, {2}))", exponents,
                plan.tile[operand.size], plan.tile[k] / operand.block.cols);
    return subst("{0}, \"{1}\"", exponents, stringifyFormat(operand.format));
  }

  void accumulate(StringRef sum, StringRef a) {
    std::string b = "tl.trans(" + loadCodes(rhs) + ")";
    switch (plan.accumulation) {
    case Accumulation::Direct:
      return writer.line(subst("{2} = tl.dot({0}, {1}, {2})", a, b, sum));
    case Accumulation::Split:
      // Triton would fold a plain sum back into the dot.
      return writer.line(
          subst("{2} = tl.fma(tl.dot({0}, {1}), 1.0, {2})", a, b, sum));
    case Accumulation::Scaled: {
      std::string factors = loadFactors(subst("({0} // {1})", writer.getTile(k),
                                              lhs.block.cols / plan.tile[k]));
      return writer.line(subst("{3} = tl.fma(tl.dot({0}, {1}), {2}, {3})", a, b,
                               factors, sum));
    }
    case Accumulation::BlockScaled: {
      std::string left = loadExponents(lhs), right = loadExponents(rhs);
      return writer.line(subst("{4} = tl.dot_scaled({0}, {1}, {2}, {3}, {4})",
                               a, left, b, right, sum));
    }
    }
  }

  /// Halves the accumulators until their parts are one step wide. Each thread
  /// holds every part of its rows, so no data moves.
  SmallVector<std::string> slice() {
    SmallVector<std::string> parts = sums;
    for (int64_t width = plan.dotWidth; width > plan.step; width /= 2) {
      for (const std::string &part : std::exchange(parts, {})) {
        std::string halves = writer.let(
            "halves", subst("tl.split(tl.permute(tl.reshape({0}, ({1}, 2, "
                            "{2})), (0, 2, 1)))",
                            part, plan.tile[lhs.size], width / 2));
        parts.append({halves + "[0]", halves + "[1]"});
      }
    }
    return parts;
  }

  void finish() {
    SmallVector<Value> outputs = getOutputs(writer.signature);
    Evaluator shared(writer);
    shared.prepareColumns(outputs);
    std::string factors;
    if (lhs.block.cols == BlockShape::kWhole &&
        rhs.block.rows == BlockShape::kWhole)
      factors = loadGuardedFactors();
    SmallVector<std::string> slices = slice();
    auto sweep = [&](function_ref<void(Evaluator &)> body) {
      forEachPart(plan.step, [&](size_t index) {
        Evaluator part = shared;
        part.define(dot, scale(slices[index], factors));
        body(part);
      });
    };

    reduceBlocks(shared, getWideSources(writer.signature, outputs, plan.step),
                 sweep);
    auto isShared = [&](Value output) { return shared.has(output); };
    shared.write(llvm::filter_to_vector(outputs, isShared));
    llvm::erase_if(outputs, isShared);
    sweep([&](Evaluator &part) { part.write(outputs); });
  }

  /// Computes the values of blocks that are as wide as the tile, in a sweep of
  /// their own. To keep its matrices for the next would take too many
  /// registers.
  void reduceBlocks(Evaluator &shared, ArrayRef<Value> wide,
                    function_ref<void(function_ref<void(Evaluator &)>)> sweep) {
    SmallVector<Evaluator::Fold> folds;
    for (Value value : wide)
      if (auto amax = value.getDefiningOp<AmaxOp>())
        folds.push_back(shared.startFold(amax, plan.step));
    if (!folds.empty())
      sweep([&](Evaluator &part) {
        for (const Evaluator::Fold &fold : folds)
          part.addToFold(fold);
      });
    for (const Evaluator::Fold &fold : folds)
      shared.finishFold(fold);
    for (Value value : wide)
      shared.get(value);
  }

  /// The dot's result. `factors` are empty if they differ between parts.
  Term scale(std::string sum, const std::string &factors) {
    if (lhs.block.cols == BlockShape::kWhole)
      sum += " * " + (factors.empty() ? loadGuardedFactors() : factors);
    Type type = dot.getType().getElementType();
    if (!type.isF32())
      sum = subst("tl.cast({0}, {1})", sum, spell(type));
    return {writer.let("product", sum), type};
  }

  Writer &writer;
  const Plan &plan;
  DotOp dot;
  unsigned k;
  Operand lhs, rhs;
  /// An accumulator for each dot of a step.
  SmallVector<std::string> sums;
};

} // namespace

void triton::emitProduct(Writer &writer) {
  writer.distribute(writer.signature.domain.size(), kGroupRows, [&] {
    ProductEmitter(writer, writer.signature.dot).emit();
  });
}
