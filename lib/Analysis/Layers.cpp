// What a layer is, for keep-first and keep-last.
//
// In order of preference: an entry of weights that a loop slices; a numbered
// folder of the sites' names, such as `h_3/`; an entry that a constant index
// takes; a numbered weight; any weight.

#include "Layers.h"
#include "llvm/ADT/StringSet.h"
#include <map>
#include <set>

using namespace mlir;
using namespace mlir::fp8;

/// A stack or a family of names, and a place in it. Layers are in this order.
using Label = std::pair<size_t, Axes>;
/// The label of each slice of each site that is in a layer.
using Labels = DenseMap<const Site *, SmallVector<Label, 1>>;

static Operation *getOutermostOp(const Site &site) {
  Operation *op = site.getFirst().dot.op;
  while (!isa<func::FuncOp>(op->getParentOp()) &&
         isInScope(site.getFirst().slices.front().index, op))
    op = op->getParentOp();
  return op;
}

static Labels labelByStack(ArrayRef<const Site *> sites) {
  Labels labels;
  size_t stack = 0;
  std::set<Axes> places;
  llvm::StringSet<> weights;
  std::pair<Operation *, Axes> previous;
  for (const Site *site : sites) {
    const Axes &first = site->positions.front();
    if (first.empty())
      continue;
    // Another stack, such as a decoder's, starts where a new weight goes back
    // to an earlier index in another loop or another unrolled layer.
    auto here = site->getFirst().slices.empty()
                    ? decltype(previous){nullptr, first}
                    : decltype(previous){getOutermostOp(*site), {}};
    if (weights.insert(site->aliases.front()).second && here != previous &&
        places.count(first)) {
      ++stack;
      places.clear();
    }
    previous = here;
    for (const Axes &position : site->positions) {
      places.insert(position);
      labels[site].emplace_back(stack, position);
    }
  }
  return labels;
}

/// Each number in a name, with what precedes it: `t5/h_3/mlp` has the number 5
/// in the family `t`, and 3 in the family `t5/h_`.
static SmallVector<std::pair<StringRef, StringRef>>
findNumbers(StringRef name) {
  SmallVector<std::pair<StringRef, StringRef>> numbers;
  for (size_t at = 0; (at = name.find_if(llvm::isDigit, at)) != StringRef::npos;
       at += numbers.back().second.size())
    numbers.emplace_back(name.take_front(at),
                         name.drop_front(at).take_while(llvm::isDigit));
  return numbers;
}

/// Sites for which `getName` gives the same name are a layer; an empty one is
/// none.
static Labels labelByName(ArrayRef<const Site *> sites,
                          function_ref<std::string(const Site &)> getName) {
  Labels labels;
  llvm::StringMap<size_t> order;
  for (const Site *site : sites)
    if (std::string name = getName(*site); !name.empty())
      labels[site].push_back(
          {order.try_emplace(name, order.size()).first->second, {}});
  return labels;
}

/// A lone number, as in a head named Dense_0, counts no layers.
static Labels labelByNumber(ArrayRef<const Site *> sites, bool needsFolder) {
  auto getPath = [&](const Site &site) {
    StringRef path = StringRef(site.base).split('#').first;
    return needsFolder ? path.take_front(path.rfind('/') + 1) : path;
  };
  llvm::StringMap<llvm::StringSet<>> families;
  for (const Site *site : sites)
    for (auto [family, number] : findNumbers(getPath(*site)))
      families[family].insert(number);
  return labelByName(sites, [&](const Site &site) -> std::string {
    for (auto [family, number] : findNumbers(getPath(site)))
      if (families[family].size() > 1)
        return (family + number).str();
    return "";
  });
}

static Labels findLabels(ArrayRef<const Site *> sites) {
  Labels labels;
  if (llvm::all_of(sites, [](const Site *site) {
        return site->getFirst().slices.empty();
      }))
    labels = labelByNumber(sites, /*needsFolder=*/true);
  if (labels.empty())
    labels = labelByStack(sites);
  if (labels.empty())
    labels = labelByNumber(sites, /*needsFolder=*/false);
  if (labels.empty())
    labels = labelByName(sites, [](const Site &site) { return site.base; });
  return labels;
}

void fp8::numberLayers(Sites &sites) {
  SmallVector<const Site *> used;
  for (const Site &site : sites.sites)
    if (!site.products.empty() && !site.isAttention())
      used.push_back(&site);
  Labels labels = findLabels(used);

  std::map<Label, int64_t> order;
  for (auto &entry : labels)
    for (const Label &label : entry.second)
      order[label] = 0;
  for (auto [i, entry] : llvm::enumerate(order))
    entry.second = i;
  for (Site &site : sites.sites)
    for (const Label &label :
         labels.lookup(site.queryLayer ? site.queryLayer : &site))
      site.layers.push_back(order[label]);
}
