// Attention. A program takes a tile of one head's queries through the keys that
// they see. In the backward pass it first takes tiles of keys through their
// queries, so that no two programs add to one gradient.

#include "Writer.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/TypeUtilities.h"
#include <cmath>

using namespace mlir;
using namespace mlir::fp8;
using namespace mlir::fp8::triton;

namespace {
class AttentionEmitter {
public:
  explicit AttentionEmitter(Writer &writer);

  void emitForward(AttentionOp forward);
  void emitBackward(AttentionGradOp backward);

private:
  /// In `text`, {0} is the length of the tile that a program holds, {1} that of
  /// a step, and `args` follow.
  template <typename... Args>
  std::string spell(const char *text, Args &&...args) const {
    return subst(text, held, step, std::forward<Args>(args)...);
  }
  template <typename... Args>
  void line(const char *text, Args &&...args) {
    writer.line(spell(text, std::forward<Args>(args)...));
  }

  unsigned getBuffer(Value value) const {
    return llvm::find(signature.buffers, value) - signature.buffers.begin();
  }
  int64_t getWidth(char size) const {
    return writer.plan.tile[signature.findSize(size)];
  }
  std::string loadScalar(Value value) {
    return writer
        .load("scalar", getBuffer(value),
              {writer.getParameter(getBuffer(value)), {}})
        .text;
  }
  Access access(Value value, StringRef entry, StringRef rows, StringRef cols) {
    return writer.access(getBuffer(value),
                         {entry.str(), rows.str(), cols.str()});
  }
  Access accessRows(Value value, StringRef entry, StringRef rows,
                    StringRef cols);
  std::string loadFigures(Value figures);
  std::string loadHeads(Value heads, StringRef entry, StringRef rows,
                        StringRef cols);
  std::string copyHeads(Value heads, StringRef place);
  std::string round(const std::string &values, Type type);
  void add(StringRef sums, StringRef decay, const std::string &lhs,
           const std::string &rhs);
  void loopOverKeys(function_ref<void()> body);
  std::string loadBias(bool hasKeyRows);
  void score(const std::string &products, bool hasKeyRows);
  void hide(bool hasKeyRows);
  void findProbabilities(bool hasKeyRows);
  void findSlopes(const std::string &spreads, bool hasKeyRows);
  void emitKeyGradients(AttentionGradOp backward, bool findsDk, bool findsDv);
  void emitQueryGradient(AttentionGradOp backward);

  Writer &writer;
  const KernelSignature &signature;
  const Scores op;
  const int64_t held, step;
  /// Whether the tensor cores get bf16.
  bool widens = false;
  Type f32;
};
} // namespace

AttentionEmitter::AttentionEmitter(Writer &writer)
    : writer(writer), signature(writer.signature),
      op(*Scores::get(signature.attention)), held(getWidth('T')),
      step(getWidth('S')), f32(writer.builder.getF32Type()) {
  SmallVector<Type> types;
  for (Value heads : {op.q, op.k, op.v, op.grad})
    if (heads)
      types.push_back(getElementTypeOrSelf(heads));
  for (StringRef name : {"p_type", "dp_type"})
    if (auto type = signature.attention->getAttrOfType<TypeAttr>(name))
      types.push_back(type.getValue());
  widens = llvm::any_of(
      types, [](Type type) { return type.isBF16() || !isNative(type); });

  std::string queries = loadScalar(op.qInv), keys = loadScalar(op.kInv);
  line("factor = {2:e8} * {3} * {4}", op.factor, queries, keys);
  // The image admits no other widths, and constants save registers.
  for (char size : {'D', 'E'})
    line("{2} = {3}", std::string{size},
         signature.sizes[signature.findSize(size)].value);
  line("d = tl.arange(0, {2})", getWidth('D'));
  line("e = tl.arange(0, {2})", getWidth('E'));
}

