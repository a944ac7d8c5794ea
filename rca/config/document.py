"""A YAML file as plain data that remembers its lines. Scalars stay text, so `NO`, `off` and `007` survive."""

from pathlib import Path
from typing import Any, TypeAlias

import yaml

from rca.config.encoding import encoding_of
from rca.model.errors import ConfigError

Place: TypeAlias = tuple[str | int, ...]

MAX_BYTES = 2_000_000
MAX_VALUES = 200_000  # with aliases expanded
MAX_DEPTH = 20


class Document:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._lines: dict[Place, int] = {}
        self._values = 0
        try:
            root = yaml.compose(self._text(), yaml.SafeLoader)
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line + 1 if error.problem_mark else 1
            raise ConfigError(
                f"{path}, line {line}: this is not valid YAML ({error.problem}). Indent with spaces, and put "
                "single quotes round text that starts with * or {, or holds a colon, a bracket or a backslash."
            ) from None
        except (yaml.YAMLError, RecursionError):
            raise ConfigError(f"{path}: this is not a config. `rca init FILE...` drafts one from exports.") from None
        self.data: Any = self._plain(root, ()) if root else None

    def where(self, place: Place) -> str:
        line = next((self._lines[place[:n]] for n in range(len(place), 0, -1) if place[:n] in self._lines), None)
        keys = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in place).lstrip(".")
        return f"{self.path}{f', line {line}' if line else ''}{f' ({keys})' if keys else ''}"

    def error(self, place: Place, message: str) -> ConfigError:
        return ConfigError(f"{self.where(place)}: {message}")

    def _text(self) -> str:
        try:
            with self.path.open("rb") as file:
                data = file.read(MAX_BYTES + 1)
        except OSError as error:
            raise ConfigError(f"{self.path}: cannot read the config: {error.strerror}.") from None
        if len(data) > MAX_BYTES:
            raise ConfigError(f"{self.path}: a config may hold at most {MAX_BYTES:,} bytes. Is this a data file?")
        text = data.decode(encoding_of(data), errors="replace").replace("\xa0", " ")
        # Tabs may indent JSON, though not YAML.
        return text.replace("\t", " ") if text.lstrip("\ufeff \t\r\n").startswith("{") else text

    def _plain(self, node: yaml.Node, place: Place) -> Any:
        self._values += 1
        self._lines.setdefault(place, node.start_mark.line + 1)
        if self._values > MAX_VALUES or len(place) > MAX_DEPTH:
            limits = f"{MAX_VALUES:,} values and {MAX_DEPTH} levels"
            raise self.error(place[:1], f"a config may hold at most {limits}, with its aliases expanded.")
        if isinstance(node, yaml.SequenceNode):
            return [self._plain(item, (*place, index)) for index, item in enumerate(node.value)]
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, place)
        return None if node.tag.endswith(":null") else _scalar(node)

    def _mapping(self, node: yaml.MappingNode, place: Place) -> dict[str, Any]:
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        for key_node, value in node.value:
            if not isinstance(key_node, yaml.ScalarNode):
                raise self.error(place, "a key must be plain text.")
            key, first = _scalar(key_node), self._lines.get((*place, _scalar(key_node)))
            self._lines[(*place, key)] = key_node.start_mark.line + 1
            if key in own:
                raise self.error((*place, key), f"'{key}' is already set on line {first}. Keep one of the two.")
            content = self._plain(value, (*place, key))
            if key != "<<":
                own[key] = content
                continue
            for defaults in content if isinstance(content, list) else [content]:
                if not isinstance(defaults, dict):
                    raise self.error((*place, key), "only keys and their values can be merged.")
                merged = defaults | merged
        return merged | own


def _scalar(node: yaml.Node) -> str:
    # JSON writes rare characters as two escapes, which YAML leaves apart.
    return str(node.value).encode("utf-16", "surrogatepass").decode("utf-16", "replace").strip()
