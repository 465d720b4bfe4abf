// What fp8-opt and fp8-run parse by themselves.

#include "Pipelines/Nesting.h"
#include "Targets.h"
#include "fp8/Host/Entries.h"
#include "fp8/Host/Placement.h"
#include "fp8/Pipelines/Pipelines.h"
#include "fp8/Pipelines/Text.h"
#include "fp8/Recipe/Config.h"
#include "fp8/Recipe/Recipe.h"
#include "fp8/Runner/Array.h"
#include "fp8/Support/Glob.h"
#include "fp8/Support/Tuning.h"
#include "mlir/Parser/Parser.h"
#include "mlir/Pass/PassManager.h"

using namespace mlir;
using namespace mlir::fp8;
using fuzz::require;
using llvm::expectedToOptional;

static bool useOptions(llvm::Expected<Options> read) {
  std::optional<Options> options = expectedToOptional(std::move(read));
  if (!options)
    return false;
  // Passes get their options as text.
  auto again = expectedToOptional(Options::parse(options->str()));
  require(again && llvm::equal(*again, *options), "options read back");
  for (const OptionInfo &option : getOptionTable()) {
    if (option.kind == OptionKind::Number)
      require(options->getNumber(option.name, 0) >= 0, "no number is negative");
    if (option.kind == OptionKind::List && options->has(option.name))
      if (auto globs = expectedToOptional(Globs::get(*options, option.name)))
        globs->match({"h_0/c_fc/kernel[3]"}, {"params/h_0/c_fc/kernel"});
  }
  // A path that the fuzzer makes up must not be opened.
  options->erase("config");
  consumeError(resolveOptions(*options).takeError());
  return true;
}

bool fuzz::fuzzConfig(StringRef bytes) {
  return useOptions(readConfig(asFile(bytes)));
}

bool fuzz::fuzzOptions(StringRef bytes) {
  return useOptions(Options::parse(bytes));
}

bool fuzz::fuzzModuleText(StringRef bytes) {
  std::string text = bytes.str();
  spellOutBooleans(text);
  bool isWhole = !isTruncated(text);
  return !llvm::errorToBool(checkNesting(bytes)) && isWhole;
}

/// The input's lines stand in for `$a`, `$b` and so on.
static constexpr StringLiteral kModule = R"(
!shard = tensor<16x32xf32>
!m = tensor<32x32xf32>
module attributes {mhlo.num_partitions = $a, mhlo.num_replicas = $b} {
  "sdy.mesh"() <{mesh = $c, sym_name = $d}> : () -> ()
  func.func @main(%w: !m {fp8.name = $e, sdy.sharding = $f}, %x: !m) -> !m {
    %0 = "sdy.manual_computation"(%w, %x)
        <{in_shardings = $g, manual_axes = $h, out_shardings = $i}> ({
    ^bb0(%v: !shard, %y: !shard):
      %1 = "stablehlo.all_gather"(%v)
          <{all_gather_dim = $j, replica_groups = $k}> : (!shard) -> !m
      %2 = "stablehlo.transpose"(%1) <{permutation = $l}> : (!m) -> !m
      %3 = "stablehlo.dot_general"(%y, %2)
          <{dot_dimension_numbers = $m, precision_config = $n}>
          {fp8.recipe = $o} : (!shard, !m) -> !shard
      "sdy.return"(%3) : (!shard) -> ()
    }) : (!m, !m) -> !m
    return %0 : !m
  }
})";

namespace {
struct Compiler {
  Compiler() {
    DialectRegistry registry;
    registerDialects(registry);
    context.appendDialectRegistry(registry);
    context.printOpOnDiagnostic(false);
    context.getDiagEngine().registerHandler([](Diagnostic &) {});
    cantFail(buildPipeline(
        passes,
        cantFail(Options::parse("weights=0 param-gather target=dialect"))));
  }

  MLIRContext context{MLIRContext::Threading::DISABLED};
  PassManager passes{&context};
};
} // namespace

bool fuzz::fuzzStableHLO(StringRef bytes) {
  // A context never frees an attribute.
  static std::optional<Compiler> compiler;
  if (static unsigned runs = 0; runs++ % 1024 == 0)
    compiler.emplace();
  SmallVector<StringRef> lines(llvm::split(bytes, '\n'));
  lines.resize(26);
  std::string text;
  for (StringRef part : llvm::split(kModule, '$'))
    text += text.empty() ? part.str()
                         : (lines[part.front() - 'a'] + part.substr(1)).str();
  if (llvm::errorToBool(checkNesting(text)))
    return false;
  auto module = parseSourceString<ModuleOp>(text, &compiler->context);
  if (!module || failed(compiler->passes.run(*module)))
    return false;

  // Only ZeRO reads the arguments' shardings, and it needs a whole train step.
  auto placement = Placement::get(findEntry(*module).getArgAttrDict(0));
  for (const NamedMesh &mesh : NamedMesh::findAll(*module)) {
    if (!placement || placement->mesh != mesh.name)
      continue;
    NamedAttrList written;
    placement->attach(written, &compiler->context);
    auto again = Placement::get(written.getDictionary(&compiler->context));
    require(again && again->axes == placement->axes, "a sharding reads back");
  }
  return true;
}

static void requireSame(const runner::Array &a, const runner::Array &b) {
  require(a.shape == b.shape && a.data == b.data, "an array reads back");
  a.view().print(llvm::nulls(), 8);
}

bool fuzz::fuzzNpy(StringRef bytes) {
  auto array = expectedToOptional(runner::decodeNpy(bytes));
  if (array)
    requireSame(*array, cantFail(runner::decodeNpy(encodeNpy(array->view()))));
  return array.has_value();
}

bool fuzz::fuzzSafetensors(StringRef bytes) {
  auto all = [](StringRef) { return true; };
  auto arrays = expectedToOptional(runner::decodeSafetensors(bytes, all));
  if (!arrays)
    return false;
  std::map<std::string, runner::ArrayView> views;
  for (const auto &[name, array] : *arrays)
    views[name] = array.view();
  for (const auto &[name, array] :
       cantFail(runner::decodeSafetensors(encodeSafetensors(views), all)))
    requireSame(arrays->at(name), array);
  return true;
}

bool fuzz::fuzzTuning(StringRef bytes) {
  Options options = cantFail(Options::parse("target=sm_90"));
  cantFail(options.set("tuning", asFile(bytes)));
  return !llvm::errorToBool(Tuning::get(ModuleOptions(options)).takeError());
}
