// The commands that a shell script would run, found without running anything.

#ifndef FP8_RECIPE_CONFIG_SHELL_H
#define FP8_RECIPE_CONFIG_SHELL_H

#include "Tree.h"

namespace mlir::fp8::config {

struct Word {
  std::string text;
  /// Where the text is written, which may be in a variable's assignment.
  unsigned line;
  /// Why the word cannot be known from the script alone; empty if it can.
  /// Advice may follow, after a semicolon.
  std::string doubt = {};
};

using Command = std::vector<Word>;

struct Script {
  static Expected<Script> parse(StringRef text,
                                function_ref<bool(const Command &)> isLaunch);
  /// One command, from a YAML or JSON list of its arguments.
  static Expected<Script> fromList(const Node &list);

  /// With variables expanded, and quoted command lines split into words. A
  /// launch starts with its NVTE_FP8 variables, as `NAME=value`.
  std::vector<Command> commands;
  /// The words of the variables that nothing uses, as one command. A file that
  /// is meant to be sourced has only these.
  Command unused;
  /// The line of the `exit`, `exec` or `return` that ends it; 0 if none does.
  unsigned endLine = 0;
};

} // namespace mlir::fp8::config

#endif // FP8_RECIPE_CONFIG_SHELL_H
