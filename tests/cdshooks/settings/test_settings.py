import json
import re
import stat
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

from cdshooks.cli import main
from cdshooks.settings import Settings, load_settings
from fhir_mapping.errors import InputError

EHR = """
[ehr.st-marys]
issuer = "https://ehr.example.org"
jwks_url = "https://ehr.example.org/jwks.json"
fhir_bases = ["https://ehr.example.org/fhir"]
time_zone = "America/New_York"
origins = ["https://ehr.example.org"]
"""
CLEAN = f"""
[server]
public_url = "https://cds.example.org"
port = 8443

[alerts]
lowest_urgency = "warning"
{EHR}"""


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    path = tmp_path_factory.mktemp("settings") / "wardlight.toml"

    def loaded(content, **environment):
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_settings(path, environment)

    loaded.folder = path.parent
    return loaded


def init(folder):
    return CliRunner().invoke(main, ["init", "--settings", str(folder / "wardlight.toml")])


def uncommented_template(folder):
    init(folder)
    lines = (folder / "wardlight.toml").read_text().splitlines()
    return "\n".join(re.sub(r"^# (\[.*|\w+ = .*)", r"\1", line) for line in lines)


def test_a_clean_file(load):
    settings = load(CLEAN)
    assert (settings.server.port, settings.alerts.lowest_urgency) == (8443, "warning")
    assert settings.ehr["st-marys"].time_zone == ZoneInfo("America/New_York")
    assert settings.store.url.get_secret_value() == f"sqlite:///{load.folder}/wardlight.db"


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", " \t\n\n"),
        CLEAN.replace("[server]", "[Server]").replace("port", "PORT").replace("st-", "St-"),
        CLEAN.replace("warning", "Warning"),
        CLEAN.replace("8443", '"8443"'),
        CLEAN.replace("America/New_York", "america/new york"),
        CLEAN.replace('cds.example.org"', 'cds.example.org/ "').replace('/fhir"', '/fhir/"'),
        CLEAN.replace('["https://ehr.example.org/fhir"]', '"https://ehr.example.org/fhir"'),
        CLEAN.replace('["https://ehr.example.org"]', '["https://EHR.example.org:443/"]'),
    ],
)
def test_a_file_as_people_save_it_means_the_same(load, saved):
    assert load(saved) == load(CLEAN)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("[server]\nprot = 1", "server.prot is not a setting (did you mean port?)"),
        ("[sever]\nport = 1", "sever is not a setting (did you mean server?)"),
        ("[server]\nretention_days = 1", "(it belongs under [store])"),
        (EHR.replace("time_zone", "timezone"), "ehr.st-marys.timezone is not a setting (did you"),
        (EHR.replace("time_zone", "#"), "ehr.st-marys.time_zone is missing"),
        (EHR.replace("America/New_York", "Eastern"), "time_zone: must be a time zone such as"),
        (EHR.replace(".st-marys", ""), "ehr.issuer must be a table"),
        ("[server]\nport = 70000", "server.port: should be less than or equal to 65535"),
        ("[server]\nport = 1\nPort = 2", "'Port' is given twice"),
        ("[server]\nhost = \u201cx\u201d", "not valid TOML: Invalid value (at line 2, column 8)"),
        ("[alerts]\ndismiss_minutes = 1,5", "not valid TOML"),
        ("[alerts]\ndismiss_minutes = nan", "alerts.dismiss_minutes: should be a finite number"),
        ("[alerts]\ndismiss_critical_minutes = 61", "less than or equal to 60"),
        ("[store]\nurl = 'mysql://x'", "store.url: must be sqlite:///FILE or postgresql://"),
        ("[store]\nurl = 'sqlite:///:memory:'", "store.url: must be sqlite:///FILE"),
        (CLEAN.encode("utf-16"), "is not UTF-8 text"),
        ("a = " + "[" * 5000, "nested too deeply"),
        ("[server]\nhost = '0.0.0.0'", "set public_url"),
        ("[server]\npublic_url = 'http://cds.example.org'", "must start with https://"),
        ("[server]\npublic_url = 'https://x.org/cds-services'", "must end before /cds-services"),
        ("[server]\ntls_key = 'k.pem'", "tls_certificate and tls_key go together"),
        (EHR.replace("jwks_url", "#"), "give either jwks_url or keys_file"),
        (EHR.replace('url = "https', 'url = "http'), "jwks_url must start with https://"),
        (EHR.replace('bases = ["https', 'bases = ["http'), "unless allow_http is true"),
        (EHR.replace('origins = ["https://ehr.example.org', 'origins = ["*'), "must be a URL"),
        (EHR.replace('.org"]', '.org/page"]'), "must be an origin"),
        (EHR + EHR.replace("st-marys", "b"), "st-marys and b share an issuer"),
        (
            EHR + EHR.replace("st-marys", "b").replace("ehr.example", "sandbox.cds-hooks"),
            "anyone can sign as the Sandbox",
        ),
    ],
    ids=lambda value: repr(value)[:40],
)
def test_a_mistake_is_named(load, content, message):
    with pytest.raises(InputError, match=re.escape(message)):
        load(content)


