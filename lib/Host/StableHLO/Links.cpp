#include "fp8/Host/Links.h"
#include "StableHLO.h"
#include "fp8/Host/Shapes.h"

using namespace mlir;
using namespace mlir::fp8;
using Values = SmallVector<Value>;

static int64_t rankOf(Value value) { return int64_t(shapeOf(value).size()); }

/// A stand-in op may name axes that its values lack.
static void add(Links &links, Link link) {
  llvm::erase_if(link, [](Span span) {
    return span.begin < 0 || span.begin + span.count > rankOf(span.value);
  });
  if (link.size() > 1)
    links.all.push_back(std::move(link));
}

/// Links each axis of those `values` that have the highest rank.
static void addAlike(Links &links, Values values) {
  int64_t rank = 0;
  for (Value value : values)
    rank = std::max(rank, rankOf(value));
  llvm::erase_if(values, [&](Value value) { return rankOf(value) != rank; });
  for (int64_t axis : llvm::seq(rank))
    add(links, llvm::map_to_vector<3>(
                   values, [&](Value value) { return Span{value, axis}; }));
}

static Values getValues(Operation *op) {
  Values values(op->getOperands());
  llvm::append_range(values, op->getResults());
  return values;
}

static Axes getOtherAxes(Value value, ArrayRef<int64_t> axes) {
  return llvm::filter_to_vector<4>(llvm::seq(rankOf(value)), [&](int64_t axis) {
    return !llvm::is_contained(axes, axis);
  });
}

/// Links the shortest spans that have as many elements.
static void addReshape(Links &links, Value from, Value to) {
  ArrayRef<int64_t> a = shapeOf(from), b = shapeOf(to);
  auto isEmptyOrDynamic = [](int64_t size) { return size <= 0; };
  if (llvm::any_of(a, isEmptyOrDynamic) || llvm::any_of(b, isEmptyOrDynamic) ||
      llvm::product_of(a) != llvm::product_of(b))
    return;
  for (int64_t i = 0, j = 0; i < rankOf(from) && j < rankOf(to);) {
    if (a[i] == 1 || b[j] == 1) {
      ++(a[i] == 1 ? i : j);
      continue;
    }
    Span first{from, i}, second{to, j};
    for (int64_t x = a[i++], y = b[j++]; x != y;)
      (x < y ? x *= a[i++] : y *= b[j++]);
    first.count = i - first.begin;
    second.count = j - second.begin;
    add(links, {first, second});
  }
}

static void addProduct(Links &links, const Contraction &dot) {
  links.kind = Links::Kind::Product;
  Value lhs = dot.op->getOperand(0), rhs = dot.op->getOperand(1),
        result = dot.op->getResult(0);
  int64_t next = 0;
  for (auto [i, j] : llvm::zip_equal(dot.batch[0], dot.batch[1]))
    add(links, {{lhs, i}, {rhs, j}, {result, next++}});
  for (unsigned side : {0, 1})
    for (int64_t axis : dot.getFree(side))
      add(links, {{side ? rhs : lhs, axis}, {result, next++}});
  for (auto [i, j] : llvm::zip_equal(dot.contracted[0], dot.contracted[1]))
    add(links, {{lhs, i}, {rhs, j}});
}

static void addReduce(Links &links, Operation *op) {
  Values inputs(op->getOperands().take_front(op->getNumResults()));
  addAlike(links, inputs);
  Axes kept = getOtherAxes(inputs.front(), hlo::getIntegers(op, "dimensions"));
  for (Value result : op->getResults())
    for (auto [to, from] : llvm::enumerate(kept))
      add(links, {{inputs.front(), from}, {result, int64_t(to)}});
}

static void addGather(Links &links, Operation *op) {
  links.kind = Links::Kind::Product;
  std::string numbers = hlo::getText(op, "dimension_numbers");
  auto read = [&](StringRef key) {
    return hlo::parseAxes(numbers, key).value_or(Axes());
  };
  Value table = op->getOperand(0), indices = op->getOperand(1),
        result = op->getResult(0);
  Axes offsets = read("offset_dims"), dropped = read("collapsed_slice_dims");
  dropped.append(read("operand_batching_dims"));
  // JAX puts the components of an index last.
  for (auto [from, to] : llvm::enumerate(getOtherAxes(result, offsets)))
    add(links, {{indices, int64_t(from)}, {result, to}});
  for (auto [from, to] : llvm::zip(getOtherAxes(table, dropped), offsets))
    add(links, {{table, from}, {result, to}});
}

