// %o = softmax(%q @ %k) @ %v, and the products of its gradient
//   ->
// %o, %max, %sum = fp8.attention %q_codes, %k_codes, %v_codes
// %dq, %dk, %dv = fp8.attention_grad %q_codes, %k_codes, %v_codes, %do_codes

#include "../Residuals.h"
#include "Arranger.h"
#include "Rewriter.h"
#include "fp8/Support/System.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::fp8;
using Values = SmallVector<Value>;

namespace {
/// Codes with one inverse scale, or bf16 values with 1.
struct Heads {
  Value values, inverse;
};

/// What the backward pass needs of the forward one.
struct Saved {
  Heads q, k, v;
  Arranger::Bias bias;
  Value output, max, sum;
};
} // namespace

static Value isZero(ImplicitLocOpBuilder &b, Value x) {
  return arith::CmpFOp::create(
      b, arith::CmpFPredicate::OEQ, x,
      arith::ConstantOp::create(b, b.getF32FloatAttr(0)));
}

namespace mlir::fp8 {
class Fuser {
public:
  Fuser(Rewriter &rewriter, const AttentionForm &form)
      : rewriter(rewriter), b(rewriter.b), caster(rewriter.caster), form(form),
        recipe(*rewriter.selection[*form.forwards[0].softmax.scores].recipe),
        isPerTensor(recipe[TensorRole::Input].block.isPerTensor()) {}

  void run();

private:
  Value real(float value) {
    return b.constant(DenseElementsAttr::get(
        RankedTensorType::get({}, b.getF32Type()), value));
  }
  Type getCodeType(TensorRole role) const {
    return fp8::getCodeType(b.getContext(), recipe[role].format);
  }
  void moveTo(const Product &product);
  Matrix makeMatrix(const Product &product, Value value) const;
  Heads cast(const Product &product, const Matrix &matrix,
             const Scaling &scaling);
  Value findLargestProbability(Value sum);
  Value chooseForHidden(Value sum, Value ifHidden, Value otherwise);
  Value averageRows(Value x, Value keys);
  int64_t chooseTile(const Saved &saved) const;
  SmallVector<NamedAttribute> describe(const Softmax &softmax,
                                       const Saved &saved);

  Saved attend(const Product &product, const Softmax &softmax,
               Arranger &arranger, ArrayRef<Value> qkv, Type element);
  Saved fuseForward(const AttentionForm::Forward &forward);
  void carryOver(Saved &saved, ArrayRef<Step> crossing);
  Values differentiate(const Softmax &softmax, Saved saved, Value grad);
  void fuseBackward(const AttentionForm::Backward &backward, Saved saved);

  Rewriter &rewriter;
  HostBuilder &b;
  Caster &caster;
  const AttentionForm &form;
  const Recipe &recipe;
  const bool isPerTensor;
};
} // namespace mlir::fp8

void Fuser::moveTo(const Product &product) {
  b.setInsertionPoint(product.dot.op);
  b.setLoc(product.dot.op->getLoc());
}

Matrix Fuser::makeMatrix(const Product &product, Value value) const {
  Matrix matrix{value, product.dot.op};
  matrix.chosen = product.slices;
  return matrix;
}

/// A kernel takes no blocks, so it gets the values that their codes stand for.
Heads Fuser::cast(const Product &product, const Matrix &matrix,
                  const Scaling &scaling) {
  auto [codes, inverse, block] = caster.quantize(product, matrix, scaling);
  if (isPerTensor)
    return {codes, inverse};
  return {DequantizeOp::create(b, typeOf(codes).clone(b.getBF16Type()), codes,
                               inverse, block),
          real(1)};
}

/// A query's largest score has the probability `1 / sum`.
Value Fuser::findLargestProbability(Value sum) {
  Value bits = b.map(sum, [](ImplicitLocOpBuilder &b, ValueRange in) {
    Value one = arith::ConstantOp::create(b, b.getF32FloatAttr(1));
    return Values{buildMagnitude(b, arith::DivFOp::create(b, one, in[0]))};
  })[0];
  return b.bitcast(b.reduceMax(bits, {0, 1, 2}), b.getF32Type());
}

