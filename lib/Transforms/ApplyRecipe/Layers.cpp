// What a layer is, for keep-first and keep-last.
//
// If the model has stacked weights, a layer is one entry of them. Otherwise it
// is a numbered part of the sites' names, such as `h_3` or `layers/3`. A model
// with neither has a layer for each weight.

#include "Selection.h"
#include "llvm/ADT/StringSet.h"

using namespace mlir;
using namespace mlir::fp8;

/// The name of the layer of each of a site's slices, or none.
using Labels = SmallVector<std::string>;

static Labels labelByStack(const Site &site) {
  ArrayRef<Slice> slices = site.getFirst().slices;
  if (slices.empty())
    return site.fixedIndex ? Labels{std::to_string(*site.fixedIndex)}
                           : Labels();
  // The outermost loop tells an encoder's stack from a decoder's.
  Operation *loop = site.getFirst().dot.op;
  while (!isa<func::FuncOp>(loop->getParentOp()) &&
         isInScope(slices.front().index, loop))
    loop = loop->getParentOp();
  Labels labels;
  for (int64_t i : llvm::seq(countSlices(slices)))
    labels.push_back(llvm::formatv("{0} {1}", static_cast<void *>(loop), i));
  return labels;
}

/// `model/h_3/mlp` has the family `model/h_` and the number `3`.
static std::pair<StringRef, StringRef> splitNumber(const Site &site) {
  StringRef name = StringRef(site.name).split('#').first;
  StringRef family = name.take_until(llvm::isDigit);
  return {family, name.drop_front(family.size()).take_while(llvm::isDigit)};
}

static DenseMap<const Site *, Labels> findLabels(ArrayRef<const Site *> sites) {
  DenseMap<const Site *, Labels> labels;
  for (const Site *site : sites)
    if (Labels stacked = labelByStack(*site); !stacked.empty())
      labels[site] = stacked;
  if (!labels.empty())
    return labels;

  // A lone number, as in a head named Dense_0, counts no layers.
  llvm::StringMap<llvm::StringSet<>> families;
  for (const Site *site : sites)
    families[splitNumber(*site).first].insert(splitNumber(*site).second);
  for (const Site *site : sites)
    if (auto [family, number] = splitNumber(*site);
        !number.empty() && families[family].size() > 1)
      labels[site] = {(family + number).str()};
  if (labels.empty())
    for (const Site *site : sites)
      labels[site] = {StringRef(site->name).split("/attn").first.str()};
  return labels;
}

DenseMap<const Site *, BitVector>
fp8::findKeptLayers(const Sites &sites, int64_t first, int64_t last) {
  DenseMap<const Site *, BitVector> kept;
  if (first == 0 && last == 0)
    return kept;
  SmallVector<const Site *> used;
  for (const Site &site : sites.sites)
    if (!site.products.empty())
      used.push_back(&site);
  DenseMap<const Site *, Labels> labels = findLabels(used);

  llvm::StringMap<int64_t> order;
  for (const Site *site : used)
    for (const std::string &label : labels[site])
      order.try_emplace(label, order.size());
  for (const Site *site : used)
    for (const std::string &label : labels[site])
      kept[site].push_back(order[label] < first ||
                           order[label] >= int64_t(order.size()) - last);
  return kept;
}
