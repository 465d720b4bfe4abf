// Masks that only limit how far a key may be from its query, such as a causal
// one or a sliding window. A kernel then needs no mask in memory.

#include "Rows.h"
#include "fp8/Host/Shapes.h"
#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;
using namespace mlir::fp8;

namespace {
/// `query * t + key * s + constant`, for query t and key s.
struct Line {
  int64_t query = 0, key = 0, constant = 0;
};

/// The keys from `t + first` to `t + last`.
struct Band {
  std::optional<int64_t> first, last;
};
} // namespace

/// Small enough that no sum of them wraps around.
constexpr int64_t kLargestOffset = 1 << 28;

/// Also for a constant vector that counts from 0.
static std::optional<int64_t> findCountedAxis(const Host &host, Value value) {
  auto table =
      dyn_cast_if_present<DenseIntElementsAttr>(host.getConstant(value));
  if (table && table.getType().getRank() == 1 &&
      llvm::equal(table, llvm::seq<uint64_t>(table.size()),
                  [](const APInt &entry, uint64_t i) { return entry == i; }))
    return 0;
  return host.getCountedAxis(value);
}

static std::optional<Line> readLine(const Host &host, Placed place,
                                    const Softmax &softmax, int depth = 8) {
  place = findSource(host, place, softmax.scores->dot.op);
  if (depth == 0 || typeOf(place.value).getElementTypeBitWidth() < 32)
    return std::nullopt;
  if (std::optional<double> constant = getSplat(host, place.value))
    return std::abs(*constant) < kLargestOffset
               ? std::optional(Line{0, 0, int64_t(*constant)})
               : std::nullopt;
  if (std::optional<int64_t> axis = findCountedAxis(host, place.value)) {
    Pieces pieces = mergePieces(place.layout[*axis]);
    Line line{pieces == softmax.queries, pieces == softmax.keys};
    return line.query || line.key || pieces.empty() ? std::optional(line)
                                                    : std::nullopt;
  }
  std::optional<Pointwise> map = host.getPointwise(place.value);
  if (!map || map->inputs.empty() ||
      map->formula->getBlock().getOperations().size() > 1)
    return std::nullopt;
  Block &body = map->formula->getBlock();
  bool adds = !body.empty() && isa<arith::AddIOp, arith::SubIOp>(body.front());
  if (adds ? !llvm::equal(body.front().getOperands(), body.getArguments())
           : map->inputs.size() > 1 ||
                 !llvm::all_of(body,
                               llvm::IsaPred<arith::ExtSIOp, arith::TruncIOp>))
    return std::nullopt;
  Line sum;
  for (auto [index, input] : llvm::enumerate(map->inputs)) {
    std::optional<Line> term =
        readLine(host, placeInput(input, place.layout), softmax, depth - 1);
    if (!term)
      return std::nullopt;
    int64_t sign = index == 1 && isa<arith::SubIOp>(body.front()) ? -1 : 1;
    sum = {sum.query + sign * term->query, sum.key + sign * term->key,
           sum.constant + sign * term->constant};
  }
  return std::abs(sum.constant) < kLargestOffset ? std::optional(sum)
                                                 : std::nullopt;
}

static std::optional<Band> readComparison(const Host &host,
                                          const Softmax::Mask &mask,
                                          const Softmax &softmax) {
  using P = arith::CmpIPredicate;
  std::optional<Pointwise> map = host.getPointwise(mask.place.value);
  if (!map || !llvm::hasSingleElement(map->formula->getBlock()))
    return std::nullopt;
  Block &body = map->formula->getBlock();
  auto compare = dyn_cast<arith::CmpIOp>(body.front());
  if (!compare || !llvm::equal(compare.getOperands(), body.getArguments()))
    return std::nullopt;
  auto read = [&](size_t side) {
    return readLine(host, placeInput(map->inputs[side], mask.place.layout),
                    softmax);
  };
  std::optional<Line> low = read(0), high = read(1);
  P order = mask.shows ? compare.getPredicate()
                       : arith::invertPredicate(compare.getPredicate());
  if (order == P::sgt || order == P::sge)
    std::swap(low, high);
  if (!low || !high ||
      !llvm::is_contained({P::slt, P::sle, P::sgt, P::sge}, order))
    return std::nullopt;
  // Now `key * (s - t) <= limit`.
  int64_t key = low->key - high->key,
          limit = high->constant - low->constant -
                  (order == P::slt || order == P::sgt);
  if (std::abs(key) != 1 || low->query - high->query != -key)
    return std::nullopt;
  return key == 1 ? Band{std::nullopt, limit} : Band{-limit, std::nullopt};
}

static std::optional<Band>
readTable(const Host &host, const Softmax::Mask &mask, const Softmax &softmax) {
  DenseElementsAttr table = host.getConstant(mask.place.value);
  const ScoreLayout &layout = mask.place.layout;
  Pieces own =
      getPieces(layout, llvm::to_vector(llvm::seq<int64_t>(layout.size())));
  if (!table || own != Pieces{softmax.queries[0], softmax.keys[0]})
    return std::nullopt;
  int64_t queries = own[0].size, keys = own[1].size, first = keys,
          last = -queries;
  auto values = table.getValues<bool>();
  for (int64_t i : llvm::seq(queries * keys)) {
    if (values[i] == mask.shows) {
      first = std::min(first, i % keys - i / keys);
      last = std::max(last, i % keys - i / keys);
    }
  }
  for (int64_t i : llvm::seq(queries * keys))
    if (int64_t ahead = i % keys - i / keys;
        first <= ahead && ahead <= last && values[i] != mask.shows)
      return std::nullopt;
  return Band{first > 1 - queries ? std::optional(first) : std::nullopt,
              last < keys - 1 ? std::optional(last) : std::nullopt};
}

bool fp8::readBand(const Host &host, const Softmax::Mask &mask,
                   Softmax &softmax) {
  std::optional<Band> band = readComparison(host, mask, softmax);
  if (!band && !(band = readTable(host, mask, softmax)))
    return false;
  if (band->first)
    softmax.firstKey =
        std::max(*band->first, softmax.firstKey.value_or(INT64_MIN));
  if (band->last)
    softmax.lastKey =
        std::min(*band->last, softmax.lastKey.value_or(INT64_MAX));
  return true;
}
