"""Refuses a cache that takes 1 and 1.0 for one key: it gives whichever came first, which no state records."""

from __future__ import annotations

from functools import lru_cache
from operator import is_
from typing import Any

from mcheck._engines.graph.tracking.trials import Execution
from mcheck._runtime.execution import current, refuse
from mcheck._runtime.origins import forwards_calls
from mcheck._values.codec import Codec
from mcheck._values.freeze import Freezer, immutable_term
from mcheck._values.terms import Term

forwards_calls(__file__)

Arguments = tuple[tuple[Any, ...], dict[str, Any]]


def _first_call(*arguments: Any, **keywords: Any) -> Arguments:
    return arguments, keywords


def _answer(codec: Codec, cache: Any, given: Arguments) -> Term:
    try:
        answer = cache.__wrapped__(*given[0], **given[1])
    except Exception as error:
        return ("raised", type(error).__name__)
    return Freezer(codec, exact=True).freeze(answer)


def compare_key(codec: Codec, cache: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> None:
    """Compare a call with the first that the cache takes for the same."""
    if cache not in codec.first_calls:  # A cache of the same kind says which keys Python takes for one.
        codec.first_calls[cache] = lru_cache(None, cache.cache_parameters()["typed"])(_first_call)
    first = codec.first_calls[cache](*arguments, **keywords)
    ours, theirs = (*arguments, *keywords.values()), (*first[0], *first[1].values())
    if all(map(is_, ours, theirs)) or immutable_term(codec, ours) == immutable_term(codec, theirs):
        return
    if _answer(codec, cache, (arguments, keywords)) != _answer(codec, cache, first):
        calls = [f"{cache.__name__}({', '.join(map(repr, given))})" for given in (ours, theirs)]
        refuse(
            f"calls {calls[0]}, which its cache takes for {calls[1]} though their answers differ. "
            "Whichever came first is given for both, so the answer may be stale. Remove the cache, "
            "or give it typed=True if the arguments themselves differ in type."
        )


def remembering(cache: Any, /, *arguments: Any, **keywords: Any) -> Any:
    """What rewritten code calls in place of one of the user's caches."""
    if isinstance(run := current.get(), Execution):
        compare_key(run.codec, cache, arguments, keywords)
    return cache(*arguments, **keywords)


def uncompared_calls(codec: Codec, cache: Any) -> int:
    """A count that changes whenever the cache is called other than through `remembering`."""
    compared: Any = codec.first_calls.get(cache)
    return int(sum(cache.cache_info()[:2]) - (sum(compared.cache_info()[:2]) if compared else 0))
