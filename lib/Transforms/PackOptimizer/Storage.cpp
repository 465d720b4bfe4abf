#include "Storage.h"
#include "Rounding.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::fp8;
using Values = SmallVector<Value>;

Computation Computation::getCopy(Stored input) {
  Value values = input.values;
  return {{input},
          std::make_unique<Formula>(values.getLoc(),
                                    Float32Type::get(values.getContext()),
                                    [](ImplicitLocOpBuilder &, ValueRange in) {
                                      return Values(in);
                                    })};
}

Axes Layers::getMatrix() const {
  Axes matrix{llvm::product_of(shape.drop_front(axes).drop_back()),
              shape.back()};
  if (axes > 0)
    matrix.insert(matrix.begin(), llvm::product_of(getLeading()));
  return matrix;
}

Axes Layers::getMatrixScales() const {
  return axes > 0 ? Axes{llvm::product_of(getLeading()), 1, 1} : Axes();
}

DenseI64ArrayAttr Layers::getBlock(MLIRContext *context) const {
  return BlockShape().getAttr(context, axes > 0 ? 3 : 2);
}

Values fp8::applyFormula(OpBuilder &b, Formula &formula, ValueRange inputs) {
  IRMapping mapping;
  mapping.map(formula.getBlock().getArguments(), inputs);
  for (Operation &op : formula.getBlock())
    b.clone(op, mapping);
  return llvm::map_to_vector(
      formula.getResults(), [&](Value value) { return mapping.lookup(value); });
}

/// Each element's scale.
static Value spread(HostBuilder &b, Value scales, ArrayRef<int64_t> shape) {
  if (Axes padded(typeOf(scales).getShape()); !padded.empty()) {
    padded.resize(shape.size(), 1);
    scales = b.reshape(scales, padded);
  }
  return b.broadcast(scales, b.getSizes(shape));
}

Value fp8::load(HostBuilder &host, Stored stored) {
  if (!stored.scaleInv)
    return host.convert(stored.values, host.getF32Type());
  Value scales =
      spread(host, stored.scaleInv, typeOf(stored.values).getShape());
  if (Form{getElementTypeOrSelf(stored.values)}.isCodes())
    return host.map({host.bitcast(stored.values, host.getI8Type()), scales},
                    [&](ImplicitLocOpBuilder &b, ValueRange in) -> Values {
                      return {buildDequantize(b, in[0], in[1], Format::E4M3,
                                              host.getCasts())};
                    })[0];
  return host.map({host.convert(stored.values, host.getF32Type()), scales},
                  [](ImplicitLocOpBuilder &b, ValueRange in) -> Values {
                    return {arith::MulFOp::create(b, in[0], in[1])};
                  })[0];
}

static Value encode(HostBuilder &host, Value wide, Value scale, Form form) {
  Value scaled =
      host.map({wide, spread(host, scale, typeOf(wide).getShape())},
               [&](ImplicitLocOpBuilder &b, ValueRange in) -> Values {
                 if (form.isCodes())
                   return {buildQuantize(b, in[0], in[1], Format::E4M3,
                                         host.getCasts())};
                 return {arith::MulFOp::create(b, in[0], in[1])};
               })[0];
  return form.isCodes() ? host.bitcast(scaled, form.element)
                        : host.convert(scaled, form.element);
}

static ScaleOp buildPowerOfTwo(HostBuilder &b, Value amax, Form form) {
  return ScaleOp::create(b, amax.getType(), amax.getType(), ScaleRule::Ratio,
                         amax, b.getF32FloatAttr(form.getTarget()), nullptr,
                         /*pow2=*/true);
}

