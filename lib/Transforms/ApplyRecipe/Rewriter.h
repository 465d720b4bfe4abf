// Replaces the chosen products by FP8 ops.

#ifndef FP8_LIB_TRANSFORMS_APPLYRECIPE_REWRITER_H
#define FP8_LIB_TRANSFORMS_APPLYRECIPE_REWRITER_H

#include "Caster.h"
#include "llvm/ADT/StringSet.h"

namespace mlir::fp8 {

class Rewriter {
public:
  Rewriter(func::FuncOp entry, const Host &host, const Sites &sites,
           const Selection &selection)
      : entry(entry), host(host), sites(sites), selection(selection),
        builder(host.makeBuilder(&entry.front().back())), b(*builder),
        caster(host, selection, b),
        devices(host.getDevices(cast<ModuleOp>(entry->getParentOp()))) {}

  /// Builds the FP8 ops beside the original ones. The report has the first
  /// product at `first`.
  void build(size_t first);
  /// Puts them in place and merges equal ones. The analysis is then stale.
  LogicalResult finish();

  /// For a product that fp8-prepare has written: the host's own op.
  DenseMap<Operation *, Operation *> originals;

private:
  /// A product that is built but not yet put in place of the original.
  struct Result {
    const Product *product;
    Value matrix;
    /// The original's result, or a transposition of it.
    Value replaced;
  };

  // Rewriter.cpp
  void rewriteLayer(const Site &site);
  Scaling makeScaling(const Product &product, StringRef suffix,
                      TensorRole role);
  Scaling getScaling(const Product &product, unsigned side);
  SlotAttr getSlot(const Site &site, StringRef suffix, TensorRole role,
                   const TensorRecipe &recipe);
  ArrayAttr getAmaxAxes(const Site &site);
  bool mayRecord(const Product &product) const;
  Matrix place(const Product &product, unsigned side, bool mayMove);
  Type getResultElement(const Product &product, Value replaced) const;
  /// Lets later passes tell the report what became of it.
  void markProduct(Value dot, const Product &product) const;
  Result multiply(const Product &product, Quantized lhs, Quantized rhs);
  Quantized prepare(const Product &product, unsigned side);
  void commit(const Result &result);

  // WeightOnly.cpp
  Result multiplyWideInput(const Product &product);
  Value multiplyInHost(const Product &product, Value weight);
  bool hasWideKernel(const Quantized &weight) const;

  // Attention.cpp
  void rewriteAttention(const Site &site);
  void rewriteAttentionPass(ArrayRef<const Product *> products);
  Scaling getAttentionScaling(const Product &product, StringRef name);
  void shareAmax(ArrayRef<Matrix> matrices, MutableArrayRef<Scaling> scalings);
  void roundResults(MutableArrayRef<Result> results, StringRef name);
  Result keepWide(const Product &product);
  LogicalResult restoreOrder();

  // FusedAttention.cpp
  /// Fails, with the reason, if the site must stay a row of products.
  llvm::Error fuseAttention(const Site &site);
  friend class Fuser;

  func::FuncOp entry;
  const Host &host;
  const Sites &sites;
  const Selection &selection;
  std::unique_ptr<HostBuilder> builder;
  HostBuilder &b;
  Caster caster;
  Devices devices;
  /// Each product's place in the report.
  DenseMap<const Product *, int64_t> numbers;
  /// Applied last, so that the analysis stays true until then.
  SmallVector<std::pair<Value, Value>> replacements;
  DenseSet<std::tuple<const Site *, unsigned, Value, Block *>> recorded;
  /// The reasons against fused attention that the report has.
  llvm::StringSet<> unfused;
  /// Blocks in which an op may use a later one.
  llvm::SetVector<Block *> disordered;
};

} // namespace mlir::fp8

#endif // FP8_LIB_TRANSFORMS_APPLYRECIPE_REWRITER_H