/// Rows count from the tile's first, so that a thread's offsets and masks are
/// the same in each step, and only that row needs 64 bits.
Access AttentionEmitter::accessRows(Value value, StringRef entry,
                                    StringRef rows, StringRef cols) {
  bool isKeys = rows == "keys";
  StringRef length = isKeys ? "S" : "T", first = isKeys ? "s0" : "t0";
  std::string own = subst("tl.arange(0, {0}.shape[0]){1}", rows,
                          cols.empty() ? "" : "[:, None]"),
              start = subst("(tl.cast({0}, tl.int64) * {1} + {2})", entry,
                            length, first),
              pointer = writer.getParameter(getBuffer(value));
  Access tile{subst("{0} + {1} + {2}", pointer, start, own),
              {subst("{0} < tl.where({1} < {2}, {3} - {4}, 0)", own, entry,
                     value == op.bias ? "P"
                     : isKeys         ? "N"
                                      : "H",
                     length, first)}};
  if (cols.empty())
    return tile;
  tile.pointers = subst("{0} + {1} * {2} + ({3} * {2} + {4}[None, :])", pointer,
                        start, cols.upper(), own, cols);
  tile.conditions.push_back(subst("{0}[None, :] < {1}", cols, cols.upper()));
  return tile;
}

std::string AttentionEmitter::loadFigures(Value figures) {
  return writer
      .load("figures", getBuffer(figures),
            accessRows(figures, "head", "queries", ""))
      .text;
}

std::string AttentionEmitter::loadHeads(Value heads, StringRef entry,
                                        StringRef rows, StringRef cols) {
  Access tile = cols == "keys"
                    ? access(heads, entry, "e[:, None]", "keys[None, :]")
                    : accessRows(heads, entry, rows, cols);
  Term term = writer.load("x", getBuffer(heads), tile);
  if (!widens || term.type.isBF16())
    return term.text;
  auto widen = [&](ImplicitLocOpBuilder &b, ValueRange in) {
    Value code = b.createOrFold<arith::BitcastOp>(b.getI8Type(), in[0]);
    return SmallVector<Value>{arith::TruncFOp::create(
        b, b.getBF16Type(),
        buildDecode(b, code, getFormat(heads.getType()), Casts::Native))};
  };
  return writer.apply("x", term, widen)[0].text;
}

/// The copy of an empty buffer starts outside it, and so gives zeros.
std::string AttentionEmitter::copyHeads(Value heads, StringRef place) {
  SmallVector<int64_t> box = writer.getBox(getBuffer(heads));
  return subst("tl.reshape({0}.load([tl.where((N > 0) & (S > 0), entry, 1), "
               "{1}]), ({2}, {3}))",
               writer.getParameter(getBuffer(heads)), place, box[1], box[2]);
}

/// As an operand of a product.
std::string AttentionEmitter::round(const std::string &values, Type type) {
  Term input{writer.let("scaled", values), f32};
  if (type.isBF16())
    return input.text + ".to(tl.bfloat16)";
  auto formula = [&](ImplicitLocOpBuilder &b, ValueRange in) {
    if (widens)
      return SmallVector<Value>{arith::TruncFOp::create(
          b, b.getBF16Type(), buildRound(b, in[0], type))};
    return SmallVector<Value>{arith::TruncFOp::create(b, type, in[0])};
  };
  return writer.apply("rounded", input, formula)[0].text;
}

/// Where tensor cores keep few bits of a sum, each step starts from zero.
void AttentionEmitter::add(StringRef sums, StringRef decay,
                           const std::string &lhs, const std::string &rhs) {
  if (writer.architecture.narrowAccumulator && !widens)
    return line("{2} = tl.fma({2}, {3}, tl.dot({4}, {5}))", sums,
                decay.empty() ? "1.0" : decay, lhs, rhs);
  line("{2} = tl.dot({4}, {5}, {2}{3})", sums,
       decay.empty() ? "" : " * " + decay.str(), lhs, rhs);
}

/// For the program's own queries. At least one step runs, since ptxas
/// serializes the products of a loop that may be skipped.
void AttentionEmitter::loopOverKeys(function_ref<void()> body) {
  line(op.firstKey ? "first = tl.maximum(t0 + {2}, 0) // {1} * {1}"
                   : "first = 0",
       op.firstKey.value_or(0));
  line(op.lastKey ? "last = tl.minimum(S, t0 + {0} + {2})" : "last = S",
       op.lastKey.value_or(0));
  writer.nest(spell("for s0 in tl.range(first, tl.maximum(last, first + 1), "
                    "{1}, num_stages={2}):",
                    writer.plan.stages),
              [&] {
                line("keys = s0 + tl.arange(0, {1})");
                body();
              });
}

