// Checks of what readConfig makes of a file's content.

#ifndef FP8_TEST_RECIPE_CONFIG_CHECK_H
#define FP8_TEST_RECIPE_CONFIG_CHECK_H

#include "fp8/Recipe/Config.h"
#include "fp8/Support/System.h"
#include <gtest/gtest.h>

namespace mlir::fp8 {

/// The options as text, or the error without the file's folder.
inline std::string readContent(const std::string &content) {
  ScratchFolder folder = cantFail(ScratchFolder::create());
  cantFail(writeFile(folder / "file", content));
  llvm::Expected<Options> options = readConfig(folder / "file");
  return options ? options->str()
                 : toString(options.takeError())
                       .substr(folder.getPath().size() + 1);
}

inline std::string readSample(const std::string &name) {
  return cantFail(readFile(FP8_TEST_DATA "/config/" + name));
}

/// `content` stands for exactly the options `base`, with `changes` made.
inline void expectOptions(const std::string &content, StringRef base,
                          StringRef changes = "") {
  Options expected = cantFail(Options::parse(base));
  for (const auto &[name, value] : cantFail(Options::parse(changes)))
    cantFail(expected.set(name, value));
  EXPECT_EQ(readContent(content), expected.str()) << content;
}

/// `content` is refused at `line`, with a message that holds `part`.
inline void expectError(const std::string &content, unsigned line,
                        StringRef part) {
  std::string got = readContent(content);
  EXPECT_TRUE(
      StringRef(got).starts_with("file:" + std::to_string(line) + ":") &&
      StringRef(got).contains(part))
      << content.substr(0, 400) << "\nexpected: " << line << ": " << part.str()
      << "\ngot: " << got;
}

constexpr StringLiteral off = "enabled=off";
constexpr StringLiteral accelerateDefaults =
    "recipe=delayed format=hybrid margin=0 interval=1 amax-history-len=1024 "
    "amax-compute-algo=most_recent reduce-amax=on keep-eval=on";
constexpr StringLiteral gaudiDefaults =
    "recipe=delayed format=hybrid margin=0 interval=16 amax-history-len=1 "
    "amax-compute-algo=most_recent reduce-amax=off";
constexpr StringLiteral megatronDefaults =
    "recipe=delayed format=hybrid margin=0 interval=1 amax-history-len=1 "
    "amax-compute-algo=most_recent reduce-amax=on";

} // namespace mlir::fp8

#endif // FP8_TEST_RECIPE_CONFIG_CHECK_H
