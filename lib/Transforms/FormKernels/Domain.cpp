#include "Domain.h"
#include <numeric>

using namespace mlir;
using namespace mlir::fp8;

static int64_t multiply(ArrayRef<int64_t> sizes) {
  return ShapedType::isStaticShape(sizes) ? llvm::product_of(sizes)
                                          : ShapedType::kDynamic;
}

bool Domain::allowsFusion() const {
  return sizes.back() > 1 && !llvm::is_contained(sizes, 0) &&
         ShapedType::isStaticShape(getSizes().drop_back(2));
}

std::optional<Domain> Domain::ofColumnSum(const Reduction &reduction) {
  ArrayRef<int64_t> shape = typeOf(reduction.source).getShape(),
                    axes = reduction.axes;
  if (reduction.kind != ReduceKind::Sum || axes.empty() ||
      axes.back() - axes.front() + 1 != int64_t(axes.size()))
    return std::nullopt;
  Axes sizes{multiply(shape.slice(axes.front(), axes.size())),
             multiply(shape.drop_front(axes.back() + 1))};
  if (int64_t batch = multiply(shape.take_front(axes.front())); batch != 1)
    sizes.insert(sizes.begin(), batch);
  Domain domain(sizes);
  return domain.allowsFusion() ? std::optional(domain) : std::nullopt;
}

/// For each axis of `shape`, the axis of `layout` that it is a part of. Nothing
/// if one of them spans two.
static std::optional<Axes> assignAxes(ArrayRef<int64_t> shape,
                                      ArrayRef<int64_t> layout) {
  int64_t rows = int64_t(layout.size()) - 2;
  Axes owners(shape.size(), rows);
  size_t begin = 0, end = shape.size();
  while (multiply(shape.drop_front(end)) != layout.back()) {
    if (end == 0)
      return std::nullopt;
    owners[--end] = rows + 1;
  }
  while (rows > 0 && multiply(shape.take_front(begin)) != layout.front()) {
    if (begin == end)
      return std::nullopt;
    owners[begin++] = 0;
  }
  return owners;
}

std::optional<Term> Domain::place(const Pointwise::Input &input, Term result) {
  RankedTensorType type = typeOf(input.value);
  ArrayRef<int64_t> shape = typeOf(result.first).getShape();
  Axes kept, repeated, layout(result.second.getShape());
  for (auto [axis, size] : llvm::zip_equal(input.axes, type.getShape()))
    if (size != 1)
      kept.push_back(axis);
  for (auto [axis, size] : llvm::enumerate(shape))
    if (size != 1 && !llvm::is_contained(kept, int64_t(axis)))
      repeated.push_back(int64_t(axis));
  if (!llvm::is_sorted(kept) ||
      std::adjacent_find(kept.begin(), kept.end()) != kept.end())
    return std::nullopt;

  if (kept.empty()) {
    llvm::fill(layout, 1);
  } else if (!repeated.empty()) {
    std::optional<Axes> owners = assignAxes(shape, layout);
    if (!owners)
      return std::nullopt;
    for (int64_t axis : repeated)
      layout[(*owners)[axis]] = 1;
    if (llvm::any_of(
            kept, [&](int64_t axis) { return layout[(*owners)[axis]] == 1; }))
      return std::nullopt;
  }
  if (multiply(layout) != multiply(type.getShape()))
    return std::nullopt;
  return Term{input.value, type.clone(layout)};
}

bool Domain::isRowReduction(const Reduction &reduction, Term result) const {
  ArrayRef<int64_t> shape = typeOf(reduction.source).getShape();
  size_t count = reduction.axes.size();
  return hasRows(result) && !isWhole(result) && count > 0 &&
         reduction.axes.front() == int64_t(shape.size() - count) &&
         multiply(shape.take_back(count)) == sizes.back();
}

static int64_t multiplyKnown(ArrayRef<int64_t> sizes) {
  return llvm::product_of(llvm::make_filter_range(sizes, ShapedType::isStatic));
}

Value fp8::reshapeTo(HostBuilder &b, Value value, ArrayRef<int64_t> shape) {
  if (typeOf(value).getShape() == shape)
    return value;
  Sizes sizes = b.getSizes(shape);
  const int64_t *unknown = llvm::find(shape, ShapedType::kDynamic);
  if (unknown != shape.end()) {
    // Sizes are i32s, which the number of elements may not fit.
    int64_t from = multiplyKnown(typeOf(value).getShape()),
            to = multiplyKnown(shape), common = std::gcd(from, to);
    Sizes factors =
        llvm::filter_to_vector<4>(b.getSizes(value), llvm::IsaPred<Value>);
    factors.push_back(b.getIndexAttr(from / common));
    sizes[unknown - shape.begin()] =
        b.divideCeil(b.multiply(factors), to / common);
  }
  return b.reshape(value, sizes);
}