def test_an_error_never_repeats_a_secret(load):
    with pytest.raises(InputError) as refusal:
        load("[server]\nsecret = 'hunter2'\n[store]\nurl = 'mysql://me:hunter2@db'")
    assert "server.secret" in str(refusal.value)
    assert "hunter2" not in str(refusal.value)


def test_the_environment_overrides_the_file(load):
    settings = load(
        CLEAN,
        WARDLIGHT_SERVER__PORT="9000",
        WARDLIGHT_ALERTS__SHADOW="true",
        WARDLIGHT_EHR__ST_MARYS__FHIR_BASES='["https://a.org", "https://b.org"]',
        WARDLIGHT_EHR__ST_MARYS__SMART__CLIENT_ID="123",
        WARDLIGHT_SERVICE_HOST="set by Kubernetes",
    )
    ehr = settings.ehr["st-marys"]
    assert (settings.server.port, settings.alerts.shadow) == (9000, True)
    assert (ehr.fhir_bases, ehr.smart.client_id) == (("https://a.org", "https://b.org"), "123")


@pytest.mark.parametrize(
    "variable",
    [
        "WARDLIGHT_SERVER__PROT",
        "WARDLIGHT_SEVER__PORT",
        "WARDLIGHT_SERVER__PORT",
        "WARDLIGHT_SERVER__PORT__X",
        "WARDLIGHT_STORE_URL",
    ],
)
def test_a_mistake_in_the_environment_names_the_variable(load, variable):
    with pytest.raises(InputError, match=variable):
        load(CLEAN, **{variable: "x"})


def test_init_writes_a_private_file_with_the_defaults_and_never_overwrites(tmp_path):
    assert init(tmp_path).exit_code == 0
    path = tmp_path / "wardlight.toml"
    written, text = load_settings(path, {}), path.read_text()
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert len(written.server.secret.get_secret_value()) >= 43
    assert (written.alerts, written.limits) == (Settings().alerts, Settings().limits)
    assert "exists" in init(tmp_path).output
    assert path.read_text() == text


def test_the_templates_examples_are_valid_and_its_defaults_true(load, tmp_path):
    shown, default = load(uncommented_template(tmp_path)), load("")
    assert shown.ehr["main"].smart.client_id == "wardlight"
    for table in set(Settings.model_fields) - {"server", "thresholds", "models", "ehr"}:
        assert getattr(shown, table) == getattr(default, table)
    assert shown.thresholds.model_copy(update={"models": {}}) == default.thresholds
    assert (shown.server.workers, shown.server.threads, shown.server.port) == (2, 64, 8000)


def all_keys():
    schema = Settings.model_json_schema()
    return sorted({key for part in schema["$defs"].values() for key in part.get("properties", ())})


def test_every_setting_is_in_the_template_and_the_manual(tmp_path):
    template = uncommented_template(tmp_path)
    manual = (Path(__file__).parents[3] / "docs/settings.md").read_text()
    assert [key for key in all_keys() if key not in template or key not in manual] == []


WORDS = st.sampled_from(["https://a.org", "http://[", "https://a:b", "sqlite:///\0", "../..", ""])
SCALARS = st.one_of(
    (WORDS | st.text(max_size=20) | st.booleans() | st.integers()).map(json.dumps),
    st.floats().map(repr),
    st.dates().map(str),
)
VALUES = st.recursive(
    SCALARS,
    lambda inner: st.one_of(
        st.lists(inner, max_size=3).map(lambda items: f"[{', '.join(items)}]"),
        st.tuples(st.sampled_from(all_keys()), inner).map(lambda pair: "{%s = %s}" % pair),  # noqa: UP031
    ),
    max_leaves=4,
)


def settings_or_one_line(load, content, **environment):
    try:
        outcome = load(content, **environment)
    except InputError as error:
        outcome = str(error)
    assert isinstance(outcome, Settings) or "\n" not in outcome


@pytest.fixture(scope="module")
def full_file(tmp_path_factory):
    return uncommented_template(tmp_path_factory.mktemp("template")).splitlines()


@given(st.lists(VALUES, min_size=1, max_size=2))
def test_any_value_for_any_setting_gives_settings_or_one_line(load, full_file, values):
    for number, line in enumerate(full_file):
        if match := re.match(r"\w+ = ", line):
            changed = match[0] + values[number % len(values)]
            lines = [*full_file[:number], changed, *full_file[number + 1 :]]
            settings_or_one_line(load, "\n".join(x for x in lines if not x.startswith("#")))


@given(st.integers(0, len(CLEAN)), st.binary(max_size=8), st.integers(0, 8))
def test_any_damage_gives_settings_or_one_line(load, at, inserted, cut):
    settings_or_one_line(load, CLEAN[:at].encode() + inserted + CLEAN[at + cut :].encode())


@given(st.lists(st.sampled_from([*all_keys(), *Settings.model_fields]), min_size=2), VALUES)
def test_any_variable_gives_settings_or_one_line(load, keys, value):
    settings_or_one_line(load, CLEAN, **{"WARDLIGHT_" + "__".join(keys).upper(): value})
