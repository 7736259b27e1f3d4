"""Tells which text is a secret: by the name of its variable, or by its place in a URL or a DSN."""

from __future__ import annotations

import re
from collections.abc import Iterator

_PASSWORD = re.compile(r"\w*(PASSWORD|PASSWD|PASSPHRASE)S?|(DB|PG)?(PASS|PWD|PW)")
_CREDENTIAL = re.compile(
    r"\w*(SECRETS?|TOKEN|CREDENTIALS?)|(\w*(API|ACCESS|SECRET|PRIVATE|AUTH|APP|MASTER))?KEYS?"
    r"|AUTH|AUTHORIZATION|BEARER|COOKIE|CREDS|JWT|PAT|SALT|SK|WEBHOOK"
)
# A name that ends in one of these holds a fact about a secret, and not the secret.
_FACTS = re.compile(
    r"ALGORITHM|BACKEND|CLASS|DIR|DOMAIN|ENDPOINT|FIELD|FILE|FORMAT|HOST|METHOD|MODE|MODEL|NAME|PATH|PREFIX"
    r"|PROVIDER|REGION|SOCK|SUFFIX|TYPE|URI|URL|USER|USERNAME|VERSION"
)
_OTHER_KEYS = re.compile(r"(CACHE|FOREIGN|IDEMPOTENCY|LOCK|PARTITION|PRIMARY|PUBLIC|ROUTING|SHARD|SORT)_KEY")
# These protect nothing, and masking them would hide ordinary words.
_STAND_INS = re.compile(
    r"(?i)true|false|none|null|(en|dis)abled|required|optional|default|unset|unused|empty|test(ing)?|dummy"
    r"|fake|example|placeholder|changeme|pass(word)?|secret|token|user|root|admin|guest|postgres|mysql|redis"
)
_PATH = re.compile(r"[~.]*/\S*\.\w{2,4}|/(etc|home|run|tmp|usr|var|Users)/\S*")
_TEMPLATE = re.compile(r"\$?\{\w.*\}.*|\{\}|%(\(\w+\))?s|\$[A-Z_]+|\*+|<.*")

_WORD = r"""[^\s'"]"""
_NAMES = r"\w*password|passwd|pwd|\w*secret|api[-_]?key|(?:access|auth|refresh)_token|accountkey"
_DSN = rf"\b(?:host|hostaddr|port|user|dbname)={_WORD}*[^\s,]"
_DSN_VALUE = r"""(?:\\?'(?=\w))?((?<=')[^'\\]+|[^\s'"]*[^\s,)'"\\])"""
_PASSWORDS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"""://[^\s:/"]*:(?!\d+[/?,])((?:[^\s/"']|'(?=\w))+|[^\s@"']+)@""",
        r"""\bjdbc:[\w:]+/([^\s/@"']+)@""",
        r"""://([^\s:/@"']{20,})@""",  # a token in place of a user
        rf"""[?&;](?:{_NAMES})=([^\s&;#'"]+)""",
        r"""[?&](?:key|token|sig|signature)=([^\s&;#'"]{16,})""",
        rf"{_DSN} +password={_DSN_VALUE}",
        rf"\bpassword={_DSN_VALUE}(?:\\?')? +{_DSN}",
    )
]
# An abbreviation, such as pytest's, may have taken either end of a URL's password.
_CUT_PASSWORDS = re.compile(
    r"""://[^\s:/@"']*:(?!\d+\.\.\.)([^\s/@"']+)\.\.\.|://[^\s/@"']*\.\.\.([^\s/@"']+)@"""
)
_SETTING = re.compile(r"""(?i:env).{0,40}?["']([A-Z]\w+)["'](?:\] *=|[,:]) *["']([^"'\n]+)["']""")


def is_plain(text: str) -> bool:
    """Whether it could well be an ordinary word, name or number."""
    return len(text) < 20 and bool(re.fullmatch(r"[\d.]*|([A-Z]?[a-z]|[\W_])*|[A-Z\W_]*", text))


def is_telling(value: str, shortest: int = 6) -> bool:
    """Whether a value is rare enough to be masked wherever it appears."""
    least = shortest + 2 * value.replace(".", "").isdigit()
    return len(value) >= least and not _STAND_INS.fullmatch(value)


def is_secret(name: str, value: str) -> bool:
    """Whether a variable holds one. Where its name leaves doubt, the value has to look random."""
    words = re.findall(r"[A-Z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).upper())
    marked = [word for word in words if _PASSWORD.fullmatch(word) or _CREDENTIAL.fullmatch(word)]
    if "WEBHOOK" in marked and "://" in value:  # whoever has its URL can post to it
        return True
    if not marked or name == "PWD" or _FACTS.fullmatch(words[-1]) or _PATH.fullmatch(value):
        return False
    if words[-1] in marked and not _OTHER_KEYS.search("_".join(words)):
        return is_telling(value, 4 if _PASSWORD.fullmatch(words[-1]) else 6)
    return is_telling(value, 8) and not is_plain(value)


def passwords(text: str) -> Iterator[tuple[int, int]]:
    """Where a text has the password of a URL, a query string or a DSN."""
    if "://" in text or "=" in text or "jdbc:" in text:
        for pattern in _PASSWORDS:
            yield from (
                found.span(1) for found in pattern.finditer(text) if not _TEMPLATE.fullmatch(found[1])
            )


def cut_passwords(text: str) -> Iterator[tuple[int, int]]:
    return (found.span(found.lastindex or 0) for found in _CUT_PASSWORDS.finditer(text))


def settings(text: str) -> list[tuple[str, str]]:
    """The variables to which some source code gives a literal, as `os.environ["NAME"] = "value"` does."""
    return _SETTING.findall(text)
