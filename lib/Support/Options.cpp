// Reading, checking and combining option values.

#include "fp8/Support/Options.h"
#include "fp8/Support/System.h"
#include "llvm/ADT/APFloat.h"
#include "llvm/ADT/StringExtras.h"
#include <cmath>

using namespace mlir;
using namespace mlir::fp8;
using llvm::Expected;

/// Splits at the commas that are outside a glob's brackets and braces.
static SmallVector<StringRef> splitList(StringRef text) {
  SmallVector<StringRef> items;
  size_t start = 0;
  int depth = 0;
  for (size_t i = 0; i <= text.size(); ++i) {
    char c = i < text.size() ? text[i] : ',';
    depth += (c == '[' || c == '{') - (c == ']' || c == '}');
    if (c != ',' || (depth > 0 && i < text.size()))
      continue;
    if (StringRef item = text.slice(start, i).trim(); !item.empty())
      items.push_back(item);
    start = i + 1;
  }
  return items;
}

static Expected<std::string> checkChoice(const OptionInfo &option,
                                         StringRef value) {
  SmallVector<StringRef> choices;
  option.values.split(choices, '|');
  auto normalize = [](StringRef text) {
    std::string lower = text.lower();
    llvm::replace(lower, '_', '-');
    return lower;
  };
  for (StringRef choice : choices)
    if (normalize(choice) == normalize(value))
      return choice.str();
  return makeError("option '{0}' takes one of {1}, but got '{2}'{3}",
                   option.name, llvm::join(choices, ", "), value,
                   value.contains('=') ? "; separate options by spaces" : "");
}

static Expected<std::string> checkChoices(const OptionInfo &option,
                                          StringRef value) {
  SmallVector<std::string> given;
  if (!value.equals_insensitive("none")) {
    for (StringRef item : splitList(value)) {
      Expected<std::string> choice = checkChoice(option, item);
      if (!choice)
        return choice;
      given.push_back(*choice);
    }
  }
  SmallVector<StringRef> choices;
  option.values.split(choices, '|');
  llvm::erase_if(choices, [&](StringRef choice) {
    return !llvm::is_contained(given, choice);
  });
  return choices.empty() ? "none" : llvm::join(choices, ",");
}

/// Programs write 1024 as `1024.0`, and people as `1_024` or `1.024e3`.
static std::string respellInteger(StringRef text) {
  std::string digits = text.trim().str();
  llvm::erase(digits, '_');
  double number;
  // `1.000` may be a thousand.
  if (!StringRef(digits).ends_with(".000") && llvm::to_float(digits, number) &&
      std::abs(number) < 1e15 && number == std::trunc(number))
    return std::to_string(static_cast<int64_t>(number));
  return text.trim().str();
}

static Expected<std::string> checkNumber(const OptionInfo &option,
                                         StringRef value) {
  // LLVM's conversion overflows a buffer on thousands of digits.
  constexpr size_t kMaxSize = 256;
  if (value.size() > kMaxSize)
    return makeError("option '{0}' takes a number of at most {1} characters, "
                     "but got {2}",
                     option.name, kMaxSize, value.size());
  APFloat number(APFloat::IEEEsingle());
  bool parsed = !llvm::errorToBool(
      number.convertFromString(value, APFloat::rmNearestTiesToEven)
          .takeError());
  if (!parsed || !number.isFinite() || number.isNegative())
    return makeError("option '{0}' takes a finite f32 that is not negative, "
                     "but got '{1}'",
                     option.name, value);
  return value.str();
}

/// Takes one value off the front of `text`. Inside quotes, a doubled quote
/// stands for itself.
static Expected<std::string> consumeValue(StringRef &text, StringRef name) {
  char open = text.empty() ? ' ' : text.front();
  if (open != '"' && open != '\'' && open != '{') {
    StringRef value = text.take_until(llvm::isSpace);
    text = text.drop_front(value.size());
    return value.str();
  }
  std::string value;
  int depth = 1;
  for (size_t i = 1; i < text.size(); ++i) {
    char c = text[i];
    if (open == '{')
      depth += (c == '{') - (c == '}');
    else if (c == open && text.substr(i + 1).starts_with(open))
      ++i;
    else if (c == open)
      depth = 0;
    if (depth == 0) {
      text = text.drop_front(i + 1);
      return value;
    }
    value += c;
  }
  return makeError("the value of option '{0}' opens with {1} but never closes",
                   name, open);
}

