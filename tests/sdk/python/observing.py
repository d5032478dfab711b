"""Reading a node's log and metrics."""

import json
import re

VALUE = r'"(?:[^"\\]|\\.)*"'
PAIR = re.compile(rf'(\w+)=({VALUE}|[^\s"=]+)')
SAMPLE = re.compile(rf"(\w+)(?:\{{((?:\w+={VALUE},?)+)\}})? (\S+)")


def events(log, **wanted):
    """The fields of each line that has these. Every line must be well formed."""
    found = []
    for line in log[: log.rfind("\n") + 1].splitlines():
        pairs = PAIR.findall(line)
        assert " ".join(f"{name}={value}" for name, value in pairs) == line
        fields = {name: json.loads(value) if value[0] == '"' else value for name, value in pairs}
        assert len(fields) == len(pairs), line
        assert list(fields)[:3] == ["time", "level", "msg"], line
        if wanted.items() <= fields.items():
            found.append(fields)
    return found


def samples(text, name, **wanted):
    """The values of a metric's series that have these labels."""
    values = []
    for line in text.splitlines():
        if not line.startswith("#"):
            metric, labels, value = SAMPLE.fullmatch(line).groups()
            if metric == name and wanted.items() <= {k: json.loads(v) for k, v in PAIR.findall(labels or "")}.items():
                values.append(float(value))
    return values