/// In f32, by whether each query sees no key. `otherwise` gives the shape.
Value Fuser::chooseForHidden(Value sum, Value ifHidden, Value otherwise) {
  Sizes sizes = b.getSizes(otherwise);
  return b.map(
      {b.broadcast(sum, sizes), b.broadcast(ifHidden, sizes), otherwise},
      [](ImplicitLocOpBuilder &b, ValueRange in) {
        return Values{
            arith::SelectOp::create(b, isZero(b, in[0]), in[1], in[2])};
      })[0];
}

/// The sum of the rows of each entry of `x`, over the number of `keys`' rows.
Value Fuser::averageRows(Value x, Value keys) {
  Sizes sizes = b.getSizes(x);
  sizes[1] = b.getIndexAttr(1);
  Value count = b.materialize(b.getSizes(keys)[1]);
  return b.map(
      {b.reshape(b.reduceSum(b.convert(x, b.getF32Type()), 1), sizes),
       b.broadcast(count, sizes)},
      [](ImplicitLocOpBuilder &b, ValueRange in) {
        return Values{arith::DivFOp::create(
            b, in[0], arith::UIToFPOp::create(b, b.getF32Type(), in[1]))};
      })[0];
}

/// A GPU holds a tile of scores in its registers, and one of the bias.
int64_t Fuser::chooseTile(const Saved &saved) const {
  std::optional<Gpu> gpu = rewriter.selection.options.gpu;
  int64_t head = std::max(typeOf(saved.q.values).getDimSize(2),
                          typeOf(saved.v.values).getDimSize(1));
  bool hasMatrix =
      saved.bias.value && typeOf(saved.bias.value).getDimSize(2) != 1;
  if (!gpu || (gpu->sharedOperands && head <= 128 && isPerTensor && !hasMatrix))
    return 128;
  return head > 128 && !isPerTensor ? 32 : 64;
}

SmallVector<NamedAttribute> Fuser::describe(const Softmax &softmax,
                                            const Saved &saved) {
  SmallVector<NamedAttribute> rules{
      {"factor", b.getF32FloatAttr(softmax.factor)}};
  if (softmax.firstKey)
    rules.emplace_back("first_key", b.getI64IntegerAttr(*softmax.firstKey));
  if (softmax.lastKey)
    rules.emplace_back("last_key", b.getI64IntegerAttr(*softmax.lastKey));
  if (saved.bias.repeat > 1)
    rules.emplace_back("bias_repeat", b.getI64IntegerAttr(saved.bias.repeat));
  return rules;
}

static Values listOperands(const Saved &saved, ValueRange more) {
  Values operands;
  for (const Heads &heads : {saved.q, saved.k, saved.v})
    operands.append({heads.values, heads.inverse});
  llvm::append_range(operands, more);
  if (saved.bias.value)
    operands.push_back(saved.bias.value);
  return operands;
}

Saved Fuser::attend(const Product &product, const Softmax &softmax,
                    Arranger &arranger, ArrayRef<Value> qkv, Type element) {
  auto matrices =
      llvm::map_to_vector(qkv, [&](Value x) { return makeMatrix(product, x); });
  matrices.back().isTransposed = true;
  SmallVector<Scaling> scalings(3,
                                rewriter.getAttentionScaling(product, "qkv"));
  rewriter.shareAmax(matrices, scalings);
  Saved saved{cast(product, matrices[0], scalings[0]),
              cast(product, matrices[1], scalings[1]),
              cast(product, matrices[2], scalings[2]),
              arranger.buildBias(rewriter.host),
              {},
              {},
              {}};

  // A row's largest probability is 1 before it is normalized.
  float scale = std::ldexp(1.0f, std::ilogb(recipe[TensorRole::Input].target));
  SmallVector<NamedAttribute> rules = describe(softmax, saved);
  rules.append({{"tile", b.getI64IntegerAttr(chooseTile(saved))},
                {"p_type", TypeAttr::get(getCodeType(TensorRole::Input))},
                {"p_scale", b.getF32FloatAttr(scale)}});
  ArrayRef<int64_t> rows = typeOf(qkv[0]).getShape();
  Type figures = RankedTensorType::get({rows[0], rows[1], 1}, b.getF32Type()),
       output = RankedTensorType::get(
           {rows[0], rows[1], typeOf(qkv[2]).getDimSize(2)}, element);
  auto op = AttentionOp::create(b, TypeRange{output, figures, figures},
                                listOperands(saved, {}), rules);
  rewriter.markProduct(op.getOutput(), *softmax.scores);
  rewriter.markProduct(op.getOutput(), product);
  saved.output = arranger.hideQueries(op.getOutput(), rewriter.host);
  saved.max = op.getMax();
  saved.sum = arranger.hideQueries(op.getSum(), rewriter.host);
  if (auto codes = saved.v.values.getDefiningOp<TransposeOp>())
    saved.v.values = codes.getInput();
  else
    saved.v.values = b.transpose(saved.v.values, {0, 2, 1});
  return saved;
}

