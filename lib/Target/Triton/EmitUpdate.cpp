// An update: each program takes a few slots, and passes over their histories
// twice: for the peak, and to rotate them. A slot's values are columns.

#include "Writer.h"

using namespace mlir;
using namespace mlir::fp8;
using namespace mlir::fp8::triton;

namespace {

class UpdateEmitter {
public:
  UpdateEmitter(Writer &writer, UpdateScaleOp op)
      : writer(writer), op(op), i32(writer.builder.getI32Type()) {}

  void emit() {
    Term peak = findPeak();
    SmallVector<Term> inputs{read("scale", op.getScale()),
                             read("steps", op.getSteps()),
                             readHistory("0"),
                             peak,
                             read("amax", op.getAmax()),
                             read("target", op.getTarget())};
    SmallVector<Term> state = writer.apply(
        "state", inputs, [&](ImplicitLocOpBuilder &b, ValueRange in) {
          SlotState next = buildUpdate(b, op.getUpdate(), {in[0], in[1], in[2]},
                                       in[3], in[4], in[5]);
          return SmallVector<Value>{next.scale, next.steps, next.latest};
        });
    writer.storeTile(op.getNewScale(), state[0]);
    writer.storeTile(op.getNewSteps(), state[1]);
    writer.loop(kLength, writer.getLength(kLength), Stretch::Axis,
                [&] { rotate(state[2]); });
  }

private:
  static constexpr unsigned kSlots = 0, kLength = 1;

  std::string getEntries() const {
    return writer.getIndices({kLength, 1}) + "[None, :]";
  }

  Term read(StringRef hint, Value input) {
    unsigned buffer = cast<BlockArgument>(input).getArgNumber();
    return writer.load(hint, buffer, writer.accessTile(buffer));
  }

  Term readHistory(const std::string &entries) {
    unsigned buffer = cast<BlockArgument>(op.getHistory()).getArgNumber();
    std::string slots = writer.getIndices({kSlots, 1}) + "[:, None]";
    return writer.load("history", buffer,
                       writer.access(buffer, {slots, entries}));
  }

  Term findPeak() {
    writer.line(
        subst("peak = tl.zeros(({0}, 1), tl.int32)", writer.plan.tile[kSlots]));
    writer.loop(kLength, writer.getLength(kLength), Stretch::Axis, [&] {
      Term magnitudes =
          writer.apply("magnitude", readHistory(getEntries()),
                       [](ImplicitLocOpBuilder &b, ValueRange in) {
                         return SmallVector<Value>{buildMagnitude(b, in[0])};
                       })[0];
      writer.line(
          subst("peak = tl.maximum(peak, tl.max({0}, 1, keep_dims=True))",
                magnitudes.text));
    });
    return {"peak", i32};
  }

  void rotate(const Term &latest) {
    std::string entries = writer.let("entries", getEntries());
    SmallVector<Term> inputs{{entries, i32},
                             readHistory(entries),
                             readHistory("(" + entries + " + 1)"),
                             latest};
    auto entry = [&](ImplicitLocOpBuilder &b, ValueRange in) {
      return SmallVector<Value>{
          buildHistoryEntry(b, op.getUpdate(), in[0], in[1], in[2], in[3])};
    };
    writer.storeTile(op.getNewHistory(),
                     writer.apply("entry", inputs, entry)[0]);
  }

  Writer &writer;
  UpdateScaleOp op;
  Type i32;
};

} // namespace

void triton::emitUpdate(Writer &writer, UpdateScaleOp update) {
  writer.distribute(1, 1, [&] { UpdateEmitter(writer, update).emit(); });
}
