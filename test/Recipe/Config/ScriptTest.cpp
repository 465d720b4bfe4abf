// Launch scripts: where flags can be, and what cannot be known.

#include "Check.h"

using namespace mlir::fp8;

/// Each script gives `--fp8-format hybrid --fp8-margin 2`.
static void expectMarginTwo(std::initializer_list<const char *> scripts) {
  for (const char *script : scripts)
    expectOptions(script, megatronDefaults, "margin=2");
}

/// A script of `lines`, and then a launch that takes `$A`.
static std::string launch(const std::string &lines) {
  return lines + "\npython pretrain_gpt.py --fp8-format hybrid $A\n";
}

TEST(Script, Lists) {
  expectMarginTwo({
      "--fp8-format hybrid\n--fp8-margin 2\n",
      "--fp8-format\nhybrid\n--fp8-margin\n2",
      "--fp8-margin 1 --fp8-format e4m3 --fp8-margin 2 --fp8-format hybrid",
      "[\n  \"--fp8-format\", \"hybrid\",\n  \"--fp8-margin\", 2]",
      "- --fp8-format hybrid\n- --fp8-margin=2",
  });
}

TEST(Script, ContinuationsAndComments) {
  expectMarginTwo({
      "run --fp8-format \\\r\n\thybrid \\\r\n --fp8-margin 2",
      "run --fp8-margin 2 `# --fp8-margin 1` --fp8-format hybrid",
      "run --fp8-margin 2 --fp8-format hybrid # --fp8-margin 1",
      "run --fp8-margin 2 --fp8-format hybrid \\\n# --fp8-margin 1 \\\n --lr 1",
      "ls \\\n# -l\nrun --fp8-margin 2 --fp8-format hybrid \\ \n",
      "# X=1 \\\nrun --fp8-margin 2 --fp8-format hybrid",
      "--fp8-format hybrid \\ \n# --fp8-margin 1 \\\n--fp8-margin 2",
      "bash -c \"\n# it's this\nrun --fp8-margin 2 --fp8-format hybrid\"",
  });
}

TEST(Script, FlagsThatASlipCutsOffAreRefused) {
  std::string start = "run --fp8-format hybrid", rest = "\n --fp8-margin 2";
  for (const char *end : {" \\ ", "\\\t", " \\ # why"})
    expectError(start + end + rest, 2, "line 1, where a blank follows");
  expectError(start + " \\\n# --lr 1 \\" + rest, 3, "line 2, at a comment");
  expectError(start + " \\\n# a\n --lr 1" + rest, 4, "line 2, at a comment");
  expectError(start + " # why \\" + rest, 2, "line 1, at a comment");
  expectError("ls\nA=--bf16 \\ " + rest, 3, "line 2, where a blank follows");
  expectError(start + rest, 2, "line 1, which has no backslash");
  expectError("run --bf16 \\ \n $X --fp8-format hybrid", 2, "a blank follows");
  expectError(launch("A=\"--lr 1\n # --fp8-margin 1\n\""), 2, "inside quotes");
  expectError(launch("A=\"\\\n # --lr 1 \\" + rest + "\""), 3, "# on line 2");
}

TEST(Script, AnAssignmentEndsWithItsScope) {
  for (const char *lines : {
           "(M=1)",
           "M=1 | cat; ls | M=1; M=1 &",
           "{ M=1; } 2>&1 | tee log",
           "bash <<END\nM=1\nEND",
           "M=1 ls; env M=1 ls",
           "f() { local M=1; }; f",
           "f() { local M; M=1; }; f",
           "f() { declare -i M=1; return; }; f",
           "g() { M=1; }; f() { local M; g; }; f",
           "f() { M=1; }; M=0 f",
           "M=1; f() { (local M=0); M=2; }; f",
           "M=1; f() { declare -g M=2; }; f",
           "M=1; f() { export M=2; }; f",
           "M=1; declare M=2",
           "M=1; M=2 2>log",
       })
    expectOptions(launch("M=2\n" + std::string(lines) + "\nA=--fp8-margin=$M"),
                  megatronDefaults, "margin=2");
  expectMarginTwo({
      "M=2; M=1 run --fp8-format hybrid --fp8-margin $M",
      "M=2; env M=1 run --fp8-format hybrid --fp8-margin $M",
      "M=1; (M=2; run --fp8-format hybrid --fp8-margin $M)",
      "M=1; f() { run --fp8-format hybrid --fp8-margin $M; }; N=2 M=$N f",
      "M=1; f() { local M=2; run --fp8-format hybrid --fp8-margin $M; }; f",
  });
}

