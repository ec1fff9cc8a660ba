"""What differs from one EHR to the next."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import tzinfo
from urllib.parse import urlsplit

from cdshooks.addresses import is_loopback
from cdshooks.protocol.response import Coding
from fhir_mapping.client.server import is_under
from fhir_mapping.vocabulary.site import Vocabulary, standard_vocabulary


@dataclass(frozen=True, eq=False)
class Site:
    """`zone` is for times that state none (None is this machine's). `orders` maps a treatment or
    `icu_admission` to the site's own order. `app_url` launches the SMART app."""

    fhir_bases: Sequence[str] = ()
    zone: tzinfo | None = None
    vocabulary: Vocabulary = field(default_factory=standard_vocabulary)
    orders: Mapping[str, Coding] = field(default_factory=dict)
    app_url: str | None = None
    any_loopback: bool = False

    def allows(self, fhir_base: str) -> bool:
        """Whether a FHIR server that a caller names may be contacted."""
        if "?" in fhir_base or "#" in fhir_base or not is_under(fhir_base, fhir_base):
            return False
        if self.any_loopback and is_loopback(urlsplit(fhir_base).hostname or ""):
            return True
        return any(is_under(fhir_base, base) for base in self.fhir_bases)
