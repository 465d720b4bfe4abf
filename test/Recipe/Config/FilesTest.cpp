// Whole files, as people save them.

#include "Check.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace mlir::fp8;

static std::string replaceAll(StringRef text, StringRef from, StringRef to) {
  return llvm::join(llvm::split(text, from), to);
}

static std::string toUTF16(StringRef ascii, bool bigEndian) {
  std::string bytes;
  for (char c : ascii)
    bytes += bigEndian ? std::string{0, c} : std::string{c, 0};
  return bytes;
}

static void expectSample(const std::string &name, StringRef base,
                         StringRef changes = "") {
  std::string text = readSample(name), crlf = replaceAll(text, "\n", "\r\n");
  for (const std::string &saved : {
           text,
           StringRef(text).rtrim().str(),
           "\xEF\xBB\xBF" + crlf,
           "\xFF\xFE" + toUTF16(crlf, false),
           "\xFE\xFF" + toUTF16(text, true),
           replaceAll(text, "\n", "\r"),
           replaceAll(replaceAll(text, "\n", " \t\n"), "\\ \t", "\\"),
           replaceAll(text, ": ", ":\t"),
           "\n# caf\xC3\xA9:\xC2\xA0--fp8-margin 9\n\n" + text,
       })
    expectOptions(saved, base, changes);

  const std::pair<std::string, StringRef> refused[] = {
      {toUTF16(text, false), "UTF-16 with a byte order mark"},
      {"```yaml\n" + text + "```\n", "a Markdown fence"},
      {replaceAll(text, "\n", "\x1B[0m\n"), "a terminal's escape code"},
      {replaceAll(text, " ", "\xC2\xA0"), "a no-break space"},
  };
  for (const auto &[saved, cause] : refused)
    EXPECT_TRUE(StringRef(readContent(saved)).contains(cause)) << cause.str();

  // A file that is cut short gives options or an error, and never a crash.
  for (size_t size = 0; size < text.size(); size += 3) {
    std::string got = readContent(text.substr(0, size));
    EXPECT_TRUE(StringRef(got).starts_with("file:") ||
                !llvm::errorToBool(Options::parse(got).takeError()))
        << got;
  }
}

TEST(Samples, Accelerate) {
  expectSample("accelerate.yaml", accelerateDefaults,
               "format=e4m3 margin=1 interval=2 amax-history-len=32 "
               "amax-compute-algo=max keep-gemms=wgrad");
}

TEST(Samples, Gaudi) {
  expectSample("gaudi.json",
               "recipe=delayed format=e5m2 margin=2 interval=8 "
               "amax-history-len=4 amax-compute-algo=max reduce-amax=on");
}

TEST(Samples, DeepSpeed) {
  expectSample("deepspeed.json", "msamp-level=O3 zero-stage=2");
}

TEST(Samples, Megatron) {
  expectSample("megatron.sh", megatronDefaults,
               "amax-history-len=512 amax-compute-algo=max keep-gemms=wgrad");
}

TEST(Samples, RecipeFileVersion1) {
  expectSample("recipe-v1.yaml",
               "recipe=blockwise format=hybrid grad-amax-epsilon=1e-12 "
               "weight-pow2=off keep-gemms=wgrad exclude=lm_head/*,h_[01]/* "
               "min-size=32");
}

TEST(JSON, CommentsAndCommas) {
  for (const char *text : {
           "// it's\n{\"margin\": 2, // \"interval\": 1\n}",
           "/* a\nb */{/*c*/\"margin\"/*d*/:2 /* \"interval\": 1 */}",
           "{\"margin\": 2, \n\"//\": \"a // b /* \\\" \",}",
           "{\"margin\"\n  :\n  2}",
           "{\"\\u006dargin\":2}",
           "{margin: 2}",
           "{\n\t\"margin\": 2, # it's\n\t\"reduce_amax\": False}",
       })
    expectOptions(text, gaudiDefaults, "margin=2");
  expectError("/*\n\n*/ {\n\"margin\": \"x\"}", 4, "takes an integer");
  expectOptions(R"({"exclude": ["\ud83d\ude00",]})",
                "recipe=current exclude=\xF0\x9F\x98\x80");
}

TEST(JSON, Mistakes) {
  expectError("{\n\"margin\": 1\n\"interval\": 2\n}", 3, "not valid JSON");
  expectError("{\"msamp\": {},\n\"a\": \"b\"\n\"c\": 2}", 3, "not valid JSON");
  expectError("{\n\"margin\": 1,\n", 2, "not valid JSON");
  expectError("{\"bf16\": {}},\n\"msamp\": {}}", 1, "not valid JSON");
  // Neither reader takes both, and YAML's must not take the comment for a key.
  expectError("{\"bf16\": {\"enabled\": True}, // FP8:\n\"msamp\": {}}", 1,
              "not valid JSON");
}

TEST(YAML, Mistakes) {
  expectError("mixed_precision: fp8\nfp8_config:\n  margin: 1\n\tinterval: 2\n",
              4, "tab");
  expectError(replaceAll(readSample("accelerate.yaml"), "\n  ", "\n\t"), 8,
              "indent with spaces, not tabs");
  expectError("recipe: mxfp8\n// a: b\n", 2, "a comment in YAML starts with #");
  expectError("recipe: mxfp8\n# caf\xE9\n", 2, "this line is not UTF-8");
  // A shell takes any bytes.
  expectOptions("# caf\xE9\nrun --fp8-format hybrid", megatronDefaults);
}