/// The gradient of a loss over labels gets its batch axes from the labels.
static void addScatter(Links &links, Operation *op) {
  std::string numbers = hlo::getText(op, "scatter_dimension_numbers");
  auto read = [&](StringRef key) {
    return hlo::parseAxes(numbers, key).value_or(Axes());
  };
  Value indices = op->getOperand(op->getNumOperands() / 2),
        result = op->getResult(0);
  addAlike(links, {op->getOperand(0), result});
  for (auto [from, to] : llvm::zip(read("scatter_indices_batching_dims"),
                                   read("input_batching_dims")))
    add(links, {{indices, from}, {result, to}});
}

/// What a loop, a branch or a barrier passes on as each of its results.
static void addPassed(Links &links, Operation *op, OpKind kind) {
  for (auto [i, result] : llvm::enumerate(op->getResults())) {
    Values values{result};
    if (kind != OpKind::Branch)
      values.push_back(op->getOperand(i));
    if (kind == OpKind::Loop)
      values.push_back(hlo::getHost().getCarried(op)[i]);
    if (kind != OpKind::Barrier)
      for (Region &region : op->getRegions().drop_front(kind == OpKind::Loop))
        values.push_back(region.front().back().getOperand(i));
    addAlike(links, values);
  }
}

static void addFP8(Links &links, Operation *op) {
  if (getGroups(op))
    return;
  if (auto dot = dyn_cast<DotOp>(op)) {
    int64_t last = dot.getType().getRank() - 1;
    links.kind = Links::Kind::Product;
    if (last == 2)
      add(links, {{dot.getLhs(), 0}, {dot.getRhs(), 0}, {dot, 0}});
    add(links, {{dot.getLhs(), last - 1}, {dot, last - 1}});
    add(links, {{dot.getRhs(), last - 1}, {dot, last}});
    add(links, {{dot.getLhs(), last}, {dot.getRhs(), last}});
  } else if (auto transpose = dyn_cast<TransposeOp>(op)) {
    int64_t last = transpose.getType().getRank() - 1;
    for (int64_t axis : llvm::seq(last + 1))
      add(links, {{transpose.getInput(), axis},
                  {transpose, axis < last - 1 ? axis : 2 * last - 1 - axis}});
  } else if (isa<AmaxOp, ScaleOp, QuantizeOp, DequantizeOp>(op)) {
    addAlike(links, getValues(op));
  }
}

/// Whether each axis of the op's values means the same in all of them.
static bool keepsAxes(Operation *op, OpKind kind) {
  return kind == OpKind::Elementwise || kind == OpKind::Exponential ||
         (op->getName().getDialectNamespace() != "stablehlo" &&
          llvm::is_contained({"sdy.sharding_constraint", "sdy.reshard",
                              "chlo.top_k", "chlo.erf_inv"},
                             op->getName().getStringRef())) ||
         llvm::is_contained({"concatenate", "dynamic_slice",
                             "dynamic_update_slice", "pad", "reduce_window",
                             "reverse", "select_and_scatter", "shift_left",
                             "shift_right_arithmetic", "shift_right_logical",
                             "slice", "sort", "all_reduce", "all_gather",
                             "reduce_scatter", "collective_permute"},
                            hlo::getName(op));
}

Links Links::get(Operation *op) {
  Links links;
  if (op->getNumOperands() == 0 || op->getNumResults() == 0)
    return links;
  const Host &host = hlo::getHost();
  OpKind kind = host.getKind(op);
  StringRef name = hlo::getName(op);
  Value operand = op->getOperand(0), result = op->getResult(0);
  if (isa_and_present<FP8Dialect>(op->getDialect())) {
    addFP8(links, op);
  } else if (keepsAxes(op, kind)) {
    addAlike(links, getValues(op));
  } else if (llvm::is_contained({OpKind::Loop, OpKind::Branch, OpKind::Barrier},
                                kind)) {
    addPassed(links, op, kind);
  } else if (Value source = host.getReshaped(result)) {
    addReshape(links, source, result);
  } else if (name == "transpose") {
    for (auto [to, from] : llvm::enumerate(hlo::getIntegers(op, "permutation")))
      add(links, {{operand, from}, {result, int64_t(to)}});
  } else if (kind == OpKind::Broadcast) {
    links.kind = Kind::Broadcast;
    for (auto [from, to] :
         llvm::enumerate(hlo::getIntegers(op, "broadcast_dimensions")))
      add(links, {{operand, int64_t(from)}, {result, to}});
  } else if (kind == OpKind::Reduce) {
    addReduce(links, op);
  } else if (name == "gather" && op->getNumOperands() == 2) {
    addGather(links, op);
  } else if (name == "scatter") {
    addScatter(links, op);
  } else if (std::optional<Contraction> dot = host.getContraction(op);
             dot && dot->unsupported.empty() && !dot->groups) {
    addProduct(links, *dot);
  }
  return links;
}
