#include "fp8rt/state.h"
#include "Expect.h"
#include <csignal>
#include <filesystem>
#include <fstream>
#include <numeric>
#include <sys/resource.h>

namespace fs = std::filesystem;
using State = std::unique_ptr<Fp8State, void (*)(Fp8State *)>;
using Numbers = std::vector<int64_t>;

namespace {

struct Slot {
  std::string site, tensor = "input", format = "e4m3";
};

struct StateFile : testing::Test {
  void SetUp() override {
    std::string name = testing::TempDir() + "fp8rt-XXXXXX";
    folder = mkdtemp(name.data());
    path = folder / "state.safetensors";
  }
  void TearDown() override { fs::remove_all(folder); }

  std::string read() const {
    std::ifstream file(path, std::ios::binary);
    return {std::istreambuf_iterator<char>(file), {}};
  }
  void write(const std::string &bytes) const {
    // Truncating a file in place waits for the disk.
    fs::remove(path);
    std::ofstream(path, std::ios::binary) << bytes;
  }

  fs::path folder, path;
};

} // namespace

static State create(const std::vector<Slot> &slots, int length = 2,
                    const std::string &flags = R"("updates": true)") {
  std::string list;
  for (const Slot &slot : slots)
    list += std::string(list.empty() ? "" : ",") + R"({"site": ")" + slot.site +
            R"(", "tensor": ")" + slot.tensor + R"(", "format": ")" +
            slot.format + "\"}";
  std::string layout =
      R"({"version": 1, )" + flags + R"(, "groups": [{"history_len": )" +
      std::to_string(length) + R"(, "slots": [)" + list + "]}]}";
  Fp8State *state;
  EXPECT_TRUE(succeeds(fp8StateCreate(layout.data(), layout.size(), &state)));
  return {state, fp8StateDestroy};
}

static State createReader(const std::vector<Slot> &slots, int length = 2) {
  return create(slots, length, R"("updates": false)");
}

/// Scales count from 1, histories from 10 and steps from 100.
static State fill(State state) {
  auto count = [&](size_t index, auto first) {
    Fp8Buffer buffer = fp8StateGetBuffer(state.get(), index);
    auto *data = static_cast<decltype(first) *>(buffer.data);
    int64_t size = buffer.shape[0] * (buffer.rank == 2 ? buffer.shape[1] : 1);
    std::iota(data, data + size, first);
  };
  count(0, 1.0f);
  count(1, 10.0f);
  count(2, 100);
  return state;
}

/// The scales, then the histories, then the steps.
static Numbers values(const State &state) {
  Fp8Buffer histories = fp8StateGetBuffer(state.get(), 1);
  int64_t count = histories.shape[0];
  auto *scales = static_cast<float *>(fp8StateGetBuffer(state.get(), 0).data);
  auto *history = static_cast<float *>(histories.data);
  auto *steps = static_cast<int32_t *>(fp8StateGetBuffer(state.get(), 2).data);
  Numbers all(scales, scales + count);
  all.insert(all.end(), history, history + count * histories.shape[1]);
  all.insert(all.end(), steps, steps + count);
  return all;
}

static Numbers match(const std::vector<Slot> &graph,
                     const std::vector<Slot> &source) {
  Numbers slots(graph.size());
  EXPECT_TRUE(succeeds(
      fp8StateMatch(create(graph).get(), create(source).get(), slots.data())));
  return slots;
}

static testing::AssertionResult refuses(const State &state, const State &source,
                                        const std::string &words) {
  Numbers before = values(state);
  Fp8Status *status = fp8StateAssign(state.get(), source.get());
  EXPECT_EQ(values(state), before);
  return failsWith(status, FP8_MISMATCH, words);
}

TEST(State, StartsAsZerosThatWereNeverUpdated) {
  State state = create({{"a"}, {"a", "grad", "e5m2"}});
  EXPECT_EQ(fp8StateGetNumBuffers(state.get()), 3u);
  EXPECT_EQ(values(state), Numbers(8, 0));
  static_cast<float *>(fp8StateGetBuffer(state.get(), 0).data)[0] = 2;
  EXPECT_TRUE(fp8StateGetSlot(state.get(), 0).isUpdated);
  Fp8Slot slot = fp8StateGetSlot(state.get(), 1);
  EXPECT_FALSE(slot.isUpdated);
  EXPECT_STREQ(slot.tensor, "grad");
  EXPECT_STREQ(slot.format, "e5m2");
  EXPECT_EQ(fp8StateGetSlot(state.get(), 2).site, nullptr);
  EXPECT_EQ(fp8StateGetBuffer(state.get(), 3).data, nullptr);
}

