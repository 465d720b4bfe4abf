#include "Candidates.h"

using namespace mlir;
using namespace mlir::fp8;

namespace {
struct Row {
  StringLiteral options;
  /// It differs from the others only in the backward pass.
  bool needsGradients = false;
};
} // namespace

// Delayed scaling is absent, since its error depends on the steps before.
static constexpr Row kRoundings[] = {
    {"recipe=current"},
    {"recipe=current format=e4m3", true},
    {"recipe=rowwise"},
    // The largest element of each row is then exact.
    {"recipe=rowwise pow2=off"},
    {"recipe=blockwise"},
    {"recipe=mxfp8"},
    {"recipe=current weight-only=on"},
    {"recipe=rowwise weight-only=on"},
    {"recipe=rowwise pow2=off weight-only=on"},
    {"recipe=blockwise weight-only=on"},
    {"recipe=mxfp8 weight-only=on"}};

static constexpr StringLiteral kKept[] = {
    "wgrad", "dgrad", "fprop", "dgrad,wgrad", "fprop,wgrad", "fprop,dgrad"};

std::vector<Candidate> fp8::listCandidates(bool isTraining,
                                           std::optional<Gpu> gpu) {
  std::vector<Candidate> candidates;
  for (const Row &row : kRoundings) {
    Options options = cantFail(Options::parse(row.options));
    Recipe recipe = cantFail(Recipe::get(options));
    if ((isTraining || !row.needsGradients) &&
        !(gpu && recipe.isEmulatedOn(*gpu)))
      candidates.push_back({options, options, std::move(recipe)});
  }
  if (!isTraining)
    return candidates;
  size_t count = candidates.size();
  for (StringRef kept : kKept) {
    for (size_t i = 0; i < count; ++i) {
      if (candidates[i].recipe.weightOnly)
        continue;
      Options rounding = candidates[i].rounding, options = rounding;
      cantFail(options.set("keep-gemms", kept));
      candidates.push_back({options, rounding, cantFail(Recipe::get(options))});
    }
  }
  return candidates;
}
