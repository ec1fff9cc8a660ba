"""One validated TOML file, with overrides from the environment."""

from cdshooks.settings.loading import load_settings
from cdshooks.settings.schema import (
    Alerts,
    EhrSettings,
    Limits,
    Server,
    Settings,
    SmartApp,
    Storage,
)

__all__ = [
    "Alerts",
    "EhrSettings",
    "Limits",
    "Server",
    "Settings",
    "SmartApp",
    "Storage",
    "load_settings",
]