TEST(State, RefusesABadLayout) {
  auto attempt = [](const std::string &layout) {
    Fp8State *state;
    return fp8StateCreate(layout.data(), layout.size(), &state);
  };
  EXPECT_TRUE(
      failsWith(attempt(R"({"version": 3})"), FP8_UNSUPPORTED, "version 3"));
  EXPECT_TRUE(failsWith(attempt(R"({"version": 1, "updates": 1})"),
                        FP8_INVALID_ARGUMENT, "'updates' is not true"));
  EXPECT_TRUE(failsWith(attempt(std::string(100000, '[')), FP8_INVALID_ARGUMENT,
                        "nested too deeply"));
  std::string slot = R"({"site": "a", "tensor": "input", "format": "e4m3"})";
  EXPECT_TRUE(failsWith(
      attempt(R"({"version": 1, "updates": true, "groups": [{"slots": [)" +
              slot + "," + slot + "]}]}"),
      FP8_INVALID_ARGUMENT, "site 'a' has two slots for its input"));
}

TEST(StateMatch, AllowsAPrefixOnEitherSide) {
  EXPECT_EQ(match({{"b/w"}, {"a/w"}}, {{"p/a/w"}, {"p/b/w"}}), (Numbers{1, 0}));
  EXPECT_EQ(match({{"p/a/w"}}, {{"b/w"}, {"a/w"}}), Numbers{1});
}

TEST(StateMatch, TakesOnlyWholeComponentsAsAPrefix) {
  EXPECT_EQ(match({{"1/w"}}, {{"h_11/w"}}), Numbers{-1});
  EXPECT_EQ(match({{"h_0/w"}}, {{"h_1/w"}}), Numbers{-1});
}

TEST(StateMatch, GivesASiteToOneSiteOnly) {
  EXPECT_EQ(match({{"lora/w"}, {"w"}}, {{"w"}}), (Numbers{-1, 0}));
  EXPECT_EQ(match({{"w"}, {"a/w"}}, {{"p/a/w"}, {"p/w"}}), (Numbers{1, 0}));
  EXPECT_EQ(match({{"p/a/w"}, {"p/w"}}, {{"w"}, {"a/w"}}), (Numbers{1, 0}));
}

TEST(StateAssign, CopiesByNameAndResetsSlotsThatTheSourceLacks) {
  State state = fill(create({{"b"}, {"a", "grad"}, {"a"}}));
  ASSERT_TRUE(succeeds(
      fp8StateAssign(state.get(), fill(create({{"a"}, {"b"}})).get())));
  EXPECT_EQ(values(state),
            (Numbers{2, 0, 1, 12, 13, 0, 0, 10, 11, 101, 0, 100}));
}

TEST(StateAssign, ToItselfChangesNothing) {
  State state = fill(create({{"a"}}));
  ASSERT_TRUE(succeeds(fp8StateAssign(state.get(), state.get())));
  EXPECT_EQ(values(state), (Numbers{1, 10, 11, 100}));
}

TEST(StateAssign, GivesAReaderSomeScalesWhateverItsHistoryLength) {
  State state = createReader({{"b"}}, 1);
  ASSERT_TRUE(succeeds(
      fp8StateAssign(state.get(), fill(create({{"a"}, {"b"}})).get())));
  EXPECT_EQ(values(state), (Numbers{2, 0, 101}));
}

TEST(StateAssign, TakesPartOfASharedState) {
  State state = create({{"b"}});
  State source =
      fill(create({{"a"}, {"b"}}, 2, R"("updates": true, "shared": true)"));
  ASSERT_TRUE(succeeds(fp8StateAssign(state.get(), source.get())));
  EXPECT_EQ(values(state), (Numbers{2, 12, 13, 101}));
}

