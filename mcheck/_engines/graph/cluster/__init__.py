"""A search that Dask workers share. Each keeps the states whose content hash falls to it.

The method is Stern and Dill's (Parallelizing the Murphi Verifier, 1997), with a barrier after each level
so that results are those of one machine. The client judges levels and tells traces; it never sees a batch.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from mcheck._engines.graph.checkpoints.provenance import Sources
from mcheck._engines.graph.cluster.local import local_cluster
from mcheck._engines.graph.cluster.shipping import pack
from mcheck._engines.options import Options
from mcheck._runtime.errors import UsageError

if TYPE_CHECKING:
    from mcheck._engines.graph.cluster.pool import WorkerPool


@contextmanager
def connect(cls: type, params: Mapping[str, Any], options: Options, sources: Sources) -> Iterator[WorkerPool]:
    """Workers that have the protocol loaded."""
    if find_spec("distributed") is None:
        raise UsageError("--workers and --scheduler need Dask. Install it with: pip install 'mcheck[dask]'")
    shipment = pack(cls, params, sources)
    with ExitStack() as stack:
        address = options.scheduler or stack.enter_context(local_cluster(options.workers or 1))
        from mcheck._engines.graph.cluster.pool import WorkerPool

        yield stack.enter_context(WorkerPool(address, options, shipment))
