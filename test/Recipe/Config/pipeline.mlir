// config= reaches the report's recipe, and options beside it override it.

// DEFINE: %{options} =
// DEFINE: %{run} = fp8-opt %s -o %t.mlir --fp8-pipeline='report=%t.json %{options}'
// DEFINE: %{recipe} = %python -c "import json, sys; print(json.dumps(json.load(sys.stdin)['recipe'], sort_keys=True))" < %t.json

// REDEFINE: %{options} = config=%data/config/accelerate.yaml
// RUN: %{run} && %{recipe} | FileCheck %s --check-prefix=ACCELERATE
// ACCELERATE: "amax-compute-algo": "max", "amax-history-len": 32,
// ACCELERATE-SAME: "format": "e4m3", "interval": 2, "keep-eval": true, "keep-gemms": ["wgrad"], "margin": 1,
// ACCELERATE-SAME: "recipe": "delayed", "reduce-amax": true

// REDEFINE: %{options} = config=%data/config/megatron.sh margin=3 amax-history-len=8
// RUN: %{run} && %{recipe} | FileCheck %s --check-prefix=OVERRIDDEN
// RUN: FileCheck %s --check-prefix=STATE < %t.mlir
// OVERRIDDEN: "amax-compute-algo": "max", "amax-history-len": 8,
// OVERRIDDEN-SAME: "keep-gemms": ["wgrad"], "margin": 3,
// STATE: tensor<{{[0-9]+}}x8xf32> {fp8.state}

// Naming a recipe starts from its defaults, and not from the file's E5M2.
// REDEFINE: %{options} = config=%data/config/gaudi.json recipe=mxfp8
// RUN: %{run} && %{recipe} | FileCheck %s --check-prefix=RESTARTED --implicit-check-not=margin
// RESTARTED: "format": "e4m3",
// RESTARTED-SAME: "recipe": "mxfp8"

// The report's recipe reads back as a recipe file, and gives the same module.
// DEFINE: %{again} = %{recipe} > %t.recipe && fp8-opt %s --fp8-pipeline='config=%t.recipe' -o %t.again && diff %t.mlir %t.again
// RUN: %{again}
// REDEFINE: %{options} = config=%data/config/gaudi.json
// RUN: %{run} && %{again}
// REDEFINE: %{options} = config=%data/config/recipe-v1.yaml
// RUN: %{run} && %{again}

// RUN: echo "mixed_precision: bf16" > %t.yaml
// REDEFINE: %{options} = config=%t.yaml
// RUN: %{run} 2>&1 | FileCheck %s --check-prefix=WARNING
// RUN: %{recipe} | FileCheck %s --check-prefix=OFF
// WARNING: warning: nothing was converted to FP8
// OFF: "enabled": false

// REDEFINE: %{options} = config=%data/config/deepspeed.json
// RUN: %{run}
// RUN: %{recipe} | FileCheck %s --check-prefix=MSAMP
// MSAMP: "msamp-level": "O3"
// MSAMP: "zero-stage": 2

// RUN: echo "fp8_confg: {}" >> %t.yaml
// REDEFINE: %{options} = config=%t.yaml
// RUN: not %{run} 2>&1 | FileCheck %s --check-prefix=MISSPELT
// MISSPELT: .yaml:2: unknown key 'fp8_confg'; did you mean 'fp8_config'?

#dims = #stablehlo.dot<lhs_contracting_dimensions = [1], rhs_contracting_dimensions = [0]>
!w = tensor<64x64xbf16>
!x = tensor<32x64xbf16>

func.func @main(%a: !w loc("params['h_0']['kernel']"), %b: !w loc("params['h_2']['kernel']"),
                %c: !w loc("params['lm_head']['kernel']"), %x: !x loc("x")) -> !x {
  %0 = "stablehlo.dot_general"(%x, %a) {dot_dimension_numbers = #dims} : (!x, !w) -> !x
  %1 = "stablehlo.dot_general"(%0, %b) {dot_dimension_numbers = #dims} : (!x, !w) -> !x
  %2 = "stablehlo.dot_general"(%1, %c) {dot_dimension_numbers = #dims} : (!x, !w) -> !x
  return %2 : !x
}
