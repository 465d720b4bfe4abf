// Where a host value of any rank lies among a kernel's rows and columns.

#ifndef FP8_LIB_TRANSFORMS_FORMKERNELS_DOMAIN_H
#define FP8_LIB_TRANSFORMS_FORMKERNELS_DOMAIN_H

#include "fp8/Host/Host.h"

namespace mlir::fp8 {

/// A host value with its *layout*: the type that has the same elements in the
/// same order, and along each axis either the domain's size or 1.
using Term = std::pair<Value, RankedTensorType>;

/// The shape of a kernel's matrices.
class Domain {
public:
  explicit Domain(ArrayRef<int64_t> sizes, Value groups = {})
      : sizes(sizes), groups(groups) {}
  /// The domain in which `reduction` sums each column, if there is one.
  static std::optional<Domain> ofColumnSum(const Reduction &reduction);

  bool operator==(const Domain &other) const {
    return sizes == other.sizes && groups == other.groups;
  }
  ArrayRef<int64_t> getSizes() const { return sizes; }
  /// The ends of the groups that divide its rows, or null.
  Value getGroups() const { return groups; }
  /// Whether its axes can be told apart in other shapes.
  bool allowsFusion() const;

  Term whole(Value value) const { return {value, typeOf(value).clone(sizes)}; }
  bool isWhole(Term term) const { return term.second.getShape() == getSizes(); }
  bool hasRows(Term term) const {
    return term.second.getShape().drop_back() == getSizes().drop_back();
  }

  /// The term of an input of the pointwise `result`, unless it is repeated
  /// along a part of an axis of the domain.
  static std::optional<Term> place(const Pointwise::Input &input, Term result);
  /// Whether `result`, made by `reduction`, has one entry for each row.
  bool isRowReduction(const Reduction &reduction, Term result) const;

private:
  Axes sizes;
  Value groups;
};

/// `value` in a shape that has at most one dynamic size.
Value reshapeTo(HostBuilder &b, Value value, ArrayRef<int64_t> shape);

} // namespace mlir::fp8

#endif // FP8_LIB_TRANSFORMS_FORMKERNELS_DOMAIN_H
