// The keyword arguments of optimum-habana's GaudiTERecipeKwargs, as JSON.

#include "Sources.h"

using namespace mlir::fp8;
using namespace mlir::fp8::config;

static constexpr Key keys[] = {
    {"fp8_format", "HYBRID", "format", "HYBRID|E5M2"},
    {"margin", "0", "margin"},
    {"interval", "16", "interval"},
    {"amax_history_len", "1", "amax-history-len"},
    {"amax_compute_algo", "most_recent", "amax-compute-algo"},
    {"reduce_amax", "off", "reduce-amax"},
};

static constexpr Unsupported unsupported[] = {
    {"backend|override_linear_precision|use_autocast_during_eval|"
     "use_mxfp8_block_scaling|opt_level",
     "it is accelerate's, whose keys go inside 'fp8_config', beside "
     "'mixed_precision: fp8'"},
};

Expected<Options> config::readGaudi(const Node &root) {
  Settings settings(keys, Settings::Others::Refuse, unsupported);
  if (Error error = settings.read(root))
    return error;
  return settings.getOptions("delayed");
}
