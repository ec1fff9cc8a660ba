"""Every setting, with its default and its bounds."""

from itertools import combinations
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    SecretStr,
    StringConstraints,
    ValidationInfo,
    field_validator,
    model_validator,
)

from cdshooks.addresses import is_loopback
from cdshooks.protocol.response import Indicator
from cdshooks.settings import values
from cdshooks.settings.values import AnyCase, BaseUrl, File, OneOrMany, Origins, Text, Url, Zone
from fhir_mapping.errors import InputError

SANDBOX_ISSUER = "https://sandbox.cds-hooks.org"
SQLITE = "sqlite:///"

Secret = Annotated[SecretStr, Field(min_length=32)]
Probability = Annotated[float, Field(gt=0, le=1)]


class _Table(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        hide_input_in_errors=True,
        defer_build=True,
    )


class Server(_Table):
    public_url: BaseUrl | None = None
    host: Annotated[Text, Field(pattern=r"^[A-Za-z0-9.:-]+$", max_length=63)] = "127.0.0.1"
    port: int = Field(default=8000, ge=1, le=65535)
    workers: int = Field(default=2, ge=1, le=256)
    threads: int = Field(default=64, ge=2, le=512)
    tls_certificate: File | None = None
    tls_key: File | None = None
    secret: Secret | None = None
    metrics_token: Secret | None = None
    log_level: Annotated[Literal["info", "warning", "error"], AnyCase] = "info"

    @property
    def base_url(self) -> str:
        """Where callers reach this server."""
        scheme = "https" if self.tls_certificate else "http"
        host = f"[{self.host}]" if ":" in self.host else self.host
        return self.public_url or f"{scheme}://{host}:{self.port}"

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.tls_certificate is None) != (self.tls_key is None):
            raise ValueError("tls_certificate and tls_key go together")
        if self.public_url is None and not is_loopback(self.host):
            raise ValueError("set public_url, the address that EHRs call, to listen on this host")
        if not values.is_private_in_transit(self.base_url):
            raise ValueError("public_url must start with https://, since calls carry patient data")
        if self.base_url.endswith("/cds-services"):
            raise ValueError("public_url must end before /cds-services")
        return self


class Limits(_Table):
    body_mb: int = Field(default=128, ge=1, le=2048)
    body_seconds: float = Field(default=30, gt=0, le=600)
    fetch_seconds: float = Field(default=3, gt=0, le=60)
    calls_per_second: float = Field(default=1000, ge=0.01)

    @property
    def body_bytes(self) -> int:
        return self.body_mb * 1_000_000


class Storage(_Table):
    url: SecretStr = Field(default=SecretStr(f"{SQLITE}wardlight.db"), validate_default=True)
    retention_days: int = Field(default=365, ge=1, le=36500)

    @field_validator("url")
    @classmethod
    def _locate(cls, secret: SecretStr, info: ValidationInfo) -> SecretStr:
        url = secret.get_secret_value().strip()
        scheme, _, rest = url.partition("://")
        if scheme in ("postgres", "postgresql", "postgresql+psycopg"):
            return SecretStr(f"postgresql+psycopg://{rest}")
        if url.startswith(SQLITE) and (file := url.removeprefix(SQLITE)) not in ("", ":memory:"):
            return SecretStr(f"{SQLITE}{values.beside_the_file(Path(file), info)}")
        raise ValueError("must be sqlite:///FILE or postgresql://USER:PASSWORD@HOST/DATABASE")


class Alerts(_Table):
    lowest_urgency: Annotated[Indicator, AnyCase] = "info"
    shadow: bool = False
    dismiss_minutes: float = Field(default=240, ge=0, le=1440)
    dismiss_critical_minutes: float = Field(default=60, ge=0, le=60)


class ModelThresholds(_Table):
    """What is left out stays as the bundle has it."""

    warning: Probability | None = None
    critical: Probability | None = None
    amber: Probability | None = None
    red: Probability | None = None
    likely: Probability | None = None
    likely_in_emergency: Probability | None = None


class Thresholds(_Table):
    news2_warning: int = Field(default=5, ge=1, le=20)
    news2_critical: int = Field(default=7, ge=1, le=20)
    pews_critical: int = Field(default=8, ge=1, le=26)
    models: dict[str, ModelThresholds] = {}

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.news2_warning > self.news2_critical:
            raise ValueError("news2_warning must not be above news2_critical")
        return self


class Order(_Table):
    """A site's own order or order set."""

    system: Text
    code: Text
    display: Text | None = None


class SmartApp(_Table):
    """The app's registration with one EHR. Its issuers are that EHR's FHIR bases."""

    client_id: Text
    client_secret: SecretStr | None = None
    frame_origins: Origins = ()


class EhrSettings(_Table):
    issuer: Text
    tenant: Text | None = None
    jwks_url: Url | None = None
    keys_file: File | None = None
    fhir_bases: Annotated[tuple[BaseUrl, ...], OneOrMany] = ()
    allow_http: bool = False
    time_zone: Zone
    overlay: File | None = None
    origins: Origins = ()
    shadow: bool = False
    orders: dict[str, Order] = {}
    smart: SmartApp | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.jwks_url is None) == (self.keys_file is None):
            raise ValueError("give either jwks_url or keys_file, for the keys that sign its calls")
        if self.jwks_url and not values.is_private_in_transit(self.jwks_url):
            raise ValueError("jwks_url must start with https://; or copy the keys to a keys_file")
        if not (self.allow_http or all(map(values.is_private_in_transit, self.fhir_bases))):
            raise ValueError("fhir_bases must start with https://, unless allow_http is true")
        if self.smart and not self.fhir_bases:
            raise ValueError("the SMART app needs fhir_bases")
        return self


EhrName = Annotated[str, StringConstraints(pattern=r"^[a-z0-9_-]{1,64}$")]
# An environment variable can spell `pediatric-triage` only with an underscore.
Role = Annotated[str, AfterValidator(lambda role: role.replace("_", "-"))]


class Settings(_Table):
    server: Server = Field(default_factory=Server)
    limits: Limits = Field(default_factory=Limits)
    store: Storage = Field(default_factory=Storage)
    alerts: Alerts = Field(default_factory=Alerts)
    thresholds: Thresholds = Field(default_factory=Thresholds)
    models: dict[Role, File] = {}
    ehr: dict[EhrName, EhrSettings] = {}

    def ehr_named(self, name: str) -> EhrSettings:
        if name not in self.ehr:
            raise InputError(f"No EHR is named {name}. There are: {', '.join(self.ehr) or 'none'}")
        return self.ehr[name]

    @field_validator("ehr")
    @classmethod
    def _tell_apart(cls, ehrs: dict[str, EhrSettings]) -> dict[str, EhrSettings]:
        for (name, one), (other_name, other) in combinations(ehrs.items(), 2):
            if SANDBOX_ISSUER in (one.issuer, other.issuer):
                raise ValueError("anyone can sign as the Sandbox, so give it a server of its own")
            apart = one.tenant and other.tenant and one.tenant != other.tenant
            if one.issuer == other.issuer and not apart:
                raise ValueError(f"{name} and {other_name} share an issuer: give each its tenant")
        return ehrs
