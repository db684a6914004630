from html.parser import HTMLParser
from pathlib import Path

import longplay


class Tags(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.found = []
        self.feed(page)

    def handle_starttag(self, tag, attributes):
        self.found.append((tag, dict(attributes)))


def test_the_page_stands_alone_and_keeps_text_as_text(chains, tmp_path):
    chains.write_csv(tmp_path / "<blink>.csv")
    models = ["<marquee>'=popular", "bc"]
    result = longplay.compare(
        tmp_path / "<blink>.csv", models, settings={"steps": 20}, out=tmp_path
    )
    tags = Tags(Path(result.report).read_text()).found
    assert not {"blink", "marquee"} & {tag for tag, _ in tags}
    assert [a for _, a in tags if "src" in a or "href" in a] == [{"rel": "icon", "href": "data:,"}]
    assert sum("data-figure" in attributes for _, attributes in tags) > len(result.headline)
