"""Compiles a file again with hooks, and pairs that code with the code as it was written."""

from __future__ import annotations

import ast
import warnings
from functools import lru_cache
from types import CodeType

from mcheck._engines.graph.rewriting import hooks
from mcheck._engines.graph.rewriting.probes import Probes
from mcheck._engines.graph.rewriting.rewrite import Rewriter
from mcheck._runtime.sources import SourceFile, fill_in, group_code


class RewrittenFile:
    """The rewritten counterpart of each function in one file."""

    def __init__(self, source: SourceFile) -> None:
        self._source = source
        self.probes = Probes()
        written = [code for group in source.groups.values() for code in group]
        with warnings.catch_warnings(action="ignore"):
            rewriter = Rewriter(written, hooks, self.probes)
            tree = rewriter.visit(ast.parse(source.text, source.filename))
            self._hooked = group_code(fill_in(source.compile(tree), rewriter.objects), {})
        self._written = {id(self.rewritten(code)): code for code in written}

    def rewritten(self, live: CodeType) -> CodeType | None:
        """The counterpart of code that was compiled from this text, or None if it was not."""
        siblings = self._source.siblings(live)
        hooked = self._hooked.get((live.co_qualname, live.co_firstlineno), [])
        if siblings is None or len(siblings) != len(hooked):
            return None
        counterpart = hooked[siblings.index(live)]
        return counterpart if counterpart.co_freevars == live.co_freevars else None

    def written(self, rewritten: CodeType) -> CodeType:
        """The counterpart of rewritten code."""
        return self._written.get(id(rewritten), rewritten)


@lru_cache(maxsize=64)
def rewrite_file(source: SourceFile | None) -> RewrittenFile | None:
    try:
        return RewrittenFile(source) if source else None
    except (SyntaxError, ValueError, RecursionError):
        return None
