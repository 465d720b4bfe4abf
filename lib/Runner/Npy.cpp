// NumPy's .npy format: a magic number, a Python dictionary, and the elements.

#include "fp8/Runner/Array.h"
#include "fp8/Support/System.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace mlir::fp8;
using namespace mlir::fp8::runner;
using llvm::Expected;

static constexpr StringLiteral kMagic = "\x93NUMPY";
static constexpr size_t kMaxHeaderBytes = 65536;

namespace {
struct Header {
  std::optional<StringRef> type;
  std::optional<bool> isFortran;
  std::optional<Shape> shape;
};
} // namespace

static bool consume(StringRef &text, StringRef token) {
  text = text.ltrim();
  return text.consume_front(token);
}

static std::optional<StringRef> consumeString(StringRef &text) {
  for (StringRef quote : {"'", "\""})
    if (consume(text, quote) && text.contains(quote)) {
      StringRef content;
      std::tie(content, text) = text.split(quote);
      return content;
    }
  return std::nullopt;
}

static std::optional<Shape> consumeShape(StringRef &text) {
  Shape shape;
  if (!consume(text, "("))
    return std::nullopt;
  while (!consume(text, ")")) {
    if (shape.size() == kMaxRank ||
        text.consumeInteger(10, shape.emplace_back()))
      return std::nullopt;
    // Python 2 wrote its long integers so.
    text.consume_front("L");
    if (!consume(text, ",") && !text.starts_with(")"))
      return std::nullopt;
  }
  return shape;
}

static Expected<Header> parseHeader(StringRef text) {
  Header header;
  bool isValid = consume(text, "{");
  while (isValid && !consume(text, "}")) {
    std::optional<StringRef> key = consumeString(text);
    isValid = key && consume(text, ":");
    if (key == "descr" && consume(text, "["))
      return makeError("it holds records; save each field as an array");
    if (key == "descr")
      header.type = consumeString(text);
    else if (key == "shape")
      header.shape = consumeShape(text);
    else if (key == "fortran_order" && consume(text, "True"))
      header.isFortran = true;
    else if (key == "fortran_order" && consume(text, "False"))
      header.isFortran = false;
    else
      isValid = false;
    isValid &= consume(text, ",") || text.starts_with("}");
  }
  if (!isValid || !text.trim().empty() || !header.type || !header.isFortran ||
      !header.shape)
    return makeError("its header is damaged");
  return header;
}

/// Takes all but the elements off the front of `bytes`.
static Expected<Header> consumeHeader(StringRef &bytes) {
  if (!bytes.consume_front(kMagic))
    return makeError("it does not start as a .npy file does");
  if (bytes.size() < 6)
    return makeError("it is truncated within its header");
  unsigned version = bytes.bytes_begin()[0];
  if (version < 1 || version > 3)
    return makeError("expected .npy version 1 to 3, but got {0}", version);
  size_t width = version == 1 ? 2 : 4;
  uint32_t length = 0;
  std::memcpy(&length, bytes.data() + 2, width);
  bytes = bytes.drop_front(2 + width);
  if (length > kMaxHeaderBytes)
    return makeError("its header has {0} bytes, and the limit is {1}", length,
                     kMaxHeaderBytes);
  if (length > bytes.size())
    return makeError("it is truncated within its header");
  StringRef text = bytes.take_front(length);
  bytes = bytes.drop_front(length);
  return parseHeader(text);
}

/// Fills `array` from elements whose first axis changes fastest.
static void copyFromFortranOrder(StringRef elements, Array &array) {
  size_t size = array.type->size;
  for (size_t i = 0; i < elements.size() / size; ++i) {
    size_t rest = i, place = 0;
    for (int64_t length : array.shape) {
      place = place * length + rest % length;
      rest /= length;
    }
    std::memcpy(&array.data[place * size], elements.data() + i * size, size);
  }
}

Expected<Array> runner::decodeNpy(StringRef bytes) {
  Expected<Header> header = consumeHeader(bytes);
  if (!header)
    return header.takeError();
  StringRef code = header->type->ltrim("<>|=");
  // ml_dtypes' float8_e5m2 alone is saved as a float.
  const ElementType *type = code == "f1"
                                ? findType(&ElementType::name, "f8E5M2")
                                : findType(&ElementType::numpy, code);
  if (!type) {
    std::string shown;
    llvm::raw_string_ostream(shown).write_escaped(header->type->take_front(32));
    return makeError("expected floats, integers or booleans, but its type is "
                     "'{0}'; convert the array with astype",
                     shown);
  }
  std::optional<size_t> size = countBytes(*type, *header->shape);
  if (!size)
    return makeError("its shape is impossible");
  if (*size != bytes.size())
    return makeError("{0}it has {1} bytes of data, and its shape needs {2}",
                     *size > bytes.size() ? "it is truncated: " : "",
                     bytes.size(), *size);

  Array array{type, *header->shape, {bytes.begin(), bytes.end()}};
  if (*header->isFortran)
    copyFromFortranOrder(bytes, array);
  if (header->type->starts_with(">"))
    for (auto at = array.data.begin(); at != array.data.end(); at += type->size)
      std::reverse(at, at + type->size);
  return array;
}

std::string runner::encodeNpy(const ArrayView &array) {
  std::string header = llvm::formatv(
      "{{'descr': '<{0}', 'fortran_order': False, 'shape': ({1:$[, ]}{2})}",
      array.type->numpy,
      llvm::make_range(array.shape.begin(), array.shape.end()),
      array.shape.size() == 1 ? "," : "");
  // The elements start at a multiple of 64 bytes.
  header.append(-(kMagic.size() + 4 + header.size() + 1) % 64, ' ');
  header += '\n';
  std::string file = kMagic.str();
  file += {1, 0, char(header.size()), char(header.size() >> 8)};
  file.append(header).append(array.data);
  return file;
}
