// Reads the file that `python -m fp8opt.check` and `fp8opt.tune` write.

#include "fp8/Support/Tuning.h"
#include "fp8/Support/Json.h"

using namespace mlir;
using namespace mlir::fp8;
namespace json = llvm::json;

constexpr int64_t kVersion = 2;

static llvm::Expected<Tuning> parse(StringRef text, StringRef target,
                                    StringRef library) {
  llvm::Expected<json::Value> value = parseJSON(text);
  if (!value)
    return makeError("it is not JSON: {0}", toString(value.takeError()));
  const json::Object *file = value->getAsObject();
  std::optional<int64_t> version =
      file ? file->getInteger("version") : std::nullopt;
  if (!version || *version < 1)
    return makeError("it has no 'version'");
  if (*version > kVersion)
    return makeError("it has version {0}, but this release reads up to {1}",
                     *version, kVersion);
  std::optional<StringRef> timed = file->getString("target");
  const json::Object *kernels = file->getObject("kernels");
  if (!timed || !kernels)
    return makeError("it needs a 'target' and an object of 'kernels'");
  if (*timed != target)
    return makeError("it is for {0}, but the target is {1}", *timed, target);

  Tuning tuning;
  for (const auto &[key, kernel] : *kernels) {
    const json::Object *fields = kernel.getAsObject();
    std::optional<StringRef> plan =
        fields ? fields->getString("plan") : std::nullopt;
    if (!plan || plan->empty())
      return makeError("its kernel '{0}' has no 'plan'", StringRef(key));
    tuning.plans[key] = *plan;
  }
  std::map<std::string, std::map<std::string, std::string>> products;
  json::Path::Root root;
  if (const json::Value *given = file->get("products"))
    if (!fromJSON(*given, products, root))
      return makeError("its 'products' are not objects of strings");
  for (const auto &[granularity, winner] : products[library.str()]) {
    if (winner != "kernel" && winner != "host")
      return makeError("its products of '{0}' go to '{1}', which is neither "
                       "'kernel' nor 'host'",
                       granularity, winner);
    if (winner == "kernel")
      tuning.wins.insert(granularity);
  }
  std::map<std::string, std::map<std::string, double>> speedups;
  if (const json::Value *given = file->get("speedups"))
    if (!fromJSON(*given, speedups, root))
      return makeError("its 'speedups' are not objects of numbers");
  tuning.speedups = speedups[library.str()];
  for (const auto &[granularity, speedup] : tuning.speedups)
    if (speedup <= 0)
      return makeError("its speedup of '{0}' is not above 0", granularity);
  return tuning;
}

llvm::Expected<Tuning> Tuning::get(const ModuleOptions &options) {
  StringRef path = options.tuning;
  if (path.empty())
    return Tuning();
  llvm::Expected<std::string> text = readFile(path);
  if (!text)
    return text.takeError();
  decodeText(*text);
  llvm::Expected<Tuning> tuning =
      parse(*text, options.target->name, options.library);
  if (!tuning)
    return makeError("cannot use the tuning file '{0}': {1}; write a new one "
                     "with `python -m fp8opt.check` or `fp8opt.tune`",
                     path, toString(tuning.takeError()));
  return tuning;
}