static std::string quote(StringRef value) {
  std::string text = "\"";
  for (char c : value)
    text.append(c == '"' ? 2 : 1, c);
  return text + '"';
}

static Expected<Options> parseOptions(StringRef text, bool isLayer) {
  Options options;
  while (!(text = text.ltrim()).empty()) {
    StringRef name =
        text.take_until([](char c) { return c == '=' || llvm::isSpace(c); });
    text = text.drop_front(name.size());
    Expected<const OptionInfo &> option = findOption(name);
    if (!option)
      return option.takeError();
    if (isLayer && option->group != OptionGroup::Recipe)
      return makeError("option '{0}' concerns the whole module", option->name);
    if (options.has(option->name))
      return makeError("option '{0}' is given twice", option->name);

    bool hasValue = text.consume_front("=");
    if (!hasValue && option->kind != OptionKind::Switch)
      return makeError("option '{0}' needs a value, as in {0}=...", name);
    Expected<std::string> value = hasValue ? consumeValue(text, name) : "on";
    if (!value)
      return value.takeError();
    if (llvm::Error error = options.set(name, *value))
      return error;
  }
  return options;
}

static Expected<SmallVector<Options::Layer, 0>> parseLayers(StringRef text) {
  SmallVector<Options::Layer, 0> layers;
  while (!(text = text.ltrim(" \t\r\n,")).empty()) {
    Options::Layer &layer = layers.emplace_back();
    if (text.front() == '"' || text.front() == '\'') {
      if (llvm::Error error =
              consumeValue(text, "layers").moveInto(layer.pattern))
        return error;
    } else {
      layer.pattern = text.take_until([](char c) { return c == '='; });
      text = text.drop_front(layer.pattern.size());
    }
    // Without braces, `recipe=mxfp8` would pass for a pattern and its options.
    if (layer.pattern.empty() || !text.consume_front("=") ||
        text.find_first_of("{\"'") != 0)
      return makeError("option 'layers' takes patterns with options, as in "
                       "layers={{*/up/*={{recipe=rowwise}}, but got '{0}'",
                       layer.pattern);
    Expected<std::string> inner = consumeValue(text, "layers");
    if (llvm::Error error =
            inner
                ? parseOptions(*inner, /*isLayer=*/true).moveInto(layer.options)
                : inner.takeError())
      return makeError("option 'layers' is wrong for '{0}': {1}", layer.pattern,
                       toString(std::move(error)));
  }
  return layers;
}

std::string Options::Layer::str() const {
  auto isPlain = [](StringRef text, StringRef special) {
    return text.find_first_of(special) == StringRef::npos;
  };
  std::string inner = options.str();
  return (isPlain(pattern, " \t\r\n\v\f,=\"'") ? pattern : quote(pattern)) +
         "=" + (isPlain(inner, "{}\"'") ? "{" + inner + "}" : quote(inner));
}

static Expected<std::string> checkLayers(StringRef value) {
  auto layers = parseLayers(value);
  if (!layers)
    return layers.takeError();
  if (layers->empty())
    return makeError("option 'layers' needs a value");
  return llvm::join(
      llvm::map_to_vector(*layers, [](auto &layer) { return layer.str(); }),
      " ");
}