TEST(Script, AnArrayWithNoIndexIsItsFirstItem) {
  expectMarginTwo(
      {"A=('--fp8-margin 2' --lr 1); run --fp8-format hybrid $A",
       "B=(--fp8-margin 2); A=${B[*]}; run --fp8-format hybrid $A"});
  for (const char *lines :
       {"A=(--bf16 --fp8-margin 2)", "A=--bf16; A+=(--fp8-margin 2)",
        "B=(--bf16 --fp8-margin 2); A=${B:-x}"})
    expectError(launch(lines), 1, "is only the first item of its array");
}

TEST(Script, Variables) {
  expectMarginTwo({
      "M=2; run --fp8-format hybrid --fp8-margin $M",
      "export M=2\nrun --fp8-format hybrid --fp8-margin=\"${M}\"\nM=3",
      "N=2; run --fp8-format ${F:-hybrid} --fp8-margin ${M:-$N}",
      ": ${M:=2}; run --fp8-format ${1-hybrid} --fp8-margin ${M:?}",
      "M=2; run --fp8-format hybrid ${M:+--fp8-margin $M} ${N:+--fp8-margin 1}",
      "A='--fp8-format hybrid'\nA=\"$A --fp8-margin\"\nA+=' 2'\nrun $A",
      "A='--fp8-margin 1'; unset A; run --fp8-format hybrid --fp8-margin 2 $A",
      "A=(--fp8-format 'hybrid')\nA+=(--fp8-margin 2)\nrun --x \"${A[@]}\"",
      "OLD='--fp8-margin 1'\nrun --fp8-margin 2 --fp8-format hybrid $EXTRA",
      "C=\"python a.py --fp8-format 'hybrid' --fp8-margin 2\"\neval \"$C\"",
      "srun bash -c \"cd a; run --fp8-format hybrid --fp8-margin 2; ls\"",
      "A='--fp8-format hybrid --fp8-margin 2'; echo $A | bash",
      "sbatch --wrap 'python a.py --fp8-format hybrid --fp8-margin 2'",
      "Z='--fp8-margin 1 --fp8-format hybrid'\nexport B='--fp8-margin 2'",
  });
  expectOptions("A='--fp8-format hybrid'\nrun --num-layers 2 # $A", off);
}

TEST(Script, TextThatIsNoFlag) {
  for (const char *lines : {
           "echo try --fp8-margin 1",
           "cat <<-'END' >a\n\tit's --fp8-margin 1\n\tEND",
           "usage() { run --fp8-format e4m3; }",
           "convert --num-layers 2 --save fp8-model",
           "X=$(echo \"(\" | tr -d ')'); Y=${X##*/}; for ((i=0;i<2;i++)); do "
           "ls; done; (( Y > 1 )) && ls <(ls) &> /dev/null &",
       })
    expectOptions(launch(lines), megatronDefaults);
  expectOptions("run --fp8-format hybrid --note 'was --fp8-margin 1' "
                "--title=\"no --fp8-margin 1\" --save $FP8_DIR",
                megatronDefaults);
}

