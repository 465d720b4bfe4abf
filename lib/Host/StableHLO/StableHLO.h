// StableHLO has no packaged C++ library, so its ops are matched and built by
// name, and its attributes through their text. That works with the real
// dialect as well as with our stand-in.

#ifndef FP8_LIB_HOST_STABLEHLO_STABLEHLO_H
#define FP8_LIB_HOST_STABLEHLO_STABLEHLO_H

#include "fp8/Host/Host.h"

namespace mlir::fp8::hlo {

constexpr StringLiteral kManualComputation = "sdy.manual_computation";

const Host &getHost();
void registerDialects(DialectRegistry &registry);
/// A stand-in verifies nothing, so this checks all that the reader relies on.
LogicalResult verify(Operation *op);

/// The name of a StableHLO op without its dialect; empty for any other op.
StringRef getName(Operation *op);
/// The text of an attribute of `op`; empty if it is absent.
std::string getText(Operation *op, StringRef attribute);
/// The integers of an array or dense attribute; empty if it is absent.
Axes getIntegers(Operation *op, StringRef attribute);
/// The list after `key =` in an attribute's text; empty if the key is absent.
FailureOr<Axes> parseAxes(StringRef text, StringRef key);
/// The quoted names in an attribute's text, each with the size after it: 1 if
/// there is none, and 0 if it is no number.
SmallVector<std::pair<std::string, int64_t>> parseMeshAxes(StringRef text);
/// Takes the rest of a string whose opening quote is gone, and decodes it.
std::string consumeName(StringRef &text);
std::string quote(StringRef name);
/// For each `<@mesh, [axes]>` in a list of shardings, the text of its axes.
SmallVector<StringRef> splitShardings(StringRef text);

FailureOr<Contraction> readProduct(Operation *op);
std::optional<Pointwise> readPointwise(Value value);
std::optional<Reduction> readReduction(Value value);
/// Whether `op` is `chlo.ragged_dot`, or the composite that stands for it.
bool isRaggedDot(Operation *op);
bool hasEffects(Operation *op);
/// The mesh of a manual computation; null if it has none.
Operation *findMesh(Operation *manualComputation);

class Builder final : public HostBuilder {
public:
  using HostBuilder::HostBuilder;
  using HostBuilder::iota;
  using HostBuilder::reshape;

  Value getSize(Value tensor, int64_t axis) override;
  Value constant(ElementsAttr value) override;
  SmallVector<Value> map(ValueRange inputs, Formula::Body body) override;
  Value convert(Value x, Type element) override;
  Value reshape(Value x, ArrayRef<Size> sizes) override;
  Value transpose(Value x, ArrayRef<int64_t> permutation) override;
  Value broadcast(Value x, ArrayRef<Size> sizes) override;
  Value pad(Value x, ArrayRef<Size> sizes) override;
  Value slice(Value x, ArrayRef<int64_t> starts, ArrayRef<Size> sizes) override;
  Value concatenate(ValueRange parts, int64_t axis) override;
  Value iota(ArrayRef<Size> sizes, int64_t axis) override;
  Value take(Value x, Value indices) override;
  Value combineAt(ReduceKind kind, Value x, Value indices, Size count) override;
  Value reduceMax(Value x, ArrayRef<int64_t> axes) override;
  Value reduceSum(Value x, ArrayRef<int64_t> axes) override {
    return reduce(x, axes, "add");
  }
  SmallVector<Value> reduceMaxTogether(ValueRange xs,
                                       ArrayRef<int64_t> axes) override;
  SmallVector<Value> barrier(ValueRange xs) override;
  Value matmul(Value lhs, Value rhs, bool isPrecise, Type element) override;
  ValueRange callRowMajor(TypeRange results, ValueRange operands,
                          SmallVector<NamedAttribute> attributes);
  ValueRange launch(LaunchOp op, ArrayRef<Sizes> resultSizes) override;
  std::optional<Expansion> expandRagged(Operation *op) override;
  /// The running sums of integers along their last axis, as i32s.
  Value addUp(Value sizes);
  Value readEntry(Value stack, Value index) override;
  Value writeEntry(Value stack, Value entry, Value index) override;

  Value choose(Value condition, function_ref<Value()> ifTrue,
               function_ref<Value()> ifFalse) override;
  Value maxOverReplicas(Value x, int64_t replicas) override;
  ValueRange
  addCarries(Operation *op, ValueRange inits,
             function_ref<SmallVector<Value>(ValueRange)> next) override;
  Value addResult(Operation *op, function_ref<Value(Block &)> yield) override;
  Value gatherResult(Operation *op, function_ref<Value()> yield) override;
  ValueRange addResultsLike(Operation *op, ValueRange inner,
                            ArrayRef<unsigned> like) override;
  void dropResults(Operation *op, const BitVector &unused) override;
  Value addWholeOperand(Operation *op, Value value) override;

private:
  friend class Network;

  Operation *make(StringRef name, TypeRange results, ValueRange operands,
                  ArrayRef<NamedAttribute> attributes = {},
                  unsigned regions = 0);
  Value makeValue(StringRef name, Type result, ValueRange operands,
                  ArrayRef<NamedAttribute> attributes = {}) {
    return make(name, result, operands, attributes)->getResult(0);
  }
  NamedAttribute parsed(StringRef name, const Twine &text);
  NamedAttribute integers(StringRef name, ArrayRef<int64_t> values) {
    return {name, getDenseI64ArrayAttr(values)};
  }
  /// The sizes as one vector.
  Value makeShape(ArrayRef<Size> sizes);
  Value translate(Operation &op, ValueRange operands, ArrayRef<Size> sizes);
  /// Gives a reduction its body.
  void fillWith(Region &region, StringRef name, Type element);
  Value reduce(Value x, ArrayRef<int64_t> axes, StringRef name);
  Operation *makeProduct(Value lhs, Value rhs, const Contraction &axes,
                         Type element);
  std::optional<Expansion> expandMasked(Operation *op);
  void appendSharding(Operation *op, StringRef attribute, StringRef axes);
};

} // namespace mlir::fp8::hlo

#endif // FP8_LIB_HOST_STABLEHLO_STABLEHLO_H
