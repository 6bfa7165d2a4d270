"""The keys of fleet.toml and their types. `fleet.example.toml` explains each."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from wordfleet_monitoring import FLEET_PORT

SingleLine = Annotated[str, Field(pattern=r"^[^\x00-\x1f\x7f]+$")]
Port = Annotated[int, Field(ge=1, le=65_535)]
Seconds = Annotated[float, Field(gt=0, le=86_400)]
_EXCLUSIVE_KEY_GROUPS = (("text", "upload", "corpus"), ("owner", "everyone"))


def _ensure_list(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


def _validate_unprivileged_port(port: int) -> int:
    if 0 < port < 1024:
        raise ValueError("Ports below 1024 are privileged. Use a higher port, or 0 to disable it")
    return port


class ConfigTable(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class _PiSettings(ConfigTable):
    """Per-Pi settings, valid in a `[[pi]]` table and, as defaults, at the top level."""

    text: SingleLine | None = None
    upload: SingleLine | None = None
    owner: Annotated[list[SingleLine], BeforeValidator(_ensure_list)] = []
    everyone: bool = False
    author_column: SingleLine | None = None
    text_column: SingleLine | None = None
    secure_only: bool = False
    suggest_port: (
        Annotated[int, Field(ge=0, le=65_535), AfterValidator(_validate_unprivileged_port)] | None
    ) = None
    jump: SingleLine | None = None

    @model_validator(mode="after")
    def _validate_exclusive_keys(self) -> Self:
        for key_group in _EXCLUSIVE_KEY_GROUPS:
            if len(present_keys := [key for key in key_group if getattr(self, key, None)]) > 1:
                raise ValueError(
                    f"{' and '.join(present_keys)} can't be used together. Keep one of them"
                )
        return self


class PiTable(_PiSettings):
    host: SingleLine
    name: SingleLine | None = None

    def with_defaults(self, defaults: _PiSettings) -> Self:
        """Fill unset keys from `defaults`.

        Setting one key of an exclusive group overrides the defaults of the whole group.
        """
        explicit_keys = set(self.model_fields_set)
        explicit_keys.update(
            *(key_group for key_group in _EXCLUSIVE_KEY_GROUPS if explicit_keys & set(key_group))
        )
        return self.model_copy(
            update=defaults.model_dump(include=_PiSettings.model_fields.keys() - explicit_keys)
        )


class AggregatorTable(ConfigTable):
    host: SingleLine | None = None
    jump: SingleLine | None = None
    address: Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]*$")] | None = None
    port: Port = FLEET_PORT
    dashboard_port: Port = 3000


class ImagesTable(ConfigTable):
    client: SingleLine | None = None
    server: SingleLine | None = None


def _ensure_host_table(value: Any) -> Any:
    return {"host": value} if isinstance(value, str) else value


class FleetSettings(_PiSettings):
    hosts: Annotated[list[SingleLine], BeforeValidator(_ensure_list)] = []
    corpus: SingleLine | None = None
    deal: Literal["by-author", "most-prolific"] = "by-author"
    recipe: SingleLine = "default"
    user: SingleLine | None = None
    ssh_config: SingleLine | None = None
    timeout: Seconds = 10
    batch: int = Field(5, ge=1)
    start_timeout: Seconds = 180
    set: dict[str, Any] = {}
    pi: Annotated[list[PiTable], BeforeValidator(_ensure_list)] = []
    aggregator: Annotated[AggregatorTable, BeforeValidator(_ensure_host_table)] = AggregatorTable()
    images: ImagesTable = ImagesTable()

    @model_validator(mode="after")
    def _validate_deal_has_corpus(self) -> Self:
        if self.deal != "by-author" and not self.corpus:
            raise ValueError('deal needs a corpus. Add corpus = "FILE", or remove deal')
        return self


TABLES: dict[str, type[ConfigTable]] = {
    "pi": PiTable,
    "aggregator": AggregatorTable,
    "images": ImagesTable,
}