std::string AttentionEmitter::loadBias(bool hasKeyRows) {
  std::string keys = hasKeyRows ? "[:, None]" : "[None, :]",
              queries = hasKeyRows ? "[None, :]" : "[:, None]",
              entry = spell("(head // {2} % P)", op.biasRepeat);
  bool isRow = typeOf(op.bias).getDimSize(2) == 1;
  Access tile =
      isRow ? accessRows(op.bias, entry, "keys", "")
            : access(op.bias, entry, "keys" + keys, "queries" + queries);
  return writer.load("bias", getBuffer(op.bias), tile).text +
         ".to(tl.float32)" + (isRow ? keys : "");
}

/// Sets `scores` to those of `queries` and `keys`.
void AttentionEmitter::score(const std::string &products, bool hasKeyRows) {
  line("scores = {2} * factor", products);
  if (op.bias)
    line("scores += {2}", loadBias(hasKeyRows));
  hide(hasKeyRows);
}

/// Each row gets the range of the step's columns that it sees. Comparing with
/// constants then needs no register for each column.
void AttentionEmitter::hide(bool hasKeyRows) {
  int64_t queries = hasKeyRows ? step : held, keys = hasKeyRows ? held : step;
  std::string isEdge = subst("(s0 + {0} > S)", keys);
  if (op.firstKey)
    isEdge += subst(" | (s0 < t0 + {0})", queries - 1 + *op.firstKey);
  if (op.lastKey)
    isEdge += subst(" | (s0 + {0} > t0)", keys - 1 - *op.lastKey);
  std::string least, most;
  if (hasKeyRows) {
    least = spell("tl.where(keys < S, {2}, {1})",
                  op.lastKey ? subst("keys - t0 - {0}", *op.lastKey) : "0");
    most = op.firstKey ? subst("keys - t0 - {0}", *op.firstKey) : "";
  } else {
    least = op.firstKey ? subst("queries - s0 + {0}", *op.firstKey) : "";
    most = op.lastKey
               ? subst("tl.minimum(queries + {0}, S - 1) - s0", *op.lastKey)
               : spell("tl.full(({0},), -1, tl.int32) + S - s0");
  }
  SmallVector<std::string> seen;
  for (auto [test, bound] : {std::pair(">=", least), std::pair("<=", most)})
    if (!bound.empty())
      seen.push_back(spell("(tl.arange(0, {1})[None, :] {2} ({3})[:, None])",
                           test, bound));
  writer.nest("if " + isEdge + ":", [&] {
    line("scores = tl.where({2}, scores, float(\"-inf\"))",
         llvm::join(seen, " & "));
  });
}

void AttentionEmitter::emitForward(AttentionOp forward) {
  float scale = forward.getPScale().convertToFloat();
  std::string q = loadHeads(op.q, "head", "queries", "d");
  line("largest = tl.full(({0},), -3.4028234e38, tl.float32)");
  line("total = tl.zeros(({0},), tl.float32)");
  line("mixed = tl.zeros(({0}, {2}), tl.float32)", getWidth('E'));
  // With no bias, the factor can wait for the exponent's multiply-add.
  bool isPlain = !op.bias && op.factor > 0,
       copies = writer.plan.usesDescriptors;
  line(isPlain ? "rate = tl.maximum(factor * 1.44269504, 1e-37, "
                 "tl.PropagateNan.ALL)"
               : "rate = 1.44269504");
  loopOverKeys([&] {
    std::string products =
        subst("tl.dot({0}, tl.trans({1}))", q,
              copies ? copyHeads(op.k, "s0, 0")
                     : loadHeads(op.k, "entry", "keys", "d"));
    if (isPlain) {
      line("scores = {2}", products);
      hide(/*hasKeyRows=*/false);
    } else {
      score(products, /*hasKeyRows=*/false);
    }
    line("larger = tl.maximum(largest, tl.max(scores, 1))");
    line("decay = tl.exp2((largest - larger) * rate)");
    line("largest = larger");
    line("powers = tl.exp2(tl.fma(scores - largest[:, None], rate, {2:e8}))",
         std::log2(scale));
    line("total = tl.fma(total, decay, tl.sum(powers, 1))");
    std::string p = round("powers", forward.getPType()),
                v = copies ? copyHeads(op.v, "0, s0")
                           : loadHeads(op.v, "entry", "e", "keys");
    add("mixed", "decay[:, None]", p, "tl.trans(" + v + ")");
  });
  if (isPlain)
    line("largest = tl.where(total == 0.0, largest, largest * factor)");
  line("share = tl.where(total == 0.0, 0.0, 1.0 / total)");
  line("total *= {2:e8}", 1 / scale);
  line("mixed = mixed * share[:, None] * {2}", loadScalar(op.vInv));
  writer.store(
      getBuffer(forward.getOutput()),
      access(forward.getOutput(), "head", "queries[:, None]", "e[None, :]"),
      {"mixed", f32});
  for (auto [result, name] : {std::pair(forward.getMax(), "largest"),
                              std::pair(forward.getSum(), "total")})
    writer.store(getBuffer(result), access(result, "head", "queries", ""),
                 {name, f32});
}

