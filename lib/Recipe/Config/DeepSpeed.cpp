// A DeepSpeed config, whose `msamp` section turns FP8 on.

#include "Sources.h"

using namespace mlir;
using namespace mlir::fp8;
using namespace mlir::fp8::config;

static constexpr Key rootKeys[] = {{"msamp"}, {"zero_optimization"}};

static constexpr Key keys[] = {
    {"enabled", "off", "", "", convertSwitch},
    {"opt_level", "O1", "", "O1|O2|O3"},
    {"use_te", "off", "", "", convertSwitch},
};

/// A trainer fills `auto` in from its own arguments, so the file sets nothing.
static Expected<std::string> convertStage(const Node &value) {
  if (isOneOf(value.text, "auto"))
    return "0";
  return convertOption("zero-stage", value);
}

static Expected<std::string> readZeroStage(const Entry *section) {
  // Old files have a boolean in place of the section.
  if (section)
    if (auto isOn = expectedToOptional(convertSwitch(*section->value)))
      return *isOn == "on" ? "1" : "0";
  static constexpr Key stageKeys[] = {{"stage", "0", "", "", convertStage}};
  Settings settings(stageKeys, Settings::Others::RefuseSlips);
  if (Error error = settings.read(section))
    return error;
  return settings.get("stage").str();
}

/// Nothing else in a section that is not enabled is looked at.
static Expected<bool> isEnabled(const Entry *section) {
  Settings settings(keys[0], Settings::Others::RefuseSlips);
  if (Error error = settings.read(section))
    return error;
  return settings.isOn("enabled");
}

static Expected<Options> readMSAMP(const Entry *section, const Entry *zero) {
  Settings settings(keys, Settings::Others::Refuse);
  if (Error error = settings.read(section))
    return error;
  Expected<std::string> stage = readZeroStage(zero);
  if (!stage)
    return stage.takeError();
  if (settings.get("opt_level") == "O3" && *stage != "1" && *stage != "2")
    return settings.requireDefault(
        "opt_level",
        "O3 needs zero_optimization.stage 1 or 2, but the stage is " + *stage);

  Options options;
  if (settings.isOn("use_te"))
    options = cantFail(Options::parse(
        "recipe=delayed format=hybrid margin=0 interval=1 "
        "amax-history-len=1024 amax-compute-algo=max reduce-amax=on"));
  cantFail(options.set("msamp-level", settings.get("opt_level")));
  cantFail(options.set("zero-stage", *stage));
  return options;
}

Expected<Options> config::readDeepSpeed(const Node &root) {
  if (Error error =
          refuseStrayKeys(root, "msamp", "msamp", ArrayRef(keys).drop_front()))
    return error;
  Settings top(rootKeys, Settings::Others::RefuseFP8);
  if (Error error = top.read(root))
    return error;
  Expected<bool> enabled = isEnabled(top.getEntry("msamp"));
  if (!enabled)
    return enabled.takeError();
  if (!*enabled)
    return withoutFP8();
  return readMSAMP(top.getEntry("msamp"), top.getEntry("zero_optimization"));
}