TEST(Script, BranchesThatTheScriptDecides) {
  std::string two = "A='--fp8-margin 2'", one = "A='--fp8-margin 1'";
  for (const std::string &lines : {
           "if [ $X = a ]; then " + two + "; else " + one + "; fi",
           "if [[ $X != a* ]]\nthen " + one + "\nelif test $N -ge 3; then " +
               two + "\nelse " + one + "; fi",
           "if [[ -n $X && $N -lt 4 || $U ]]; then " + two + "; fi",
           two + "; if ! true; then " + one + "; fi",
           two + "; [ -z \"$X\" ] && " + one,
           "[ ! $N -eq 3 ] || { " + two + "; }",
           "case $X in\nb) " + one + ";;\nc|a)\n" + two + "\n;;\n*) " + one +
               "\nesac",
           "function choose {\n" + two + "\n}\n" + one + "\nchoose",
           two + "; if [ -f a ]; then A=\"$A --load a\"; fi",
           two + "; for i in 1 2; do A+=\" --data $i\"; done",
       })
    expectOptions(launch("X=a N=3\n" + lines), megatronDefaults, "margin=2");
  expectOptions("if false; then FP8_ARGS='--fp8-format e4m3'; fi\n"
                "run --bf16 $FP8_ARGS",
                off);
}

TEST(Script, WhatCannotBeKnownIsRefused) {
  expectError(launch("\nA=\"--fp8-margin $M\""), 2, "does not set $M");
  expectError(launch("A=\"--fp8-margin $(cat m)\""), 1, "output of a command");
  expectError(launch("A=$(echo --fp8-margin 1)"), 1, "output of a command");
  expectError(launch("M=1x\nA=\"--fp8-margin ${M%x}\""), 1, "only plain ${");
  expectError(launch("if [ $U = 1 ]; then\nA='--fp8-margin 1'\nfi"), 2,
              "cannot know '--fp8-margin': it depends on line 1");
  expectError(launch("A=--no-fp8-wgrad\n[ -f a ] && A="), 1, "on line 2");
  expectError("M=1\nfor M in 1 2; do\nrun --fp8-margin $M\ndone", 3,
              "cannot know '--fp8-margin'");
  expectError(launch("read -r -d '' A <<END\n--fp8-margin 1\nEND"), 2,
              "it depends on line 1");
  expectError("source a.sh\nrun --bf16 $FP8_ARGS", 2, "the flags in $FP8_ARGS");
}

TEST(Script, NothingCountsAfterItsEnd) {
  for (const char *lines : {
           "run --bf16\nexit 0",
           "run --bf16; exit $?\nNotes: it's (not) done",
           "exec run --bf16 &> log",
           "run --bf16\nreturn",
           "M=a; if [ $M = a ]; then run --bf16; exit; fi",
           "M=${M:-a}; if [ $M = a ]; then run --bf16; exit; fi",
           "M=a; case $M in a) exec run --bf16;; esac",
           "run --bf16; true && { ls; exit; }",
           "stop() { exit 1; }; run --bf16; stop",
           "if [ -f a ]; then exec run --bf16; else exit 1; fi",
           "case $1 in a) run --bf16; exit;; *) exit 1;; esac",
           "B='--fp8-format e4m3'; run --bf16; exit; run $B",
       })
    expectOptions(launch(lines), off);
  expectOptions("run --fp8-format hybrid\nexit\nrun --fp8-format e4m3",
                megatronDefaults);
  expectError(launch("U=0\n[ $U = 1 ] || exit 1"), 2, "the script ends here");
  expectError("A='--fp8-format e4m3'\nexit\nrun $A", 2, "the script ends here");
}

TEST(Script, WhatDoesNotEndIt) {
  for (const char *lines : {
           "cd a || exit 1",
           "if [ $# -lt 1 ]; then echo usage; exit 1; fi",
           "M=${1:-}; if [ -z \"$M\" ]; then echo usage; exit 1; fi",
           "[ -n \"${JOB:-}\" ] || exec sbatch $0",
           "false && exit",
           "die() { exit 1; }; ls || die",
           "f() { return; exit; }; f",
           "(cd a; exit)",
           "ls | exit; exit | cat; exec ls &",
           "{ ls; exit; } 2>&1 | tee log",
           "exec > >(tee log) 2>&1; exec 3<a {b}>c",
           "ssh node <<END\nls\nexit\nEND",
           "for i in $L; do exit; done",
           "echo exit",
       })
    expectOptions(launch(std::string(lines) + "\nA='--fp8-margin 2'"),
                  megatronDefaults, "margin=2");
}