/// A query that is past the end, or that sees no key, gets none.
void AttentionEmitter::findProbabilities(bool hasKeyRows) {
  StringRef along = hasKeyRows ? "[None, :]" : "[:, None]";
  std::string sum = loadFigures(op.sum), max = loadFigures(op.max);
  line("share = tl.where({2} == 0.0, 0.0, 1.0 / {2})", sum);
  line("below = tl.minimum(scores - {2}{3}, 0.0, tl.PropagateNan.ALL)", max,
       along);
  line("powers = tl.exp2(below * 1.44269504) * share{2}", along);
}

/// From the products of values and gradients.
void AttentionEmitter::findSlopes(const std::string &spreads, bool hasKeyRows) {
  std::string delta = loadFigures(op.delta);
  line("slopes = powers * {2:e8} * tl.fma({3}, inverse, -{4}{5})", op.factor,
       spreads, delta, hasKeyRows ? "[None, :]" : "[:, None]");
  // The conversion would saturate an infinity.
  if (!cast<AttentionGradOp>(signature.attention).getDpType().isBF16())
    line("slopes = tl.fma(slopes, 0.0, slopes)");
}

void AttentionEmitter::emitKeyGradients(AttentionGradOp backward, bool findsDk,
                                        bool findsDv) {
  std::string k = loadHeads(op.k, "entry", "keys", "d"),
              v = findsDk ? loadHeads(op.v, "entry", "keys", "e") : "";
  if (findsDk)
    line("dk = tl.zeros(({0}, {2}), tl.float32)", getWidth('D'));
  if (findsDv)
    line("dv = tl.zeros(({0}, {2}), tl.float32)", getWidth('E'));
  auto addStep = [&] {
    line("queries = t0 + tl.arange(0, {1})");
    std::string q = loadHeads(op.q, "head", "queries", "d"),
                grad = loadHeads(op.grad, "head", "queries", "e");
    score(subst("tl.dot({0}, tl.trans({1}))", k, q), /*hasKeyRows=*/true);
    findProbabilities(/*hasKeyRows=*/true);
    if (findsDv)
      add("dv", "", round("powers * p_scale", backward.getPType()), grad);
    if (!findsDk)
      return;
    findSlopes(subst("tl.dot({0}, tl.trans({1}))", v, grad),
               /*hasKeyRows=*/true);
    add("dk", "", round("slopes * dp_scale", backward.getDpType()), q);
  };
  writer.nest("for head in tl.range(entry * heads, entry * heads + heads, "
              "disable_licm=True):",
              [&] {
                writer.nest(
                    spell("for t0 in tl.range(first, tl.maximum(last, first + "
                          "1), {1}, num_stages={2}):",
                          writer.plan.stages),
                    addStep);
              });
  auto store = [&](Value result, StringRef cols, const std::string &values) {
    writer.store(getBuffer(result),
                 access(result, "entry", "keys[:, None]", cols), {values, f32});
  };
  if (findsDk)
    store(backward.getDk(), "d[None, :]",
          "dk * (1.0 / dp_scale) * " + loadScalar(op.qInv));
  if (findsDv)
    store(backward.getDv(), "e[None, :]",
          "dv * (1.0 / p_scale) * " + loadScalar(op.gradInv));
}

