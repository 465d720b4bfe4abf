"""Reads the tables of a report's page."""

import html.parser

HOSTILE = (
    "<img src=x onerror=\"document.title='hit'\"></td><script>document.title='hit'</script>&lt;"
)


class Page(html.parser.HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.tables, self._cell = [], {}, None
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))
        if tag == "table":
            self._rows = self.tables[dict(attributes)["id"]] = []
        elif tag == "tr":
            self._rows.append([])
        self._cell = tag in ("td", "button")
        if self._cell:
            self._rows[-1].append("")

    def handle_endtag(self, tag):
        self._cell = False

    def handle_data(self, data):
        if self._cell:
            self._rows[-1][-1] += data

    def get_rows(self, table):
        headings, *rows = self.tables[table]
        return [dict(zip(headings, row, strict=True)) for row in rows]