TEST(StateAssign, NamesEachMismatch) {
  State state = fill(create({{"a/w"}, {"b/w"}}));
  EXPECT_TRUE(refuses(state, create({{"a/w"}, {"c/w"}}),
                      "the state lacks: 'b/w'; the state has 'c/w'"));
  EXPECT_TRUE(refuses(state, create({{"a/w"}, {"b/w"}, {"c/w"}}),
                      "the graph lacks: 'c/w'"));
  EXPECT_TRUE(refuses(state, create({{"a/w"}, {"b/w", "input", "e5m2"}}),
                      "site 'b/w' has format e4m3 in the graph, but e5m2"));
  EXPECT_TRUE(refuses(state, create({{"a/w"}, {"b/w"}}, 3),
                      "(amax-history-len) 2 in the graph, but 3"));
  EXPECT_TRUE(refuses(state, create({{"a/w"}, {"p/b/w"}, {"q/b/w"}}),
                      "'b/w' could be any of the state's 'p/b/w', 'q/b/w'"));
  EXPECT_TRUE(
      refuses(state, create({{"w"}}), "'w' could be any of 'a/w', 'b/w'"));
  EXPECT_TRUE(refuses(createReader({}), state, "recipe keeps no state"));
}

TEST_F(StateFile, OpensWithoutALayout) {
  State saved = fill(create({{"a"}, {"\\u00e9 \\\"b\\\"[0]#2"}}));
  ASSERT_TRUE(succeeds(fp8StateSave(saved.get(), path.c_str())));
  Fp8State *opened;
  ASSERT_TRUE(succeeds(fp8StateCreateFromFile(path.c_str(), &opened)));
  EXPECT_STREQ(fp8StateGetLayout(opened), fp8StateGetLayout(saved.get()));
  EXPECT_EQ(values({opened, fp8StateDestroy}), values(saved));
}

static std::string describeRanks(const std::vector<std::string> &sites,
                                 size_t ranks, bool updates = true) {
  std::string list;
  for (const std::string &site : sites)
    list += std::string(list.empty() ? "" : ",") + R"({"site": ")" + site +
            R"(", "tensor": "input", "format": "e4m3"})";
  return R"({"version": 1, "updates": )" +
         std::string(updates ? "true" : "false") +
         R"(, "groups": [{"history_len": 1, "axes": ["data"], "ranks": )" +
         std::to_string(ranks) + R"(, "slots": [)" + list + "]}]}";
}

static State createRanks(const std::vector<std::string> &sites, size_t ranks,
                         bool updates = true) {
  std::string layout = describeRanks(sites, ranks, updates);
  Fp8State *state;
  EXPECT_TRUE(succeeds(fp8StateCreate(layout.data(), layout.size(), &state)));
  return {state, fp8StateDestroy};
}

TEST(StateOfRanks, OpensVersionOneAndMatchesRankByRank) {
  const char *path = FP8_TEST_DATA "/formats/state_ranks_v1.safetensors";
  auto load = [&](const State &state) {
    EXPECT_TRUE(succeeds(fp8StateLoad(state.get(), path)));
    Numbers all = values(state);
    all.resize(fp8StateGetNumSlots(state.get()));
    return all;
  };
  // The file has the scales 5 and 0 for a and b on rank 0, and 3 and 7 on 1.
  EXPECT_EQ(load(createRanks({"b@0", "a@0", "b@1", "a@1"}, 2)),
            (Numbers{0, 5, 7, 3}));
  EXPECT_EQ(load(createReader({{"a"}, {"b"}})), (Numbers{3, 7}));
  EXPECT_EQ(load(createRanks({"a@0", "a@1", "a@2"}, 3, /*updates=*/false)),
            (Numbers{3, 3, 3}));
  EXPECT_TRUE(failsWith(fp8StateLoad(create({{"a"}, {"b"}}, 1).get(), path),
                        FP8_MISMATCH, "each of 2 ranks in the state"));
}