void AttentionEmitter::emitQueryGradient(AttentionGradOp backward) {
  std::string q = loadHeads(op.q, "head", "queries", "d"),
              grad = loadHeads(op.grad, "head", "queries", "e");
  bool findsAmax = !signature.speculative.empty();
  line("dq = tl.zeros(({0}, {2}), tl.float32)", getWidth('D'));
  if (findsAmax)
    line("amax = tl.zeros(({0},), tl.float32)");
  loopOverKeys([&] {
    std::string k = loadHeads(op.k, "entry", "keys", "d"),
                v = loadHeads(op.v, "entry", "keys", "e");
    score(subst("tl.dot({0}, tl.trans({1}))", q, k), /*hasKeyRows=*/false);
    findProbabilities(/*hasKeyRows=*/false);
    findSlopes(subst("tl.dot({0}, tl.trans({1}))", grad, v),
               /*hasKeyRows=*/false);
    if (findsAmax)
      line("amax = tl.maximum(amax, tl.max(tl.where(slopes == slopes, "
           "tl.abs(slopes), 0.0), 1))");
    add("dq", "", round("slopes * dp_scale", backward.getDpType()), k);
  });
  writer.store(
      getBuffer(backward.getDq()),
      access(backward.getDq(), "head", "queries[:, None]", "d[None, :]"),
      {"dq * (1.0 / dp_scale) * " + loadScalar(op.kInv), f32});
  for (ScaleOp scale : signature.speculative) {
    unsigned buffer = getBuffer(scale.getAmax());
    writer.clearFirst(buffer);
    line("tl.atomic_max(tl.cast({2}, tl.pointer_type(tl.int32)), {3}, again == "
         "0, sem=\"relaxed\")",
         writer.getParameter(buffer),
         bitcast("tl.max(amax)", writer.builder.getI32Type()));
  }
}

static void locateQueries(Writer &writer) {
  // Under a causal mask the last tiles take longest, so they start first.
  int64_t length = writer.getLength(writer.signature.findSize('T'));
  writer.line(subst("t0 = (T_tiles - 1 - T_tile) * {0}", length));
  writer.line(subst("queries = t0 + tl.arange(0, {0})", length));
  writer.line("head = H_tile");
  writer.line("entry = head // tl.maximum(H // N, 1)");
}

void AttentionEmitter::emitBackward(AttentionGradOp backward) {
  std::string grads = loadScalar(op.gradInv), values = loadScalar(op.vInv);
  line("inverse = {2} * {3}", grads, values);
  line("p_scale = {2}", loadScalar(backward.getPScale()));
  auto scale = backward.getDpScale().getDefiningOp<ScaleOp>();
  Term given{loadScalar(scale ? scale.getInput() : backward.getDpScale()), f32};
  if (scale)
    given = writer.apply("scale", {given, writer.getSeenAmax(scale)},
                         [&](ImplicitLocOpBuilder &b, ValueRange in) {
                           return SmallVector<Value>{
                               buildScale(b, scale, in).scale};
                         })[0];
  line("dp_scale = {2}", given.text);

  line("heads = H // N");
  line("S_tiles = tl.cdiv(S, {0})");
  writer.nest(
      "for turn in tl.range(tl.program_id(0), N * S_tiles, "
      "tl.num_programs(0), disable_licm=True):",
      [&] {
        line("entry = turn // S_tiles");
        line("s0 = turn % S_tiles * {0}");
        line("keys = s0 + tl.arange(0, {0})");
        line(op.lastKey ? "first = tl.maximum(s0 - {2}, 0) // {1} * {1}"
                        : "first = 0",
             op.lastKey.value_or(0));
        line(op.firstKey ? "last = tl.minimum(T, s0 + {0} - {2})" : "last = T",
             op.firstKey.value_or(0));
        bool joins = writer.plan.joinsGradients;
        emitKeyGradients(backward, /*findsDk=*/joins, /*findsDv=*/true);
        if (!joins)
          emitKeyGradients(backward, /*findsDk=*/true, /*findsDv=*/false);
      });
  // Without a branch, ptxas holds this part's addresses through the first.
  writer.nest("if H > 0:", [&] {
    locateQueries(writer);
    emitQueryGradient(backward);
  });
}

void triton::emitAttention(Writer &writer) {
  writer.distribute(2, 1, [&] {
    AttentionEmitter emitter(writer);
    auto forward = dyn_cast<AttentionOp>(writer.signature.attention);
    if (!forward)
      return emitter.emitBackward(
          cast<AttentionGradOp>(writer.signature.attention));
    locateQueries(writer);
    emitter.emitForward(forward);
  });
}