Saved Fuser::fuseForward(const AttentionForm::Forward &forward) {
  const auto &[softmax, mix] = forward;
  const Product &product = *mix.product;
  moveTo(product);
  Arranger arranger(b, softmax, softmax.q, softmax.k);
  Value q = arranger.toQueries(softmax.q), k = arranger.toKeys(softmax.k),
        v = arranger.toKeys(mix.operand);
  Saved saved = attend(product, softmax, arranger, {q, k, v},
                       getElementTypeOrSelf(mix.result.value));
  if (Scaling scaling = rewriter.getAttentionScaling(product, "s");
      scaling.record)
    caster.recordAmax(product, scaling, findLargestProbability(saved.sum));

  Rewriter::Result result{&product, saved.output, mix.result.value};
  if (softmax.averagesHidden)
    result.matrix =
        chooseForHidden(saved.sum, arranger.repeatForGroup(averageRows(v, v)),
                        b.convert(saved.output, b.getF32Type()));
  if (!recipe.mha && isPerTensor)
    rewriter.roundResults(result, "o");
  rewriter.replacements.emplace_back(
      result.replaced,
      arranger.restore(result.matrix, mix.result, /*isOfKeys=*/false));
  return saved;
}

void Fuser::carryOver(Saved &saved, ArrayRef<Step> crossing) {
  for (Value *value :
       {&saved.q.values, &saved.q.inverse, &saved.k.values, &saved.k.inverse,
        &saved.v.values, &saved.v.inverse, &saved.bias.value, &saved.output,
        &saved.max, &saved.sum}) {
    if (!*value)
      continue;
    // XLA on the CPU widens 8-bit floats to move them.
    Type element = getElementTypeOrSelf(*value);
    b.setInsertionPointAfterValue(*value);
    Value stored =
        findFormat(element) ? b.bitcast(*value, b.getI8Type()) : *value;
    stored = carry(b, stored, crossing);
    b.setInsertionPointAfterValue(stored);
    *value = b.bitcast(stored, element);
  }
}

Values Fuser::differentiate(const Softmax &softmax, Saved saved, Value wide) {
  const Product &product = *form.backward->products.front();
  bool isConverted = rewriter.selection[product].isConverted(),
       rounds = isConverted && isPerTensor;
  Heads grad = isConverted ? cast(product, makeMatrix(product, wide),
                                  rewriter.getAttentionScaling(product, "do"))
                           : Heads{b.convert(wide, b.getBF16Type()), real(1)};
  // A GPU's kernel would widen each tile of codes again for every program.
  if (!rounds && rewriter.selection.options.gpu)
    for (Value *values : {&saved.q.values, &saved.k.values, &saved.v.values})
      if (!getElementTypeOrSelf(*values).isBF16())
        *values =
            DequantizeOp::create(b, typeOf(*values).clone(b.getBF16Type()),
                                 *values, real(1), DenseI64ArrayAttr());
  Values more{grad.values, grad.inverse, saved.max, saved.sum,
              AttentionDeltaOp::create(b, saved.sum.getType(), grad.values,
                                       grad.inverse, saved.output)};
  SmallVector<NamedAttribute> rules = describe(softmax, saved);
  Scaling slopes = rewriter.getAttentionScaling(product, "dp");
  Value amax;
  if (rounds) {
    Value scale =
        caster.readScale(product, rewriter.getAttentionScaling(product, "s"),
                         findLargestProbability(saved.sum));
    amax = AttentionAmaxOp::create(b, scale.getType(),
                                   listOperands(saved, more), rules);
    more.append({scale, caster.readScale(product, slopes, amax)});
  } else {
    more.append(2, real(1));
  }
  for (auto [name, role] : {std::pair("p_type", TensorRole::Input),
                            std::pair("dp_type", TensorRole::Grad)})
    rules.emplace_back(
        name, TypeAttr::get(rounds ? getCodeType(role) : b.getBF16Type()));
  auto types = llvm::map_to_vector(
      std::array{saved.q, saved.k, saved.v}, [&](const Heads &heads) -> Type {
        return typeOf(heads.values).clone(b.getF32Type());
      });
  auto op = AttentionGradOp::create(b, types, listOperands(saved, more), rules);
  for (const Product *each : form.backward->products)
    rewriter.markProduct(op.getDq(), *each);
  if (amax)
    caster.recordAmax(product, slopes, amax);
  return op.getResults();
}