TEST(StateOfRanks, RefusesRanksWithUnlikeSlots) {
  for (const std::string &layout :
       {describeRanks({"a@0", "b@1"}, 2), describeRanks({"a@1", "a@0"}, 2),
        describeRanks({"a", "a@1"}, 2), describeRanks({"a@0"}, 2),
        describeRanks({"a@0"}, 0)}) {
    Fp8State *state;
    EXPECT_TRUE(failsWith(fp8StateCreate(layout.data(), layout.size(), &state),
                          FP8_INVALID_ARGUMENT, "state layout"))
        << layout;
  }
}

TEST_F(StateFile, OpensVersionOne) {
  State state = create({{"up/w"}, {"up/w", "grad", "e5m2"}});
  ASSERT_TRUE(succeeds(fp8StateLoad(state.get(), FP8_TEST_DATA
                                    "/formats/state_v1.safetensors")));
  EXPECT_EQ(values(state), (Numbers{1, 2, 10, 11, 12, 13, 100, 101}));
}

TEST_F(StateFile, AnyTruncationOrFlippedBitIsRefusedAndChangesNothing) {
  ASSERT_TRUE(
      succeeds(fp8StateSave(fill(create({{"a"}})).get(), path.c_str())));
  const std::string good = read();
  State state = create({{"a"}});
  for (size_t i = 0; i < good.size(); ++i) {
    write(good.substr(0, i));
    EXPECT_TRUE(failsWith(fp8StateLoad(state.get(), path.c_str()),
                          FP8_INVALID_ARGUMENT, "truncated"));
    for (int bit = 0; bit < 8; ++bit) {
      std::string bad = good;
      bad[i] ^= 1 << bit;
      write(bad);
      EXPECT_FALSE(succeeds(fp8StateLoad(state.get(), path.c_str())))
          << "byte " << i << ", bit " << bit;
    }
  }
  write(good + "x");
  EXPECT_FALSE(succeeds(fp8StateLoad(state.get(), path.c_str())));
  EXPECT_EQ(values(state), Numbers(4, 0));
}

TEST_F(StateFile, NamesAFileThatCannotBeUsed) {
  State state = create({{"a"}});
  EXPECT_TRUE(failsWith(fp8StateLoad(state.get(), path.c_str()), FP8_IO_ERROR,
                        "state.safetensors': No such file"));
  EXPECT_TRUE(failsWith(fp8StateLoad(state.get(), folder.c_str()), FP8_IO_ERROR,
                        "not a regular file"));
  EXPECT_TRUE(failsWith(fp8StateSave(state.get(), folder.c_str()), FP8_IO_ERROR,
                        "not a regular file"));
  EXPECT_TRUE(failsWith(fp8StateSave(state.get(), (path / "x").c_str()),
                        FP8_IO_ERROR, "No such file"));
  ASSERT_TRUE(succeeds(fp8StateSave(create({{"b"}}).get(), path.c_str())));
  EXPECT_TRUE(failsWith(fp8StateLoad(state.get(), path.c_str()), FP8_MISMATCH,
                        "state.safetensors' does not match"));
}

TEST_F(StateFile, AFailedSaveLeavesOnlyTheOldFile) {
  write("old");
  rlimit usual;
  getrlimit(RLIMIT_FSIZE, &usual);
  rlimit tiny{16, usual.rlim_max};
  auto handler = signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &tiny);
  Fp8Status *status = fp8StateSave(create({{"a"}}).get(), path.c_str());
  setrlimit(RLIMIT_FSIZE, &usual);
  signal(SIGXFSZ, handler);
  EXPECT_TRUE(failsWith(status, FP8_IO_ERROR, "too large"));
  EXPECT_EQ(read(), "old");
  EXPECT_EQ(std::distance(fs::directory_iterator(folder), {}), 1);
}

TEST_F(StateFile, SavingKeepsLinksAndPermissions) {
  write("old");
  fs::permissions(path, fs::perms::owner_read | fs::perms::owner_write);
  fs::create_symlink(path, folder / "latest");
  ASSERT_TRUE(succeeds(
      fp8StateSave(create({{"a"}}).get(), (folder / "latest").c_str())));
  EXPECT_TRUE(fs::is_symlink(folder / "latest"));
  EXPECT_NE(read(), "old");
  EXPECT_EQ(fs::status(path).permissions(),
            fs::perms::owner_read | fs::perms::owner_write);
}
