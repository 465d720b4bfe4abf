// RUN: fp8-opt %s --split-input-file --verify-diagnostics --fp8-write-report=target=cpu \
// RUN:   | tr -d '\\' | sed 's/22//g' | FileCheck %s --implicit-check-not=fp8.findings

// Findings go into their entries, transfers are added up, and layouts become text.
// CHECK:      fp8.packing = "{dropped:[],packed:[0],version:1}"
// CHECK-SAME: fp8.report = "{communication:{bytes_after:10,bytes_before:40,collectives:[
// CHECK-SAME: gemms:[{runs:null},{kernel:product_1f,site:w}],notes:[late],version:1}"
// CHECK-SAME: fp8.target = "cpu", fp8.version = 1
module attributes {fp8.packing = {version = 1, packed = [0], dropped = []}, fp8.findings = {
  gemms = [{runs}, {site = "w"}], notes = ["late"],
  lowerings = [{gemm = 1, kernel = "product_1f"}, {gemm = 9, kernel = "of no entry"}],
  transfers = [{bytes_before = 8, bytes_after = 2, runs = 4}, {bytes_before = 8, bytes_after = 2}]}} {}

// -----

// The report of a run that stopped at target=dialect grows.
// CHECK: fp8.report = "{gemms:[{kernel:product_1f}],notes:[early,late],version:1}"
module attributes {fp8.report = "{\"gemms\": [{}], \"notes\": [\"early\"]}",
                   fp8.findings = {notes = ["late"], lowerings = [{gemm = 0, kernel = "product_1f"}]}} {}

// -----

// expected-error@+1 {{the module has no report: run fp8-apply-recipe first}}
module {}
