"""Reading an HTML report as a browser would."""

from html.parser import HTMLParser
from types import SimpleNamespace


def read_page(file):
    """Its tags and its runs of text. It must hold nothing that runs or loads."""
    tags, words, parser = [], [], HTMLParser()

    def note_tag(tag, attributes):
        assert tag not in ("script", "img", "image", "link", "iframe", "object", "a")
        links = [value for name, value in attributes if name.endswith(("src", "href"))]
        assert all(tag == "use" and link.startswith("#") for link in links)  # a chart's dots
        tags.append(tag)

    parser.handle_starttag, parser.handle_data = note_tag, words.append
    parser.feed(file.read_text("utf-8"))
    return SimpleNamespace(tags=tags, words=words)
