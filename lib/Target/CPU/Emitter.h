// Builds a kernel's functions from arith, vector, scf and llvm ops, in a
// notation close to C.

#ifndef FP8_LIB_TARGET_CPU_EMITTER_H
#define FP8_LIB_TARGET_CPU_EMITTER_H

#include "Isa.h"
#include "fp8/Target/Backend.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::fp8::cpu {

class Emitter;

/// A scalar or a vector whose operators emit ops. Integers are signed.
class Expr {
public:
  Expr() = default;
  Expr(Emitter &emitter, Value value) : emitter(&emitter), value(value) {}

  operator Value() const { return value; }
  explicit operator bool() const { return bool(value); }
  Emitter &getEmitter() const { return *emitter; }
  Type getType() const { return value.getType(); }
  /// 0 for a scalar.
  int64_t getLanes() const;

  /// Converts each integer, without its sign, or each float to `element`.
  Expr to(Type element) const;
  /// The same bits; a vector's length changes to fit.
  Expr as(Type element) const;
  /// Repeats a scalar, unless `lanes` is 0.
  Expr splat(int64_t lanes) const;
  Expr slice(int64_t first, int64_t count) const;

private:
  Emitter *emitter = nullptr;
  Value value;
};

/// An expression, or a constant that takes the type of the other operand.
struct Operand {
  Operand(Expr expr) : expr(expr) {}
  Operand(int64_t constant) : constant(constant) {}
  Expr like(Expr other) const;

  Expr expr;
  int64_t constant = 0;
};

Expr operator+(Expr a, Operand b);
Expr operator-(Expr a, Operand b);
Expr operator*(Expr a, Operand b);
/// For integers that are not negative, as are `%`, `>>` and ceilDiv.
Expr operator/(Expr a, Operand b);
Expr operator%(Expr a, Operand b);
Expr operator&(Expr a, Operand b);
Expr operator|(Expr a, Operand b);
Expr operator<<(Expr a, Operand b);
Expr operator>>(Expr a, Operand b);
Expr operator==(Expr a, Operand b);
Expr operator<(Expr a, Operand b);
Expr operator>(Expr a, Operand b);
Expr min(Expr a, Operand b);
Expr max(Expr a, Operand b);
Expr ceilDiv(Expr a, Operand b);
Expr roundUp(Expr a, int64_t multiple);
Expr select(Expr condition, Operand onTrue, Expr onFalse);
/// `a * b + c`, fused where the processor can.
Expr mulAdd(Expr a, Expr b, Expr c);
/// Lane i is lane `source(i)` of `a` followed by `b`.
Expr shuffle(Expr a, Expr b, int64_t lanes,
             function_ref<int64_t(int64_t)> source);
Expr concat(ArrayRef<Expr> vectors);
/// Whether any lane of a vector of i1 is set.
Expr any(Expr mask);
/// The largest integer, or the sum of the floats, in a vector.
Expr reduceMax(Expr vector);
Expr reduceSum(Expr vector);

/// The lanes of an access: all of them, or the first `count`. The others read
/// as zero and touch no memory. No lanes means a scalar.
struct Span {
  Span(int64_t lanes = 0, Expr count = {}) : lanes(lanes), count(count) {}
  /// An i1 for each lane. Needs a count.
  Expr getMask() const;

  int64_t lanes;
  Expr count;
};

/// The address of an element.
class Pointer {
public:
  Pointer() = default;
  Pointer(Expr address, Type element) : address(address), element(element) {}

  explicit operator bool() const { return bool(address); }
  Pointer operator+(Operand elements) const;
  Pointer as(Type other) const { return {address, other}; }
  Type getElementType() const { return element; }

  Expr load(Span span = {}) const;
  /// Stores a scalar or a vector; `span` can only limit its count.
  void store(Expr value, Span span = {}) const;
  void clear(Operand elements) const;
  /// Raises an i32, which other threads raise too, to at least `value`.
  void raiseAtomically(Expr value) const;
  /// Starts to bring the line into the second-level cache. Never faults.
  void prefetch() const;

