#include "Kernel.h"
#include "Expect.h"
#include "Json.h"

using namespace fp8rt;

/// Data [R, C] in; codes [C, R], block scales [1, C / 32] and a scalar out.
static const char *const kImage = R"({
  "version": 1, "target": "abacus", "entry": "cast", "inputs": 1,
  "sizes": [{"name": "R", "multiple": 1}, {"name": "C", "multiple": 8}],
  "buffers": [{"type": "bf16", "shape": [[0, 1], [1, 1]]},
              {"type": "f8E4M3FN", "shape": [[1, 1], [0, 1]]},
              {"type": "f8E8M0FNU", "shape": [[0, 0], [1, 32]]},
              {"type": "f32", "shape": []}],
  "launch": {}, "binary": "AAEC"})";

static Fp8Status *load(const std::string &image) {
  Fp8Kernel *kernel = nullptr;
  Fp8Status *status = fp8KernelLoad(image.data(), image.size(), &kernel);
  EXPECT_EQ(kernel, nullptr);
  return status;
}

static Fp8Status *loadWith(const char *pointer, const Json &value) {
  Json image = Json::parse(kImage);
  image[Json::json_pointer(pointer)] = value;
  return load(image.dump());
}

TEST(KernelLoad, NamesAnUnknownTarget) {
  EXPECT_TRUE(failsWith(load(kImage), FP8_UNSUPPORTED, "target 'abacus'"));
}

TEST(KernelLoad, RefusesANewerVersion) {
  EXPECT_TRUE(failsWith(loadWith("/version", 6), FP8_UNSUPPORTED, "version 6"));
}

TEST(KernelLoad, RefusesEveryTruncation) {
  std::string image = kImage;
  for (size_t size = 0; size < image.size(); ++size)
    EXPECT_TRUE(failsWith(load(image.substr(0, size)), FP8_INVALID_ARGUMENT,
                          "kernel image is damaged"));
}

TEST(KernelLoad, NamesAMalformedField) {
  const std::tuple<const char *, Json, const char *> cases[] = {
      {"/version", "1", "'version' is not an integer"},
      {"/entry", 3, "'entry' is not text"},
      {"/inputs", 5, "'inputs' is not an integer from 0 to 4"},
      {"/sizes/1/multiple", 0, "'multiple' is not an integer of at least 1"},
      {"/sizes/2", {{"name", "K"}, {"multiple", 1}}, "gives the size K"},
      {"/buffers/0", 7, "'type' is missing"},
      {"/buffers/0/type", "f64", "'f64' is not an element type"},
      {"/buffers/0/shape/0", 1, "not a pair"},
      {"/buffers/0/shape/0/0", 2, "size is not an integer from 0 to 1"},
      {"/buffers/0/shape/0/1", -1, "block is not an integer"},
      {"/buffers/2/shape/0", {0, 32, 0, 1}, "unit is not an integer from 1"},
      {"/buffers/2/shape/0", {0, 32, 1, 2}, "groups is not an integer from 0"},
      {"/buffers/0/parts", Json::array({1}), "'parts' is not a pair"},
      {"/buffers/0/parts", {2, 2}, "the axis of 'parts' is not an integer"},
      {"/buffers/0/parts", {1, 0}, "the count of 'parts' is not an integer"},
      {"/sizes/0/least", -1, "'least' is not an integer of at least 0"},
      {"/speculates", Json::array({1}), "input is not an integer from 0 to 0"},
      {"/launch", 1, "'launch' is not an object"},
      {"/binary", "AAE", "not base64"},
      {"/binary", "A=AA", "not base64"},
      {"/binary", "A===", "not base64"}};
  for (const auto &[pointer, value, words] : cases)
    EXPECT_TRUE(
        failsWith(loadWith(pointer, value), FP8_INVALID_ARGUMENT, words));
}

TEST(KernelApi, RefusesNull) {
  Fp8Kernel *kernel;
  EXPECT_TRUE(failsWith(fp8KernelLoad(nullptr, 1, &kernel),
                        FP8_INVALID_ARGUMENT, "image must not be NULL"));
  EXPECT_TRUE(failsWith(fp8KernelLaunch(nullptr, nullptr, 0, nullptr),
                        FP8_INVALID_ARGUMENT, "kernel must not be NULL"));
}

/// "R C" for shapes that fit kImage, and otherwise the complaint.
static std::string bindShapes(const std::vector<std::vector<int64_t>> &shapes,
                              bool haveData = true) {
  char byte;
  std::vector<Fp8Buffer> buffers;
  for (const std::vector<int64_t> &shape : shapes)
    buffers.push_back({haveData ? &byte : nullptr, shape.data(), shape.size()});
  int64_t sizes[2];
  try {
    Signature::parse(Json::parse(kImage))
        .bind(buffers.data(), buffers.size(), sizes);
  } catch (const Error &error) {
    return error.what();
  }
  return std::to_string(sizes[0]) + " " + std::to_string(sizes[1]);
}

TEST(Signature, ReadsSizesAndCountsPartialBlocks) {
  EXPECT_EQ(bindShapes({{3, 40}, {40, 3}, {1, 2}, {}}), "3 40");
  EXPECT_EQ(bindShapes({{0, 32}, {32, 0}, {1, 1}, {}}), "0 32");
}

TEST(Signature, NamesTheBufferThatDoesNotFit) {
  EXPECT_EQ(bindShapes({{3, 40}}),
            "kernel 'cast' expects 4 buffers, but got 1");
  EXPECT_EQ(bindShapes({{3}, {40, 3}, {1, 2}, {}}),
            "kernel 'cast' expects input 0 to have rank 2, but got rank 1");
  EXPECT_EQ(bindShapes({{3, 40}, {40, 3}, {1, 1}, {}}),
            "kernel 'cast' expects output 1 to have 2 entries on axis 1, since "
            "C is 40, but got 1");
  EXPECT_EQ(bindShapes({{3, 12}, {12, 3}, {1, 1}, {}}),
            "kernel 'cast' expects C to be a multiple of 8, but got 12; "
            "compile it for this shape");
  EXPECT_EQ(
      bindShapes({{-3, 8}, {8, -3}, {1, 1}, {}}),
      "kernel 'cast' expects input 0 to have no negative size, but got -3");
}

TEST(Signature, OnlyAnEmptyBufferMayBeNull) {
  EXPECT_EQ(bindShapes({{0, 8}, {8, 0}, {1, 1}, {}}, /*haveData=*/false),
            "kernel 'cast' expects output 1 to have data, but got NULL");
}
