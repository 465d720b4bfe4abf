// One reader for each kind of config file.

#ifndef FP8_RECIPE_CONFIG_SOURCES_H
#define FP8_RECIPE_CONFIG_SOURCES_H

#include "Settings.h"
#include "Shell.h"

namespace mlir::fp8::config {

Expected<Options> readAccelerate(const Node &root);
Expected<Options> readDeepSpeed(const Node &root);
Expected<Options> readGaudi(const Node &root);
Expected<Options> readRecipeFile(const Node &root);

/// Whether `command` has one of Megatron's flags.
bool isLaunch(const Command &command);
/// Whether anything in `script` is one of Megatron's flags.
bool isMegatron(const Script &script);
Expected<Options> readMegatron(const Script &script);

/// What a valid file stands for when it does not turn FP8 on.
inline Options withoutFP8() { return cantFail(Options::parse("enabled=off")); }

} // namespace mlir::fp8::config

#endif // FP8_RECIPE_CONFIG_SOURCES_H