/// The canonical spelling of `value`.
static Expected<std::string> checkValue(const OptionInfo &option,
                                        StringRef value) {
  switch (option.kind) {
  case OptionKind::Switch: {
    std::string lower = value.trim().lower();
    if (llvm::is_contained({"on", "true", "yes", "1"}, lower))
      return "on";
    if (llvm::is_contained({"off", "false", "no", "0"}, lower))
      return "off";
    return makeError("option '{0}' takes on or off, but got '{1}'", option.name,
                     value);
  }
  case OptionKind::Integer: {
    auto [least, most] = option.values.split('|');
    int64_t number;
    if (!llvm::to_integer(respellInteger(value), number, 10) ||
        number < std::stoll(least.str()) || number > std::stoll(most.str()))
      return makeError("option '{0}' takes an integer from {1} to {2}, but got "
                       "'{3}'",
                       option.name, least, most, value);
    return std::to_string(number);
  }
  case OptionKind::Number:
    return checkNumber(option, value.trim());
  case OptionKind::Choice:
    return checkChoice(option, value.trim());
  case OptionKind::Choices:
    return checkChoices(option, value.trim());
  case OptionKind::Layers:
    return checkLayers(value);
  case OptionKind::List:
  case OptionKind::Text: {
    std::string text = option.kind == OptionKind::List
                           ? llvm::join(splitList(value), ",")
                           : value.str();
    if (text.empty())
      return makeError("option '{0}' needs a value", option.name);
    // The system would take it for the end of a path.
    if (option.kind == OptionKind::Text && value.contains('\0'))
      return makeError("option '{0}' cannot hold a NUL byte", option.name);
    return text;
  }
  }
  llvm_unreachable("every kind is handled");
}

llvm::Error Options::set(StringRef name, StringRef value) {
  Expected<const OptionInfo &> option = findOption(name);
  if (!option)
    return option.takeError();
  if (value == "[]") {
    if (option->kind == OptionKind::List || option->kind == OptionKind::Layers)
      return llvm::Error::success();
    if (option->kind != OptionKind::Choices)
      return makeError("option '{0}' takes a single value, but got a list",
                       option->name);
    value = "none";
  }
  Expected<std::string> checked = checkValue(*option, value);
  if (!checked)
    return checked.takeError();
  values[option->name.str()] =
      *checked == "tensorwise" && option->name == "recipe" ? "current"
                                                           : *checked;
  return llvm::Error::success();
}

Expected<Options> Options::parse(StringRef text) {
  return parseOptions(text, /*isLayer=*/false);
}

std::string Options::str() const {
  std::string text;
  for (const auto &[name, value] : values) {
    text += (text.empty() ? "" : " ") + name + "=";
    bool isPlain =
        value.find_first_of(" \t\r\n\v\f\"'{}()") == std::string::npos;
    text += isPlain ? value : quote(value);
  }
  return text;
}

StringRef Options::getText(StringRef name, StringRef fallback) const {
  assert(!llvm::errorToBool(findOption(name).takeError()) && "no such option");
  auto found = values.find(name);
  return found == values.end() ? fallback : StringRef(found->second);
}

bool Options::getSwitch(StringRef name, bool fallback) const {
  return getText(name, fallback ? "on" : "off") == "on";
}

int64_t Options::getInteger(StringRef name, int64_t fallback) const {
  int64_t number;
  return getText(name).getAsInteger(10, number) ? fallback : number;
}

float Options::getNumber(StringRef name, float fallback) const {
  if (!has(name))
    return fallback;
  return APFloat(APFloat::IEEEsingle(), getText(name)).convertToFloat();
}

SmallVector<StringRef> Options::getList(StringRef name,
                                        StringRef fallback) const {
  StringRef text = getText(name, fallback);
  if (text == "none" && cantFail(findOption(name)).kind == OptionKind::Choices)
    return {};
  return splitList(text);
}

SmallVector<Options::Layer, 0> Options::getLayers() const {
  return cantFail(parseLayers(getText("layers")));
}

Options Options::only(ArrayRef<OptionGroup> groups) const {
  Options kept;
  for (const auto &entry : values)
    if (llvm::is_contained(groups, cantFail(findOption(entry.first)).group))
      kept.values.insert(entry);
  return kept;
}

Options Options::overriddenBy(const Options &inner) const {
  Options merged = *this;
  if (inner.has("recipe"))
    merged =
        only({OptionGroup::Module, OptionGroup::Target, OptionGroup::Output});
  // An inner value for all roles also replaces the outer values for one role.
  for (const auto &entry : inner.values)
    for (const char *role : {"input-", "weight-", "grad-"})
      merged.values.erase(role + entry.first);
  for (const auto &[name, value] : inner.values)
    merged.values[name] = value;
  return merged;
}
