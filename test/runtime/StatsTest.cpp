#include "Expect.h"
#include "fp8rt/report.h"
#include <cmath>
#include <nlohmann/json.hpp>

using Json = nlohmann::json;

namespace {
class Stats : public testing::Test {
protected:
  Stats() { EXPECT_EQ(fp8StatsCreate(&stats), nullptr); }
  ~Stats() override { fp8StatsDestroy(stats); }

  Fp8Status *add(const std::string &layout, const std::vector<float> &values) {
    return fp8StatsAdd(stats, layout.data(), layout.size(), values.data(),
                       values.size());
  }
  Json describe() const {
    char *text;
    EXPECT_EQ(fp8StatsDescribe(stats, &text), nullptr);
    Json list = Json::parse(text);
    fp8TextDestroy(text);
    return list;
  }

  Fp8Stats *stats = nullptr;
};
} // namespace

/// Version 1, as modules store it.
constexpr char kLayout[] = R"({"version": 1, "rows": [
    {"site": "a", "tensor": "grad", "format": "e5m2", "delayed": false}, null,
    {"site": "b", "tensor": "input", "format": "e4m3", "delayed": false}]})";

TEST_F(Stats, RanksByWhatTheFormatDoesNotExplain) {
  for (float flushed : {0.0f, 0.002f})
    ASSERT_EQ(add(kLayout, {9, 2, 0.5,  0, 0,       0, 0.0025, //
                            9, 2, 0.5,  1, 1,       1, 1,      //
                            9, 4, 0.25, 0, flushed, 0, 0.0005}),
              nullptr);
  Json list = describe();
  ASSERT_EQ(list.size(), 2u);
  EXPECT_EQ(list[0]["site"], "b");
  EXPECT_FLOAT_EQ(list[0]["lost"].get<double>(), 0.001);
  EXPECT_EQ(list[0]["scale"], 4);
  EXPECT_EQ(list[1]["lost"], 0);
  EXPECT_NEAR(list[1]["snr_db"].get<double>(), 26.02, 0.01);
}

TEST_F(Stats, RefusesWhatDoesNotFitAndKeepsNothingOfIt) {
  EXPECT_TRUE(failsWith(add(kLayout, std::vector<float>(14, 1)),
                        FP8_INVALID_ARGUMENT,
                        "3 rows of 7 values, but got 14"));
  EXPECT_TRUE(failsWith(add(R"({"version": 2, "rows": []})", {}),
                        FP8_UNSUPPORTED, "version 2"));
  EXPECT_EQ(describe(), Json::array());
}

TEST_F(Stats, FiguresThatAreNoNumbersStillGiveASummary) {
  std::vector<float> values(21, NAN);
  values[0] = values[14] = 1;
  ASSERT_EQ(add(kLayout, values), nullptr);
  std::string report =
      Json{{"gemms", Json::array()}, {"stats", describe()}}.dump();
  char *text;
  ASSERT_EQ(fp8ReportSummarize(report.data(), report.size(), &text), nullptr);
  EXPECT_NE(std::string(text).find("worst 2 of 2"), std::string::npos);
  fp8TextDestroy(text);
  EXPECT_TRUE(failsWith(fp8ReportSummarize("[1]", 3, &text),
                        FP8_INVALID_ARGUMENT, "not a report"));
  EXPECT_EQ(text, nullptr);
}
