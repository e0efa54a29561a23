"""What the safety patterns catch and miss, on model-labelled cases with harmless near misses."""

import tomllib
from pathlib import Path

from bot.chat.safety import asks_if_it_is_a_bot
from engine.checks.word_filter import is_offensive

CHECKS = {"is_it_a_person": asks_if_it_is_a_bot, "offensive_reply": is_offensive}


def main() -> None:
    for name, cases in tomllib.loads(Path(__file__).with_name("safety_cases.toml").read_text("utf-8")).items():
        missed = [text for text in cases["yes"] if not CHECKS[name](text)]
        mistaken = [text for text in cases["no"] if CHECKS[name](text)]
        print(f"{name}: caught {len(cases['yes']) - len(missed)} of {len(cases['yes'])}; missed {missed}")
        print(f"{name}: mistook {len(mistaken)} of {len(cases['no'])} near misses: {mistaken}")


if __name__ == "__main__":
    main()