  friend Pointer select(Expr condition, Pointer onTrue, Pointer onFalse) {
    return {select(condition, onTrue.address, onFalse.address), onTrue.element};
  }

private:
  Expr getBytes(Operand elements) const;

  Expr address;
  Type element;
};

/// The type that holds an element of `tensor` in memory: f32, or else an
/// integer of its width, and at least a byte.
Type getStorageType(Type tensor);

/// One of the two functions of a kernel, as docs/formats.md describes them.
class Emitter : public ImplicitLocOpBuilder {
public:
  enum class Function { Begin, Task };
  Emitter(ModuleOp module, StringRef name, Function function,
          const KernelSignature &signature, const Isa &isa);

  const KernelSignature &signature;
  const Isa &isa;
  /// The elements of a row that one step of a sweep takes.
  const int64_t sweepLanes;
  const Type i8, i16, i32, i64, f32, f64;

  Expr wrap(Value value) { return {*this, value}; }
  Expr constant(Type type, int64_t value);
  Expr index(int64_t value) { return constant(i64, value); }
  Expr index(Operand value) { return value.like(index(0)); }
  Expr zeros(Type element, int64_t lanes);
  Expr real(float value, int64_t lanes);
  Expr callIntrinsic(StringRef name, Type result, ValueRange operands);

  /// The size named so in the signature; 1 for an absent batch axis.
  Expr getSize(char name);
  /// The entries of an axis of `buffer` in memory, of all groups and parts. A
  /// negative `axis` counts from the end.
  Expr getLength(Value buffer, int64_t axis);
  /// The tiles of `height` rows that cover each group and its slots.
  Expr countGroupTiles(int64_t height);
  /// Makes the group that has such a tile current, and returns the tile's first
  /// row in it. Sizes and buffers are then those of the group alone.
  Expr enterGroupOfTile(Expr tile, int64_t height);
  /// The same for a group of K.
  void enterDepthGroup(Expr group);
  /// The rows that the current group has in slots of `span` rows.
  Expr getRoom(int64_t span) const;
  /// The buffer for `value` of the kernel's body; null unless it is yielded.
  Pointer getOutput(Value value);
  Pointer getInput(Value argument);
  /// Whether this is the second run of a kernel that speculates.
  Expr isSecondRun();
  /// The amax that the first run found for `scale`, and -1 during that run.
  Expr getSeenAmax(ScaleOp scale);
  Expr getThreads() { return wrap(function.getArgument(2)); }
  Expr getTask() { return wrap(function.getArgument(3)); }

  /// Reserves part of the task's scratch memory, aligned to a cache line.
  Pointer allocate(Type element, int64_t count);
  int64_t getScratchBytes() const { return scratchBytes; }
  /// A variable that ends up in registers.
  Pointer variable(Expr initial);

  void loop(Operand first, Operand end, int64_t step,
            function_ref<void(Expr)> body);
  void loop(Operand end, function_ref<void(Expr)> body) {
    loop(0, end, 1, body);
  }
  /// Covers [0, `end`) with whole vectors and then, if needed, a partial one.
  void loopVectors(Expr end, int64_t lanes,
                   function_ref<void(Expr, Span)> body);
  /// The same in less code: with masks, every vector counts as partial.
  void loopCompactly(Expr end, int64_t lanes,
                     function_ref<void(Expr, Span)> body);
  void when(Expr condition, function_ref<void()> onTrue,
            function_ref<void()> onFalse = nullptr);
  void finish(ValueRange results = {});
  void rename(StringRef name) { function.setName(name); }

  /// Memory for one value of `type`, with no initial content.
  Pointer reserveStack(Type type);

private:
  // Groups.cpp
  Expr getFirstEntry(KernelSignature::Axis axis, Expr origin);
  void enterGroup(Expr origin);

  func::FuncOp function;
  /// Of the current group, and of the launch.
  SmallVector<Expr> sizes, allSizes;
  SmallVector<Pointer> buffers, allBuffers;
  /// The current group's index, and where its rows start and end.
  Expr group, groupStart, groupEnd;
  int64_t scratchBytes = 0;
};

} // namespace mlir::fp8::cpu

#endif // FP8_LIB_TARGET_CPU_EMITTER_H