/// The f32 results, from host ops that share nothing with another run. The host
/// would otherwise compute them once, and keep them in memory.
static Values runOnHost(HostBuilder &host, const Computation &computation,
                        MutableArrayRef<Value> scales, Layers layers) {
  SmallVector<Stored> inputs = computation.inputs;
  SmallVector<Value *> hidden(llvm::make_pointer_range(scales));
  for (Stored &input : inputs)
    if (input.scaleInv || isa<BlockArgument>(input.values))
      hidden.push_back(&input.values);
  Values copies =
      host.barrier(llvm::map_to_vector(hidden, [](Value *x) { return *x; }));
  for (auto [place, copy] : llvm::zip_equal(hidden, copies))
    *place = copy;

  Values wide = llvm::map_to_vector(inputs, [&](Stored input) {
    return host.broadcast(load(host, input), host.getSizes(layers.shape));
  });
  return host.map(wide, [&](ImplicitLocOpBuilder &b, ValueRange in) {
    return applyFormula(b, *computation.formula, in);
  });
}

static Values findAmaxOnHost(HostBuilder &host, const Computation &computation,
                             ArrayRef<Form> forms, Layers layers) {
  Values magnitudes;
  for (auto [wide, form] :
       llvm::zip_equal(runOnHost(host, computation, {}, layers), forms))
    if (form.isScaled)
      magnitudes.push_back(
          host.map(wide, [](ImplicitLocOpBuilder &b, ValueRange in) -> Values {
            return {buildMagnitude(b, in[0])};
          })[0]);
  auto axes =
      llvm::to_vector(llvm::seq<int64_t>(layers.axes, layers.shape.size()));
  return llvm::map_to_vector(
      host.reduceMaxTogether(magnitudes, axes),
      [&](Value bits) { return host.bitcast(bits, host.getF32Type()); });
}

static Values storeOnHost(HostBuilder &b, const Computation &computation,
                          ArrayRef<Form> forms, Values scales, Layers layers) {
  Values results = runOnHost(b, computation, scales, layers);
  Value *scale = scales.begin();
  for (auto [result, form] : llvm::zip_equal(results, forms))
    result = form.isScaled ? encode(b, result, *scale++, form)
                           : b.convert(result, form.element);
  return results;
}

SmallVector<Stored> fp8::store(HostBuilder &b, const Computation &computation,
                               ArrayRef<Form> forms, Layers layers,
                               bool inKernels, std::optional<Seed> seed) {
  Values amaxes, scales;
  SmallVector<ScaleOp> scaleOps;
  if (llvm::any_of(forms, [](Form form) { return form.isScaled; }))
    amaxes = (inKernels ? buildAmaxKernel : findAmaxOnHost)(b, computation,
                                                            forms, layers);
  SmallVector<Stored> results(forms.size());
  for (auto [result, form] : llvm::zip_equal(results, forms)) {
    if (!form.isScaled)
      continue;
    ScaleOp scale = buildPowerOfTwo(b, amaxes[scales.size()], form);
    scaleOps.push_back(scale);
    scales.push_back(scale.getScale());
    result.scaleInv = scale.getScaleInv();
  }
  std::optional<Computation> rounded;
  if (seed && llvm::any_of(forms, [](Form form) { return form.isStochastic; }))
    rounded =
        roundStochastically(b, computation, forms, scaleOps, layers, *seed);
  const Computation &last = rounded ? *rounded : computation;
  // Without codes, there is nothing that a kernel does better than the host.
  Values values =
      inKernels && llvm::any_of(forms, [](Form form) { return form.isCodes(); })
          ? buildStoreKernel(b, last, forms, scales, layers)
          : storeOnHost(b, last, forms, scales, layers);
  for (auto [result, value] : llvm::zip_equal(results, values))
    result.values = value;
  return results;
}

Stored fp8::quantize(HostBuilder &b, Value wide, Layers layers) {
  Form form{b.getType<Float8E4M3FNType>(), /*isScaled=*/true};
  DenseI64ArrayAttr block = layers.getBlock(b.getContext());
  Value matrix = b.reshape(wide, layers.getMatrix());
  Value amax = AmaxOp::create(
      b, getScaleType(matrix.getType(), block, b.getF32Type()), matrix, block);
  ScaleOp scale = buildPowerOfTwo(b, amax, form);
  Value codes = QuantizeOp::create(b, typeOf(matrix).clone(form.element),
                                   matrix, scale.getScale(), block);
  return {b.reshape(codes, layers.shape),
          b.reshape(scale.getScaleInv(), layers.getLeading())};
}
