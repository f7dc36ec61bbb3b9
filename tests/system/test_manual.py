"""The tutorial does what it says, and the manual's links lead somewhere."""
import json
import re
import shlex

import pytest

from disk import Disk
from harness import ROOT
from manual import run_commands

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^ *```(\w*)\n(.*?)^ *```", re.S | re.M)
FIGURE, HASH = r"\d+\.\d+", r"[0-9a-f]{32}"
ROUNDING = 0.03  # how far another processor's figures may be from the tutorial's


def is_printed(shown, output):
    """Whether the output has a line that the page shows, in which … stands for any text."""
    parts = re.split(f"({FIGURE}|{HASH}|…)", shown)
    patterns = [HASH if re.fullmatch(HASH, part) else f"({FIGURE})" if re.fullmatch(FIGURE, part)
                else ".*" if part == "…" else re.escape(part) for part in parts]
    figures = [float(figure) for figure in re.findall(FIGURE, shown)]
    return any([float(figure) for figure in match.groups()] == pytest.approx(figures, abs=ROUNDING)
               for match in re.finditer("".join(patterns) + "$", output, re.M))


def with_the_victim_held(shop, script):
    """The pserver that is to be killed cannot write its second checkpoint, so the job cannot end
    before the kill, however fast it trains."""
    victim = "pserver --config job.env --server-id 1 > "
    assert script.count(victim) == 1
    disk = Disk(shop, fault="hang write *partial-*/shard-* 0 saved/checkpoint-000001")
    variables = [f"{name}={value}" for name, value in disk.env.items()]
    return script.replace(victim, f"{shlex.join(['env', *variables])} {victim}")


@pytest.mark.accuracy
def test_the_tutorial(shop):
    blocks = BLOCK.findall((ROOT / "docs/tutorial.md").read_text())
    (shop.folder / "examples").symlink_to(ROOT / "examples")
    script = "".join(f"{{\n{text}}} > {shop.folder}/block-{index} 2>&1\n"
                     for index, (kind, text) in enumerate(blocks) if kind == "sh")
    run_commands(shop, with_the_victim_held(shop, script), ports=(7164, 7165, 8000))

    outputs, replies = [], []
    for index, (kind, text) in enumerate(blocks):
        if kind == "sh":
            outputs.append((shop.folder / f"block-{index}").read_text())
        elif kind == "json":
            replies.append(json.loads(outputs[-1]))
            assert replies[-1].keys() == json.loads(text).keys()
        else:
            for line in text.splitlines():
                assert is_printed(line, outputs[-1]), f"{line}\nis not in\n{outputs[-1]}"

    _, alone, cluster, crashed = re.findall(f"model_hash=({HASH})", "".join(outputs))
    assert alone == cluster == crashed
    first, second = replies
    assert int(first["model_version"]) < int(second["model_version"])
    in_history, other = first["outputs"][0]["data"]
    assert in_history > other and second["outputs"][0]["data"] != [in_history, other]


def prose(page):
    return BLOCK.sub("", page.read_text())


def anchors(page):
    """GitHub's, for each heading."""
    return [re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-")
            for heading in re.findall(r"^#+ (.*)", prose(page), re.M)]


def links(page):
    return re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", re.sub(r"`[^`\n]*`", "", prose(page)))


def test_every_link_leads_somewhere():
    broken = []
    for page in PAGES:
        for path, anchor in links(page):
            target = page.parent / path if path else page
            if not target.exists() or anchor and anchor not in anchors(target):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert not broken, "\n".join(broken)


def test_the_readme_lists_every_page():
    assert {ROOT / path for path, _ in links(PAGES[0])} >= set(PAGES[1:])
