// Writes one kernel in Triton's Python language: its lines, its formulas, and
// the addressing of its buffers.
//
// For a size R, the kernel has the parameter `R` and the variable `R_tile`,
// which numbers the program's tile of R. Loops make shorter tiles current.

#ifndef FP8_TARGET_TRITON_WRITER_H
#define FP8_TARGET_TRITON_WRITER_H

#include "Plan.h"
#include "fp8/Dialect/FP8/IR/Formulas.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/Support/FormatVariadic.h"
#include <set>

namespace mlir::fp8::triton {

using Axis = KernelSignature::Axis;

/// A Python expression, and the scalar type of its elements.
struct Term {
  std::string text;
  Type type;
};

/// Some elements of a buffer.
struct Access {
  std::string pointers;
  /// All must hold for an element to be touched.
  SmallVector<std::string> conditions;

  std::string getMask() const;
};

/// Puts `args` in place of {0}, {1} and so on, which need not all be there.
template <typename... Args>
std::string subst(const char *text, Args &&...args) {
  return llvm::formatv(/*Validate=*/false, text, std::forward<Args>(args)...);
}

/// A scalar type as Triton's language names it.
StringRef spell(Type type);
std::string bitcast(StringRef value, Type type);
/// The Triton source of the functions `names`, and of those that they call.
std::string defineFunctions(std::set<StringRef> names);

/// The tiles that a loop visits.
enum class Stretch {
  /// Those that make up the current tile.
  Tile,
  /// All of the axis, of which there is at least one.
  Axis,
  AxisBackwards,
};

class Writer {
public:
  Writer(KernelOp kernel, const KernelSignature &signature, const Plan &plan,
         const Gpu &architecture);

  const KernelSignature &signature;
  const Plan &plan;
  const Gpu &architecture;
  /// For types.
  Builder builder;

  void line(const Twine &text);
  /// Assigns to a new variable whose name starts with `hint`, and returns it.
  std::string let(StringRef hint, const Twine &value);
  /// Writes `body` for the tile of `size` that has `length` and the number in
  /// the variable `position`.
  void focus(unsigned size, int64_t length, std::string position,
             function_ref<void()> body);
  /// Writes `body` in a loop over tiles of `size` that have `length`.
  void loop(unsigned size, int64_t length, Stretch stretch,
            function_ref<void()> body);
  /// Writes an elementwise op, on scalars or on tensors.
  Term compute(StringRef hint, Operation *op, ArrayRef<Term> operands);
  /// Writes the ops that `body` builds, and returns its results.
  SmallVector<Term> apply(StringRef hint, ArrayRef<Term> inputs,
                          Formula::Body body);

  /// Writes `body` for each tile of the first `count` sizes, and shares those
  /// among the programs. If `group` is above 1, consecutive programs go down
  /// that many rows of tiles before going on to the next column.
  void distribute(unsigned count, int64_t group, function_ref<void()> body);
  /// The current tile's number and length.
  const std::string &getTile(unsigned size) const { return positions[size]; }
  int64_t getLength(unsigned size) const { return lengths[size]; }
  std::string getName(unsigned size) const;
  /// The same, or as much of the size as the current group has.
  std::string getOwnName(unsigned size) const;
  /// Writes `body` under `header`, such as a loop's or a branch's.
  void nest(const Twine &header, function_ref<void()> body);
  /// A vector of the entries of `axis` that the current tile covers, or a
  /// scalar if the axis is a batch. A block must not be longer than the tile.
  std::string getIndices(Axis axis) const;
  /// The entries of `buffer` at `indices`, which broadcast to one shape. The
  /// index of a whole axis is ignored.
  Access access(unsigned buffer, ArrayRef<std::string> indices) const;
  /// The current tile of `buffer`: a matrix, or a scalar if both of its last
  /// axes are whole.
  Access accessTile(unsigned buffer) const;
  /// Which elements of the current tile lie in the domain.
  std::string getInside() const;
  /// The block that a descriptor of `buffer` copies; empty if the buffer is
  /// passed by its address.
  SmallVector<int64_t> getBox(unsigned buffer) const;
  std::string getParameter(unsigned buffer) const;
  /// Elements outside the buffer read as 0.
  Term load(StringRef hint, unsigned buffer, const Access &access);
  /// Converts `value`, or reinterprets it if it holds bytes.
  void store(unsigned buffer, const Access &access, const Term &value);
  /// Stores the current tile of `result`, if the kernel yields it.
  void storeTile(Value result, const Term &value);
  /// The amax that the first run found for `scale`, and -1 during that run.
  const Term &getSeenAmax(ScaleOp scale) const { return seen.at(scale); }
  /// Asks for `buffer` to be cleared before the launch.
  void clearFirst(unsigned buffer) { cleared.insert(buffer); }

  const KernelSignature::Shape &getShape(unsigned buffer) const {
    return signature.shapes.at(signature.buffers[buffer]);
  }
  /// The whole file, with the function named `entry`.
  std::string getSource(StringRef entry) const;
  /// The `grid` and `zero` fields of the image.
  llvm::json::Object getLaunch() const;

private:
  void skipNeedlessRun();
  void locate(unsigned count, int64_t group);
  // Groups.cpp
  bool isRagged(unsigned size) const {
    return signature.groups && size == signature.raggedSize;
  }
  void enterRowGroup();
  void enterDepthGroup();
  std::string getOwnExtent(unsigned buffer, Axis axis) const;
  std::string getFirstEntry(unsigned buffer, size_t axis) const;
  SmallVector<std::string> getTileIndices(ArrayRef<Axis> shape) const;
  std::string annotate(unsigned buffer) const;
  std::string getExtent(Axis axis) const;
  /// With any padding.
  std::string getExtent(unsigned buffer, Axis axis) const;
  std::string countBlocks(Axis axis) const;
  std::string countTiles(unsigned size, int64_t length) const;
  Type getStoredType(unsigned buffer) const;

  Location loc;
  std::string text;
  unsigned depth = 1;
  llvm::StringMap<unsigned> uses;
  SmallVector<int64_t, 4> lengths;
  SmallVector<std::string, 4> positions;
  std::set<StringRef> functions;
  unsigned distributed = 0;
  std::set<unsigned> cleared;
  DenseMap<Operation *, Term> seen;
};

void emitCast(Writer &writer);
void emitProduct(Writer &writer);
void emitAttention(Writer &writer);
void emitUpdate(Writer &writer, UpdateScaleOp update);

} // namespace mlir::fp8::triton

#endif // FP8_TARGET_TRITON_WRITER_H
