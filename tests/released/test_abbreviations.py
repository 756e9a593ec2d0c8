"""Every abbreviation of a flag that a release took still means that flag."""

import json
import re
from pathlib import Path

import pytest

from gpu_map.cli.arguments import make_parser

# Each callable's parameters and each command's flags, as a release had them.
RELEASES = {
    path.stem: json.loads(path.read_text()) for path in sorted(Path(__file__).parent.glob("surface*.json"))
}

OPERANDS = {"": [], "evaluate": ["a", "b"], "explain": ["a", "b"], "compare": ["a", "b"]}


def released_flags():
    """By release and command, the long flags with their choices."""
    flags = {}
    for release, surface in RELEASES.items():
        for name in surface:
            if match := re.fullmatch(r"gpu-map (\w*) (--\S+) ?(.*)", name):
                command, flag, choice = match.groups()
                choices = flags.setdefault((release, command), {}).setdefault(flag, [])
                choices.extend(choice.split())
    return flags


FLAGS = released_flags()


@pytest.mark.parametrize(("release", "command"), FLAGS)
def test_each_unique_prefix_means_its_flag(release, command, capsys):
    parser, flags = make_parser(), FLAGS[release, command]

    def parsed(*words):
        """The arguments, or what was printed in their place; None for a refusal."""
        try:
            return parser.parse_args([*command.split(), *OPERANDS.get(command, ["a"]), *words])
        except SystemExit as stop:
            printed = capsys.readouterr().out
            return None if stop.code else printed

    for flag, choices in flags.items():
        values = [] if parsed(flag) else choices[:1] or ["1"]
        expected = parsed(flag, *values)
        assert expected, flag
        for prefix in (flag[:length] for length in range(3, len(flag))):
            if sum(other.startswith(prefix) for other in flags) == 1:
                assert parsed(prefix, *values) == parsed("=".join([prefix, *values])) == expected, prefix


def test_a_new_flag_takes_no_abbreviation_away():
    parser = make_parser()
    parser._subparsers._group_actions[0].choices["evaluate"].add_argument("--boxes")
    args = parser.parse_args(["evaluate", "a", "b", "--box", "xywh", "--boxe", "new"])
    assert (args.box_format, args.boxes) == ("xywh", "new")


def test_what_no_release_took_is_still_refused(capsys):
    with pytest.raises(SystemExit):
        make_parser().parse_args(["explain", "a", "b", "--class", "cat"])
    assert "ambiguous option: --class" in capsys.readouterr().err


def test_operands_are_left_alone():
    assert make_parser().parse_args(["evaluate", "--", "--im", "b"]).truth == "--im"


def test_the_help_lists_whole_flags_only(capsys):
    with pytest.raises(SystemExit):
        make_parser().parse_args(["evaluate", "--help"])
    listed = set(re.findall(r"^  (--[\w-]+)", capsys.readouterr().out, re.MULTILINE))
    assert {"--classes", "--image-set"} <= listed and not {"--class", "--im"} & listed
