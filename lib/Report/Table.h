// A table of a page.

#ifndef FP8_LIB_REPORT_TABLE_H
#define FP8_LIB_REPORT_TABLE_H

#include "Fields.h"
#include "Text.h"

namespace mlir::fp8::report {

/// A table whose columns sort by each cell's number, or else by its text.
class Table {
public:
  /// A heading that starts with `>` is of numbers.
  Table(const char *id, const std::vector<std::string> &headings)
      : html(std::string("<div class=\"wide\"><table id=\"") + id +
             "\"><thead><tr>") {
    for (const std::string &heading : headings)
      html += (heading[0] == '>'
                   ? "<th class=\"number\"><button>" + heading.substr(1)
                   : "<th><button>" + heading) +
              "</button></th>";
    html += "</tr></thead><tbody>";
  }

  void addRow(bool isFaint = false) {
    html += isFaint ? "\n<tr class=\"faint\">" : "\n<tr>";
  }
  void addText(const std::string &text, const char *kind = "word") {
    html +=
        std::string("<td class=\"") + kind + "\">" + escapeHtml(text) + "</td>";
  }
  /// `svg` is our own markup.
  void addNumber(double key, const std::string &text,
                 const std::string &svg = "") {
    html += "<td class=\"number\" data-key=\"" +
            (std::isnan(key) ? "" : Json(key).dump()) + "\">" +
            escapeHtml(text) + svg + "</td>";
  }
  void addShare(double share) { addNumber(share, formatShare(share)); }
  void addDecibels(double value) { addNumber(value, formatDecibels(value)); }
  std::string finish() const { return html + "\n</tbody></table></div>\n"; }

private:
  std::string html;
};

} // namespace mlir::fp8::report

#endif // FP8_LIB_REPORT_TABLE_H
