import re
from pathlib import Path

ROOT = Path(__file__).parents[1]


def prose_of(page):
    return re.sub(r"(?s)```.*?```", "", page.read_text(encoding="utf-8"))


def leads_somewhere(page, link):
    name, _, anchor = link.partition("#")
    if not (target := page.parent / name if name else page).exists() or not anchor:
        return target.exists()
    headings = re.findall(r"(?m)^#+ (.+)", prose_of(target))
    return anchor in {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_to_a_file_and_a_heading():
    pages = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]
    links = [(page, link) for page in pages for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose_of(page))]
    assert len(links) > 100
    assert [(page.name, link) for page, link in links if not leads_somewhere(page, link)] == []
