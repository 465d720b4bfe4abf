#include "fp8/Support/Targets.h"

using namespace mlir;
using namespace mlir::fp8;

StringRef fp8::getName(Granularity granularity) {
  static constexpr StringLiteral names[] = {"tensor", "row", "block", "mx"};
  return names[unsigned(granularity)];
}

static constexpr TargetInfo kPortable = {"portable", Lowering::HostOps};

// The typical cards are the RTX 4090, H100, B200, B300, RTX 5090 and GB10.
// Their speeds are estimates of what a product and a copy reach. The last two
// have descriptors, but ptxas calls into the driver for each copy that Triton
// makes.
constexpr Lowering kTriton = Lowering::TritonKernels;
// clang-format off
static constexpr TargetInfo kTargets[] = {
    {"dialect", Lowering::None},
    kPortable,
    {"cpu", Lowering::CpuKernels},
    //                       flops    bytes    shared     SMs  shared narrow TMA
    {"sm_89",  kTriton, {89,  160e12,  0.9e12,  99 << 10,  128, false, true,  false}},
    {"sm_90",  kTriton, {90,  700e12,  2.8e12,  227 << 10, 132, true,  true,  true}},
    {"sm_100", kTriton, {100, 1500e12, 6.5e12,  227 << 10, 148, true,  false, true}},
    {"sm_103", kTriton, {103, 1500e12, 6.5e12,  227 << 10, 148, true,  false, true}},
    {"sm_120", kTriton, {120, 210e12,  1.6e12,  99 << 10,  170, false, false, false}},
    {"sm_121", kTriton, {121, 100e12,  0.25e12, 99 << 10,  48,  false, false, false}},
};
// clang-format on

const TargetInfo &TargetInfo::get(const Options &options) {
  for (const TargetInfo &target : kTargets)
    if (target.name == options.getText("target"))
      return target;
  return kPortable;
}

StringRef TargetInfo::getChoices() {
  static const std::string choices = [] {
    std::string names = "auto";
    for (const TargetInfo &target : kTargets)
      names += "|" + target.name.str();
    return names;
  }();
  return choices;
}

StringRef TargetInfo::getDefaultChoices() {
  return getChoices().split("dialect|").second;
}

std::optional<Gpu> Gpu::find(StringRef name) {
  int capability = 0;
  if (!name.consume_front("sm_") || name.getAsInteger(10, capability) ||
      capability < 1)
    return std::nullopt;
  std::optional<Gpu> nearest;
  for (const TargetInfo &target : kTargets)
    if (target.isGpu() && (!nearest || target.gpu.capability <= capability))
      nearest = target.gpu;
  nearest->hasKernels = nearest->capability == capability;
  nearest->capability = capability;
  return nearest;
}

std::optional<Gpu> Gpu::get(const Options &options) {
  const TargetInfo &target = TargetInfo::get(options);
  if (target.isGpu())
    return target.gpu;
  return target.hasKernels() ? std::nullopt : find(options.getText("gpu"));
}
