"""Which text is masked, and which is left alone. Every secret here is made up."""

import base64
import json
from urllib.parse import quote

import pytest

from mcheck._results.data import MapData, clip, show
from mcheck._results.masked import masked
from mcheck._runtime.masking import mask

KEY = "sk-made-Up7Qw9Zr4Lm2Xv8Tb6Nc3Hd5"
pytestmark = pytest.mark.usefixtures("no_secrets")


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *((name, KEY) for name in ("DEMO_KEY", "GITHUB_TOKEN", "apiKey", "SECRET_KEY_BASE", "API_KEY_2")),
        *((name, "hunter2") for name in ("PGPASSWORD", "MYSQL_PWD", "DB_PASS", "CLIENT_SECRET")),
        ("AUTH_HEADER", f"Bearer {KEY}"),
        ("DB_PASSWORD", "swordfish"),
    ],
)
def test_a_secret_looking_variable_is_masked(monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    monkeypatch.delenv(name)
    assert mask(f"sent '{value}'.") == f"sent '<masked {name}>'."


@pytest.mark.parametrize(
    "setting",
    [
        "TOKENIZERS_PARALLELISM=false",
        "MAX_TOKENS=1000",
        "KEYBOARD=us",
        "PWD=/srv/project1",
        "OLDPWD=/srv/project2",
        "SSH_AUTH_SOCK=/tmp/ssh-Xa81/agent.12",
        "SORT_KEY=created_at",
        "TOKEN_LIMIT=100000",
        "API_KEY=test",
        "USE_AUTH=enabled",
        "KEY_FILE=keys/prod1.pem",
        "GOOGLE_APPLICATION_CREDENTIALS=/srv/account.json",
        "TOKEN_URL=https://a1.example/t",
        "MONKEY=capuchin7",
        "AUTH_MODE=oauth2-pkce",
        "CACHE_KEY_PREFIX=orders:v2",
        "DB_PASSWORD=password",
    ],
)
def test_an_ordinary_variable_is_not(monkeypatch, setting):
    monkeypatch.setenv(*setting.split("="))
    assert mask(setting) == setting


@pytest.mark.parametrize(
    "text",
    [
        "postgres://app:{}@db:5432/shop",
        "redis://:{}@cache",
        "https://me@example.org:{}@host/",
        "https://host/login?user=ann&password={}&next=1",
        "connect('host=db password={} dbname=shop')",
        "password='{}' host=db",
        "Server=db;Uid=app;Pwd={};",
    ],
)
@pytest.mark.parametrize("password", ["pw", "p@ss:w0rd"])
def test_a_password_is_known_by_its_place(text, password):
    assert mask(text.format(password)) == text.format("<masked password>")


@pytest.mark.parametrize(
    "text",
    [
        "http://localhost:8000/users/@me?mail=ann@example.org",
        "ssh://git@example.org/repo",
        'url = f"postgres://{user}:{password}@{host}"',
        "connect(host=host, password=password)",
        "Lease(token=3, password=None)",
        "/items?key=colour&token=2",
        "'http://localhost:80...'",
    ],
)
def test_ordinary_text_is_left_alone(text):
    assert mask(text) == text


def test_every_spelling_is_masked(monkeypatch):
    odd = "q'7\"x\\é\n/w+9"
    monkeypatch.setenv("ODD_SECRET", odd)
    assert mask(repr(odd)) == "'<masked ODD_SECRET>'"
    assert mask(repr(odd.encode())) == "b'<masked ODD_SECRET>'"
    assert mask(repr(json.dumps(odd))) == "'\"<masked ODD_SECRET>\"'"
    assert mask(quote(odd)) == "<masked ODD_SECRET, recoded>"
    assert (
        mask(base64.b64encode(f"ann:{odd}".encode()).decode())
        == "YW5uOnEn<masked ODD_SECRET, recoded #2>Kzk="
    )


def test_what_is_left_of_a_secret_is_masked(monkeypatch):
    monkeypatch.setenv("DEMO_KEY", KEY)
    assert mask(f"'Bearer {KEY[:5]}...{KEY[-4:]}'") == (
        "'Bearer <masked part of DEMO_KEY>...<masked part of DEMO_KEY #2>'"
    )
    assert mask(f"- {KEY[9:20]}!") == "- <masked part of DEMO_KEY #3>!"
    assert clip("postgres://app:" + "z" * 30 + "@db", 20) == "postgres://app:<m..."


def test_a_word_is_masked_only_where_it_stands_alone(monkeypatch):
    monkeypatch.setenv("DATABASE_URL", "mysql://app:marlin@db")
    assert mask("marlin, marlinspike") == "<masked password in DATABASE_URL>, marlinspike"


def test_different_secrets_stay_different():
    assert show(masked(["k3y-one", MapData([("ftp://a:k3y-one@h", 1), ("ftp://a:k3y-two@h", 2)])])) == (
        "['<masked password>', {'ftp://a:<masked password>@h': 1, 'ftp://a:<masked password #2>@h': 2}]"
    )


def test_an_awkward_parameter_is_no_obstacle():
    class Mute:
        def __repr__(self):
            raise RuntimeError

    params = {"mute": Mute(), "huge": 10**5000}
    params["itself"] = params
    assert masked(params) is params
