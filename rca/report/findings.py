"""`findings.json`. Run as a module, it prints the file's JSON Schema."""

import json
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

from pydantic_core import to_json

from rca.model.run import RunResult


def findings(result: RunResult) -> bytes:
    zone = ZoneInfo(result.timezone)

    def local(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: local(item) for key, item in value.items()}
        if isinstance(value, tuple | list):
            return [local(item) for item in value]
        return value.astimezone(zone).isoformat(timespec="seconds") if isinstance(value, datetime) else value

    return to_json(local(result.model_dump()), indent=1, inf_nan_mode="null") + b"\n"


def schema() -> dict[str, Any]:
    own = {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": "findings.json"}
    return own | RunResult.model_json_schema(mode="serialization") | own


if __name__ == "__main__":
    print(json.dumps(schema(), indent=1))
