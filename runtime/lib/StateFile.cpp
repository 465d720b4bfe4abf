// The state file: safetensors, with a version, the layout and a checksum.

#include "File.h"
#include "Json.h"
#include "State.h"
#include "fp8/Files/Checksum.h"
#include "fp8/Files/Safetensors.h"
#include <charconv>
#include <cmath>
#include <cstring>

using namespace fp8rt;
using mlir::fp8::files::Safetensors;
using mlir::fp8::files::updateCrc;
using std::to_string;

/// A slot takes about 500 bytes.
constexpr uint64_t kMaxHeaderBytes = uint64_t(1) << 31;

namespace {

template <typename Byte>
struct Tensor {
  std::string name;
  const char *type;
  std::vector<int64_t> shape;
  Byte *data;
  size_t size;
};

} // namespace

/// The file's tensors, in the order of the checksum. They point into `state`.
template <typename Byte, typename State>
static std::vector<Tensor<Byte>> listTensors(State &state) {
  std::vector<Tensor<Byte>> tensors;
  for (const StateLayout::Slot &slot : state.layout.slots) {
    auto &group = state.groups[slot.group];
    int64_t length = state.layout.getHistoryLength(slot);
    auto add = [&](const char *name, const char *type, auto *data,
                   std::vector<int64_t> shape) {
      size_t size = sizeof(*data) * (shape.empty() ? 1 : shape[0]);
      tensors.push_back({slot.site + "/" + slot.tensor + "/" + name, type,
                         std::move(shape), reinterpret_cast<Byte *>(data),
                         size});
    };
    add("scale", "F32", &group.scales[slot.row], {});
    add("amax_history", "F32", &group.histories[slot.row * length], {length});
    add("steps", "I32", &group.counts[slot.row], {});
  }
  return tensors;
}

/// Covers the content, not its place, so that other tools may reorder tensors.
static std::string getChecksum(const Fp8State &state) {
  uint32_t crc = updateCrc(0, state.layout.text);
  for (const auto &tensor : listTensors<const char>(state))
    crc = updateCrc(crc, {tensor.data, tensor.size});
  return to_string(crc);
}

/// Names a value that no step can have made; empty if there is none.
static std::string findImpossibleValue(const Fp8State &state) {
  for (const StateLayout::Slot &slot : state.layout.slots) {
    const Fp8State::Group &group = state.groups[slot.group];
    auto describe = [&](const char *kind, float value) {
      return "the " + slot.tensor + " of site '" + slot.site +
             "' has the impossible " + kind + " " + to_string(value);
    };
    if (float scale = group.scales[slot.row];
        scale < 0 || !std::isfinite(scale))
      return describe("scale", scale);
    int64_t length = state.layout.getHistoryLength(slot);
    for (int64_t i = 0; i < length; ++i)
      if (float amax = group.histories[slot.row * length + i]; amax < 0)
        return describe("amax", amax);
  }
  return "";
}

static std::string encodeState(const Fp8State &state) {
  Safetensors file;
  file.metadata = {{"fp8.version", "1"},
                   {"fp8.state_layout", state.layout.text},
                   {"fp8.crc32", getChecksum(state)}};
  std::string data;
  for (const auto &tensor : listTensors<const char>(state)) {
    file.tensors[tensor.name] = {tensor.type, tensor.shape, data.size(),
                                 tensor.size};
    data.append(tensor.data, tensor.size);
  }
  return file.writeHeader() + data;
}

static StateLayout readLayout(const JsonReader &reader, const Json &metadata) {
  const std::string &text = reader.getText(metadata, "fp8.version");
  const char *end = text.data() + text.size();
  int64_t version = 0;
  if (std::from_chars(text.data(), end, version).ptr != end || version < 1)
    reader.fail("'" + text + "' is not a version");
  reader.checkVersion(version, 1);
  return StateLayout::parse(reader,
                            reader.getText(metadata, "fp8.state_layout"));
}

/// Runs before the state is allocated, so that a file cannot ask for more
/// memory than it holds.
static void checkDataSize(const JsonReader &reader, const StateLayout &layout,
                          size_t size) {
  uint64_t expected = 0;
  for (const StateLayout::Slot &slot : layout.slots)
    expected += 4 * (layout.getHistoryLength(slot) + 2);
  if (size != expected)
    reader.fail((size < expected ? "it is truncated: it has " : "it has ") +
                to_string(size) + " bytes of data, and its layout needs " +
                to_string(expected));
}

static void readTensor(const JsonReader &reader, const Safetensors &header,
                       std::string_view data, const Tensor<char> &tensor) {
  auto found = header.tensors.find(tensor.name);
  if (found == header.tensors.end())
    reader.fail("'" + tensor.name + "' is missing");
  const auto &[type, shape, offset, size] = found->second;
  if (type != tensor.type || shape != tensor.shape || size != tensor.size)
    reader.fail("'" + tensor.name + "' does not fit the layout");
  std::memcpy(tensor.data, data.data() + offset, size);
}

Fp8State fp8rt::readStateFile(const std::string &path) {
  InputFile file(path);
  JsonReader reader("the state file '" + path + "'");
  Safetensors header;
  if (auto fault =
          header.readHeader([&](size_t size) { return file.take(size); },
                            file.getRemaining(), kMaxHeaderBytes))
    reader.fail(*fault);
  Json metadata = header.metadata;
  if (!metadata.contains("fp8.version"))
    throw Error(FP8_INVALID_ARGUMENT,
                "'" + path +
                    "' is not a state file: its metadata has no 'fp8.version'");
  StateLayout layout = readLayout(reader, metadata);
  checkDataSize(reader, layout, file.getRemaining());
  std::string bytes = file.take(SIZE_MAX);

  Fp8State state(std::move(layout));
  for (const auto &tensor : listTensors<char>(state))
    readTensor(reader, header, bytes, tensor);
  if (getChecksum(state) != reader.getText(metadata, "fp8.crc32"))
    reader.fail("its checksum does not match its contents");
  if (std::string value = findImpossibleValue(state); !value.empty())
    reader.fail(value);
  return state;
}

static bool hasScales(const Fp8State &state) {
  for (const Fp8State::Group &group : state.groups)
    for (float scale : group.scales)
      if (scale != 0)
        return true;
  return false;
}

/// A file of a later release is taken to have some.
static bool holdsScales(const std::string &path) {
  try {
    return hasScales(readStateFile(path));
  } catch (const Error &error) {
    return error.code == FP8_UNSUPPORTED;
  }
}

void fp8rt::writeStateFile(const Fp8State &state, const std::string &path) {
  std::string reason = findImpossibleValue(state);
  if (reason.empty() && !hasScales(state) && holdsScales(path))
    reason = "the file holds scales, and this state has none yet. Load the "
             "file to go on from it, or remove it to start afresh";
  if (!reason.empty())
    throw Error(FP8_INVALID_ARGUMENT,
                "cannot save the state to '" + path + "': " + reason);
  replaceFile(path, encodeState(state));
}
