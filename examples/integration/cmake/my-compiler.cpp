// A compiler of one's own, with the FP8 pipeline among its passes.
// Usage: my-compiler <module.mlir> <options>

#include "fp8/Pipelines/Pipelines.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/InitAllDialects.h"
#include "mlir/Parser/Parser.h"
#include "mlir/Transforms/Passes.h"

int main(int argc, char **argv) {
  if (argc != 3) {
    llvm::errs() << "usage: my-compiler <module.mlir> <options>\n";
    return 2;
  }
  llvm::ExitOnError check("my-compiler: ");
  mlir::DialectRegistry registry;
  mlir::registerAllDialects(registry);
  mlir::fp8::registerDialects(registry);
  mlir::MLIRContext context(registry);

  auto passes = mlir::PassManager::on<mlir::ModuleOp>(&context);
  mlir::fp8::Options options = check(mlir::fp8::Options::parse(argv[2]));
  check(mlir::fp8::buildPipeline(passes, options));
  passes.addPass(mlir::createSymbolDCEPass());

  auto module = mlir::parseSourceFile<mlir::ModuleOp>(argv[1], &context);
  if (!module || mlir::failed(passes.run(*module)))
    return 1;
  module->print(llvm::outs());
}
