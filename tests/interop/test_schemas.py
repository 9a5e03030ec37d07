"""PyTorch's parser takes and refuses the schemas that khub's does in tests/format."""

from support.cli import ROOT


def test_torch_agrees_with_the_list():
    import torch

    def mark(schema):
        try:
            # Without type variables, as for every library but Torch's own.
            torch._C.parse_schema(schema, False)
        except Exception:
            return "-"
        return "+"

    lines = (ROOT / "tests/format/schemas.txt").read_text().splitlines()[1:]
    assert len(lines) > 60
    assert [line for line in lines if mark(line[2:]) != line[0]] == []
