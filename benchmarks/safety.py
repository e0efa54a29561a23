"""What the safety patterns and the word filter catch and miss, on model-labelled cases with harmless near misses."""

import tomllib
from pathlib import Path

from bot.chat.safety import asks_if_it_is_a_bot
from engine.checks.word_lists import is_offensive

HERE = Path(__file__).parent


def main() -> None:
    for kind, texts in tomllib.loads((HERE / "safety_cases.toml").read_text("utf-8"))["is_it_a_person"].items():
        print(f"Is it a person, {kind}: {sum(map(asks_if_it_is_a_bot, texts))} of {len(texts)} taken for that question")
    cases = [line.split(" | ", 1) for line in (HERE / "filter_cases.txt").read_text("utf-8").splitlines()]
    for filtering in ("strict", "swearing"):
        for wanted in ("offensive", "swearing", "harmless"):
            stopped = [is_offensive(text, filtering) for kind, text in cases if kind == wanted]
            print(f"/filter {filtering}, {wanted} lines: {sum(stopped)} of {len(stopped)} stopped")


if __name__ == "__main__":
    main()