void Fuser::fuseBackward(const AttentionForm::Backward &backward, Saved saved) {
  const Softmax &softmax = form.forwards[backward.forward].softmax;
  const Product &first = *backward.products.front();
  if (!backward.crossing.empty())
    carryOver(saved, backward.crossing);
  // Each of its operands is needed by the first of its results.
  rewriter.disordered.insert(first.dot.op->getBlock());
  moveTo(first);
  const Placed &q = backward.repeats ? backward.dk.operand : softmax.q,
               &k = backward.repeats ? backward.dq.operand : softmax.k;
  Arranger arranger(b, softmax, q, k);
  if (backward.repeats || !saved.output) {
    Product again = first;
    again.recomputed = true;
    saved = attend(again, softmax, arranger,
                   {arranger.toQueries(q), arranger.toKeys(k),
                    arranger.toKeys(backward.v)},
                   getElementTypeOrSelf(form.forwards[0].mix.result.value));
  }
  Value grad = arranger.toQueries(backward.grad);
  Values grads = differentiate(softmax, saved, grad);
  if (softmax.averagesHidden) {
    Value wide = b.convert(grad, b.getF32Type());
    Value hidden = chooseForHidden(saved.sum, wide,
                                   b.broadcast(real(0), b.getSizes(wide)));
    Value share = arranger.sumOverGroup(averageRows(hidden, grads[2]));
    grads[2] = b.map({grads[2], b.broadcast(share, b.getSizes(grads[2]))},
                     [](ImplicitLocOpBuilder &b, ValueRange in) {
                       return Values{arith::AddFOp::create(b, in[0], in[1])};
                     })[0];
  }

  SmallVector<Rewriter::Result> results;
  SmallVector<const AttentionForm::Use *> uses;
  for (auto [use, value] : llvm::zip_equal(
           std::array{&backward.dq, &backward.dk, &backward.dv}, grads)) {
    if (!use->product)
      continue;
    results.push_back({use->product, value, use->result.value});
    uses.push_back(use);
  }
  if (!recipe.mha && isPerTensor && rewriter.selection[first].isConverted())
    rewriter.roundResults(results, "dqkv");
  for (auto [use, result] : llvm::zip_equal(uses, results)) {
    moveTo(*use->product);
    rewriter.replacements.emplace_back(
        result.replaced,
        arranger.restore(result.matrix, use->result, use != &backward.dq));
  }
}

void Fuser::run() {
  SmallVector<Saved, 1> saved;
  for (const AttentionForm::Forward &forward : form.forwards)
    saved.push_back(forward.mix.product ? fuseForward(forward) : Saved());
  if (form.backward)
    fuseBackward(*form.backward, saved[form.backward->forward]);
}

llvm::Error Rewriter::fuseAttention(const Site &site) {
  for (const Product *product : site.products) {
    const Decision &decision = selection[*product];
    if (!decision.keptSlices.empty())
      return makeError("some of the layers of its loop stay wide");
    if (!decision.isConverted() &&
        (getGemm(*product) == Gemm::Fprop || !site.op.getWideBackward()))
      return makeError("one of its products stays wide");
  }
  llvm::Expected<AttentionForm> form = AttentionForm::find(site, host);
  if (!form)
    return form.takeError();
  if (!form->forwards.front().mix.product)
    return makeError("it has no forward pass");
  Fuser(*this, *form).run();
  return llvm::Error::success();
}
