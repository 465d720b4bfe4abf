// The custom calls by which XLA and PyTorch's front reach cuDNN's attention.

#include "StableHLO.h"
#include "fp8/Host/Library.h"
#include "llvm/Support/JSON.h"

using namespace mlir;
using namespace mlir::fp8;
using Values = SmallVector<Value>;
namespace json = llvm::json;

namespace {
/// One of attention's products, by XLA's name and the axes that it sums.
struct Summed {
  StringLiteral name;
  int64_t lhs, rhs;
};
} // namespace

/// The fields of XLA's `CudnnfMHABackendConfig` that both passes have.
static json::Object describe(ValueRange operands, CudnnScores scores,
                             ArrayRef<Summed> products) {
  Axes shape(typeOf(operands[0]).getShape());
  shape.back() = typeOf(operands[1]).getDimSize(2);
  json::Object fields{
      {"fmha_scale", scores.factor},
      {"mask_type", scores.isCausal ? "CAUSAL" : "NO_MASK"},
      {"is_flash_attention", true},
      {"intermediate_tensor_shape",
       json::Object{{"element_type", "BF16"},
                    {"dimensions", json::Array(shape)},
                    {"layout", json::Object{{"minor_to_major", {3, 2, 1, 0}}}},
                    {"is_dynamic_dimension", {false, false, false, false}}}}};
  for (Summed product : products)
    fields[(product.name + "_dot_dimension_numbers").str()] =
        json::Object{{"lhs_contracting_dimensions", json::Array{product.lhs}},
                     {"rhs_contracting_dimensions", json::Array{product.rhs}},
                     {"lhs_batch_dimensions", {0, 1}},
                     {"rhs_batch_dimensions", {0, 1}}};
  return fields;
}

static Values callXla(HostBuilder &b, StringRef target, ValueRange operands,
                      SmallVector<Type> results, json::Object fields) {
  // XLA gives the last result the size of cuDNN's workspace.
  results.push_back(
      RankedTensorType::get(0, b.getIntegerType(8, /*isSigned=*/false)));
  json::Value config =
      json::Object{{"cudnn_fmha_backend_config", std::move(fields)}};
  return static_cast<hlo::Builder &>(b)
      .callRowMajor(
          results, operands,
          {{"call_target_name", b.getStringAttr(target)},
           {"api_version", b.getI32IntegerAttr(2)},
           {"backend_config", b.getStringAttr(llvm::formatv("{0}", config))}})
      .drop_back();
}

Values fp8::callXlaAttention(HostBuilder &b, ValueRange operands,
                             CudnnScores scores) {
  RankedTensorType q = typeOf(operands[0]);
  Type amax = operands.back().getType();
  Values results = callXla(
      b, "__cudnn$fmhaSoftmaxF8", operands,
      {q, amax, amax, q.clone(q.getShape().drop_back(), b.getF32Type())},
      describe(operands, scores, {{"bmm1", 3, 3}, {"bmm2", 3, 2}}));
  return {results[0], results[1], results[3]};
}

Values fp8::callXlaAttentionGrad(HostBuilder &b, ValueRange operands,
                                 CudnnScores scores) {
  json::Object fields = describe(operands, scores,
                                 {{"bmm1_grad_gemm1", 2, 2},
                                  {"bmm1_grad_gemm2", 3, 2},
                                  {"bmm2_grad_gemm1", 2, 2},
                                  {"bmm2_grad_gemm2", 3, 3}});
  fields["sliding_window_length"] = scores.window;
  fields["max_seg_per_batch"] = 1;
  return callXla(b, "__cudnn$fmhaSoftmaxBackward", operands,
                 llvm::to_vector(operands.take_front(3).getTypes()),
                 std::move(fields));
}

Values fp8::callTorchAttentionGrad(HostBuilder &b, ValueRange operands,
                                   CudnnScores scores) {
  return static_cast<hlo::Builder &>(b).callRowMajor(
      operands.take_front(3).getTypes(), operands,
      {{"call_target_name", b.getStringAttr("cudnn_attention_backward")},
       {"torch.scale", b.getF32FloatAttr(scores.factor)},
       {"torch.is_causal", b.getI64IntegerAttr(scores.isCausal)}});
}