TEST(YAML, AnchorsAndDocuments) {
  expectOptions("%YAML 1.1\n---\n"
                "a: &a {margin: 1, interval: 3}\n"
                "b: &b {interval: 4, amax_history_len: 5}\n"
                "c: &c fp8\n"
                "mixed_precision: *c\n"
                "fp8_config:\n"
                "  margin: 2\n"
                "  <<: [*a, *b]\n"
                "  format: >\n"
                "    E4M3\n"
                "...\n",
                accelerateDefaults,
                "margin=2 interval=3 amax-history-len=5 format=e4m3");
  expectError("recipe: mxfp8\n---\nrecipe: delayed", 3, "more follows");
  expectError("recipe: mxfp8\n<<: a", 1, "'<<' takes mappings");
  expectError("recipe: delayed\n  margin: 1", 2, "cannot parse this line");
}

TEST(Files, OfNoSource) {
  for (const char *text : {"", " \n", "# a\n", "{}", "---\n"})
    expectError(text, 1, "the file sets nothing; config= takes an fp8-opt");
  for (const char *text :
       {"It's prose.", "[1, 2]", "a: b", "module {}", "ls --all",
        R"({"name": "a", "version": "1.0.0"})", "[tool]\na = 1"})
    expectError(text, 1, "no known kind of file; config= takes an fp8-opt");
}

TEST(Files, OfOtherTools) {
  for (
      const char *text : {
          "version: 3\nservices: {web: {image: nginx}}",
          "exclude: ^docs/\nrepos: [{repo: local}]",
          R"({"compilerOptions": {}, "include": ["src"], "exclude": []})",
          R"({"version": 1, "target": "sm_90", "device": "H100", "kernels": {}})",
          R"({"method": "HOOKS", "mode": "QUANTIZE", "fp8_config": "E4M3"})",
          R"({"quant_method": "compressed-tensors", "format": "float-quantized",
               "config_groups": {}})",
          "base_model: llama\nbf16: true\nfp8: true\noptimizer: adamw",
          "trainer: {}\nmodel: {fp8: true}\noptimizer: {lr: 1}",
          "recipe: quantize.yaml\nmodel: llama\ndataset: c4",
          "fp8_format: hybrid\nlearning_rate: 1\noutput_dir: out",
      })
    expectError(text, 1, "seems to be another tool's file; config= takes");
  expectError("recipe: mxfp8\nmodel: llama\ndataset: c4", 2, "unknown key");
  expectOptions(R"({"train_batch_size": 8, "bf16": {}, "autotuning": {}})",
                off);
}

TEST(Files, ThatCannotBeRead) {
  EXPECT_EQ(toString(readConfig("no/such").takeError()),
            "cannot read the config file 'no/such': No such file or directory");
  EXPECT_TRUE(StringRef(toString(readConfig(FP8_TEST_DATA).takeError()))
                  .ends_with("Is a directory"));
  EXPECT_EQ(readContent(std::string("PK\3\4\0\0", 6)),
            "file: a config file is UTF-8 text, or UTF-16 with a byte order "
            "mark, but this one is not");
}

TEST(Files, Limits) {
  std::string largest = "recipe: mxfp8\n";
  largest.resize(4 << 20, '#');
  EXPECT_EQ(readContent(largest), "recipe=mxfp8");
  EXPECT_EQ(readContent(largest + "#"),
            "file: a config file has at most 4 MiB, but this one has more");
  for (std::string start : {"a: ", "{\"a\": "})
    expectError(start + std::string(100000, '['), 1, "the limit is 64 levels");

  // Written out, these aliases would be 2^60 items.
  std::string aliases = "mixed_precision: fp8\na0: &a0 [1]\n";
  for (int i = 0; i < 60; ++i)
    aliases += llvm::formatv("a{0}: &a{0} [*a{1}, *a{1}]\n", i + 1, i);
  expectOptions(aliases, accelerateDefaults);
}

static std::string repeat(StringRef text, size_t count) {
  return llvm::join(std::vector(count, text), "");
}

// Each of these would otherwise take hours, or terabytes.
TEST(Files, SmallOnesThatAskForMuchWork) {
  std::string word(1 << 19, 'a');
  expectError("{\"a\": [" + repeat("1,", 50000) + "1]}", 1,
              "more than 50000 keys");
  expectError("- &a " + word + repeat("\n- *a", 40000), 2, "repeat too much");
  expectError("a: &a {? " + word + ": 1}\nb: {<<: *a}", 2, "repeat too much");
  expectError("{\"" + word + "\": 1}", 1, "no known kind");
  expectError("- " + repeat("-a ", 50001), 1, "more than 50000 words");
  expectError("{\"a\": " + repeat(" /*", 1 << 19), 1, "not valid JSON");
  expectError("run --bf16" + repeat(" a", 50000), 1, "more than 50000 words");
  expectError("run --bf16 " + word + repeat(" >a", 1 << 17), 1,
              "too much text");
  expectError("f() {" + std::string(1 << 19, ' ') + "run --bf16; }" +
                  repeat(";f", 9000),
              1, "too much text");
  expectOptions("run --bf16 $" + word, off);
  expectOptions("case " + word + " in " + repeat("b|", 1 << 17) +
                    "c) run --bf16;; esac",
                off);
}
