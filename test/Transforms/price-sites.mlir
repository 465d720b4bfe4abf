// DEFINE: %{price} = fp8-opt %s --fp8-select --fp8-price-sites

// An input's second reader pays for no cast.
// RUN: %{price}='target=sm_90' | FileCheck %s --check-prefix=SERVED --implicit-check-not=mxfp8
// SERVED: fp8.prices = {candidates = [{converted = ["fprop", "dgrad", "wgrad"], options = "recipe=current"
// SERVED-SAME: device = "sm_90"
// SERVED-SAME: name = "q", reason = "", scoped = false, seconds = [9.06
// SERVED-SAME: trained = true, weight = "q", wide = 0.00157
// SERVED-SAME: name = "k", reason = "", scoped = false, seconds = [8.29
// SERVED-SAME: kept = true, name = "head", reason = "keep-layers keeps each head

// RUN: %{price}='options={target=sm_100} training batch-scale=2' | FileCheck %s --check-prefix=TRAINED
// TRAINED: options = "recipe=mxfp8"
// TRAINED-SAME: {converted = ["fprop", "dgrad"], options = "keep-gemms=wgrad recipe=current", rounding = "recipe=current"}
// TRAINED-SAME: name = "q"{{.*}} wide = 0.00293

// Where FP8 was timed at half of BF16's speed, it takes twice the time.
// RUN: echo '{"version": 2, "target": "sm_90", "kernels": {}, "speedups": {"xla": {"tensor": 0.5}}}' > %t.json
// RUN: %{price}='target=sm_90 tuning=%t.json' | FileCheck %s --check-prefix=TIMED
// TIMED: name = "q", reason = "", scoped = false, seconds = [0.00314{{.*}} timed = true

// RUN: not fp8-opt %s --fp8-price-sites 2>&1 | FileCheck %s --check-prefix=EARLY
// EARLY: error: sites are priced after fp8-select

!m = tensor<8192x8192xbf16>
fp8.site @q linear "q"
fp8.site @k linear "k" {first_reader = @q}
fp8.site @head head "head"
func.func @main(%x: !m, %w: !m, %v: !m, %dy: !m) -> (!m, !m, !m) {
  %0 = "stablehlo.dot"(%x, %w) {fp8.use = #fp8.use<@q, fprop, input, weight>} : (!m, !m) -> !m
  %1 = "stablehlo.dot"(%x, %v) {fp8.use = #fp8.use<@k, fprop, input, weight>} : (!m, !m) -> !m
  %2 = "stablehlo.dot"(%1, %w) {fp8.use = #fp8.use<@head, fprop, input, weight>} : (!m, !m) -> !m
  %3 = "stablehlo.dot"(%x, %dy) {fp8.use = #fp8.use<@q, wgrad, input, grad>} : (!m, !m) -> !m
  return %0, %2, %3 : !m, !m, !m
}
