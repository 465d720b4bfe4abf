#include "Fit.h"
#include <random>

using namespace mlir;
using namespace mlir::fp8;

/// Each doubles the guesses.
constexpr size_t kMaxMasks = 6;
constexpr int kTrials = 12;
/// A mask must outweigh a score of this size.
constexpr double kFar = 300;
constexpr double kTolerance = 1e-6;

/// Zeros, with every key shown.
static RowProgram::Inputs makePlain(const Fit &fit) {
  RowProgram::Inputs inputs{
      {}, {}, {}, SmallVector<Row>(fit.biasFactors.size())};
  for (bool shows : fit.shows)
    inputs.masks.emplace_back().fill(shows);
  return inputs;
}

static Row predict(const Fit &fit, const RowProgram::Inputs &in,
                   bool isGradient) {
  Row p;
  for (size_t key : llvm::seq(p.size())) {
    p[key] = fit.factor * in.scores[key];
    for (auto [factor, bias] : llvm::zip_equal(fit.biasFactors, in.biases))
      p[key] += factor * bias[key];
    for (auto [shows, mask] : llvm::zip_equal(fit.shows, in.masks))
      if ((mask[key] != 0) != shows)
        p[key] = -std::numeric_limits<double>::infinity();
  }
  double largest = *llvm::max_element(p), sum = 0, mean = 0;
  for (double &each : p)
    sum += each = std::exp(each - largest);
  for (auto [each, spread] : llvm::zip_equal(p, in.spreads))
    mean += (each /= sum) * spread;
  if (isGradient)
    for (auto [each, spread] : llvm::zip_equal(p, in.spreads))
      each *= fit.factor * (spread - mean);
  return p;
}

bool Fit::matches(const RowProgram &program, size_t step,
                  bool isGradient) const {
  if (program.masks.size() != shows.size() ||
      program.biases.size() != biasFactors.size())
    return false;
  std::mt19937 random;
  auto draw = [&] { return std::ldexp(double(random()), -30) - 2; };
  for (int trial = 0; trial < kTrials; ++trial) {
    RowProgram::Inputs in = makePlain(*this);
    // Far from zero, a mask that is not low enough shows.
    double centre = (trial % 3 - 1) * kFar;
    for (size_t key : llvm::seq(in.scores.size())) {
      in.scores[key] = (centre + draw()) / factor;
      in.spreads[key] = draw();
      for (auto [each, bias] : llvm::zip_equal(biasFactors, in.biases))
        bias[key] = draw() / each;
      bool isHidden = false;
      for (Row &mask : in.masks) {
        if (key > 1 && random() % 3 == 0) {
          mask[key] = 1 - mask[key];
          isHidden = true;
        }
      }
      // So does one that is added, if the scores that it hides are high.
      if (isHidden && trial % 2)
        in.scores[key] += kFar / factor;
    }
    double unit = isGradient ? std::abs(factor) : 1;
    if (!llvm::equal(program.run(step, in), predict(*this, in, isGradient),
                     [&](double a, double b) {
                       return std::abs(a - b) <= kTolerance * unit;
                     }))
      return false;
  }
  return true;
}

/// Above any f32, yet sums of a few are finite in f64.
constexpr double kHuge = 1e100;

/// Makes the biases of key 0 as high as they can be, and the others' as low.
static void favourFirst(const Fit &fit, RowProgram::Inputs &in,
                        ArrayRef<double> bounds) {
  for (auto [bias, factor, bound] :
       llvm::zip_equal(in.biases, fit.biasFactors, bounds)) {
    bias.fill(-std::copysign(std::min(bound, kHuge), factor));
    bias[0] = -bias[0];
  }
}

bool Fit::outweighsBiases(const RowProgram &program, size_t step,
                          ArrayRef<double> bounds) const {
  return llvm::none_of(llvm::seq(shows.size()), [&](size_t mask) {
    RowProgram::Inputs in = makePlain(*this);
    favourFirst(*this, in, bounds);
    in.scores.fill(-kFar / factor);
    in.masks[mask][0] = !shows[mask];
    return program.run(step, in)[0] > kTolerance;
  });
}

bool Fit::ignoresHiddenRows(const RowProgram &program, size_t step,
                            ArrayRef<double> bounds) const {
  // A bit for each mask that hides key 0, and for each that hides the others.
  for (unsigned first : llvm::seq(1u, 1u << shows.size())) {
    for (unsigned others : llvm::seq(1u, 1u << shows.size())) {
      RowProgram::Inputs in = makePlain(*this);
      favourFirst(*this, in, bounds);
      // An added mask may swallow any real score, yet passes on its gradient.
      in.scores[0] = kHuge / factor;
      for (auto [index, mask] : llvm::enumerate(in.masks)) {
        mask.fill(shows[index] != (others >> index & 1));
        mask[0] = shows[index] != (first >> index & 1);
      }
      Row p = program.run(step, in);
      if (fillsHidden ? !(std::abs(p[0] - 1.0 / p.size()) <= kTolerance)
                      : p[0] > 0 || p[1] > 0)
        return false;
    }
  }
  return true;
}

FloatType Fit::findNarrowSum(const RowProgram &program, size_t step,
                             size_t bias) const {
  double unit = std::min(std::abs(biasFactors[bias]), 1.0);
  auto swallows = [&](double score) {
    RowProgram::Inputs in = makePlain(*this);
    in.rounds = true;
    in.biases[bias].fill(-12288 * unit / biasFactors[bias]);
    in.scores[0] = score * unit / factor;
    Row p = program.run(step, in);
    return p[0] == p[1];
  };
  // There, neighbours are 64 apart in bf16, and 8 in f16.
  Builder b(program.biases[bias].value.getContext());
  return swallows(12)  ? b.getBF16Type()
         : swallows(1) ? b.getF16Type()
                       : FloatType();
}

std::optional<Fit> Fit::find(const RowProgram &program, size_t step) {
  size_t count = program.masks.size();
  for (unsigned guess = 0; count <= kMaxMasks && guess < 1u << count; ++guess) {
    Fit fit;
    fit.biasFactors.resize(program.biases.size());
    for (size_t mask : llvm::seq(count))
      fit.shows.push_back(!(guess >> mask & 1));
    RowProgram::Inputs in = makePlain(fit);
    // What raising one entry does to the logarithm of its odds.
    auto measure = [&](Row &row) {
      constexpr double kNudge = 1.0 / 64;
      row[0] = kNudge;
      Row p = program.run(step, in);
      row[0] = 0;
      return std::log(p[0] / p[1]) / kNudge;
    };
    fit.factor = measure(in.scores);
    for (auto [factor, bias] : llvm::zip_equal(fit.biasFactors, in.biases))
      factor = measure(bias);
    if (!std::isnormal(float(fit.factor)) ||
        !fit.matches(program, step, /*isGradient=*/false))
      continue;
    for (auto [shows, mask] : llvm::zip_equal(fit.shows, in.masks))
      mask.fill(!shows);
    fit.fillsHidden = program.run(step, in)[0] > 0;
    return fit;
  }
  return std::nullopt;
}
