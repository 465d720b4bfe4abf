#include "fp8/Support/Gpu.h"

using namespace mlir;
using namespace mlir::fp8;

StringRef fp8::getName(Granularity granularity) {
  static constexpr StringLiteral names[] = {"tensor", "row", "block", "mx"};
  return names[unsigned(granularity)];
}

std::optional<Gpu> Gpu::find(StringRef name) {
  // The typical cards are the RTX 4090, H100, B200, B300, RTX 5090 and GB10.
  // All figures are estimates of what a product and a copy reach on them.
  static constexpr Gpu table[] = {
      {89, 160e12, 0.9e12, true},   {90, 700e12, 2.8e12, true},
      {100, 1500e12, 6.5e12, true}, {103, 1500e12, 6.5e12, true},
      {120, 210e12, 1.6e12, true},  {121, 100e12, 0.25e12, true}};
  int capability = 0;
  if (!name.consume_front("sm_") || name.getAsInteger(10, capability) ||
      capability < 1)
    return std::nullopt;
  Gpu nearest = table[0];
  for (const Gpu &gpu : table)
    if (gpu.capability <= capability)
      nearest = gpu;
  nearest.hasKernels = nearest.capability == capability;
  nearest.capability = capability;
  return nearest;
}

std::optional<Gpu> Gpu::get(const Options &options) {
  StringRef target = options.getText("target");
  if (target == "cpu")
    return std::nullopt;
  return find(target.starts_with("sm_") ? target : options.getText("gpu"));
}