TEST(Script, ReturnEndsItsFunction) {
  std::string add = "add() {\n[ $U = 1 ] || return 0\nA='--fp8-margin 2'\n}\n";
  expectOptions(launch(add + "U=0; add"), megatronDefaults);
  expectOptions(launch(add + "U=1; add"), megatronDefaults, "margin=2");
  expectError(launch(add + "add"), 3, "it depends on line 2");
  expectOptions(
      launch("f() { [ -f a ] && return; ls; }; f; A='--fp8-margin 2'"),
      megatronDefaults, "margin=2");
}

TEST(Script, NothingIsExecuted) {
  ScratchFolder folder = cantFail(ScratchFolder::create());
  expectOptions(launch("X=$(touch " + folder / "a" + ")"), megatronDefaults);
  EXPECT_TRUE(llvm::errorToBool(readFile(folder / "a").takeError()));
}

TEST(Script, SeveralLaunchesMustAgree) {
  expectOptions(launch(launch("")), megatronDefaults);
  expectError(launch("run --fp8-format e4m3"), 2, "here and on line 1");
}

TEST(Script, ScaleVariables) {
  std::string exports = "export NVTE_FP8_BLOCK_SCALING_FP32_SCALES=1\n"
                        "NVTE_FP8_CURRENT_SCALING_POWER_2_SCALES=1 run "
                        "--fp8-format e4m3 --fp8-recipe ";
  expectOptions(exports + "blockwise", "recipe=blockwise format=e4m3 pow2=off");
  expectOptions(exports + "tensorwise", "recipe=current format=e4m3 pow2=on");
  expectOptions(exports + "mxfp8", "recipe=mxfp8 format=e4m3");
}

TEST(Script, ALaunchHasTheVariablesThatAreExportedToIt) {
  // V stands for the variable, and R for the launch.
  auto spell = [](llvm::StringRef text) {
    std::string script;
    for (char c : text)
      script += c == 'V'   ? "NVTE_FP8_BLOCK_SCALING_FP32_SCALES"
                : c == 'R' ? "run --fp8-format e4m3 --fp8-recipe blockwise"
                           : std::string(1, c);
    return script;
  };
  const char *base = "recipe=blockwise format=e4m3";
  for (const char *text :
       {"V=1; export V; R", "export V; V=1; R", "declare -x V=1; R; V=0",
        "env V=1 R", "srun --export=a,V=1,b R", "bash -c 'export V=1; R'",
        "f() { R; }; V=1 f", "export V=1; A='R'"})
    expectOptions(spell(text), base, "pow2=off");
  for (const char *text :
       {"R; export V=1", "V=1 ls; R", "(export V=1); R", "V=0; R",
        "export V=1; V=0 R", "export V=1; unset V; R",
        "f() { local -x V=1; }; f; R"})
    expectOptions(spell(text), base);
  for (const char *text :
       {"V=1; R", "V=1; R; export V", "V=1; (export V); R",
        "V=1; ls && export V; R", "export V=1; export -n V; R"})
    expectError(spell(text), 1, "not exported before the launch");
  expectError(spell("f() { V=1 \"$@\"; }; f R"), 1, "the function that");
  expectError(spell("R\nV=1 R"), 2, "different FP8 flags");
}

TEST(Script, BrokenSyntax) {
  expectError(launch("\nA=\"--bf16"), 2, "the quote \" is never closed");
  expectError(launch("A=(--bf16"), 1, "the ( is never closed");
  expectError(launch("A=$(ls"), 1, "the ( is never closed");
  expectError(launch("A=${B"), 1, "the ${ is never closed");
  expectError(launch("\nif true; then"), 2, "'fi' is missing");
}

TEST(Script, Limits) {
  std::string doubling = "A=--bf16";
  for (int i = 0; i < 40; ++i)
    doubling += ";A=$A$A";
  expectError(doubling, 1, "expands to too much text");
  expectError(launch("f() { f; f; }; f"), 1, "nested too deeply");
  expectError(launch(std::string(100000, '(')), 1, "nested too deeply");
}
