"""Keeping compiled programs from one run to the next, in JAX's cache."""

import functools
import logging
from typing import Any

import jax
from etils import epath
from jax._src import compilation_cache  # No public function reads or removes an entry.

from structgen import files
from structgen.tokens import cache

logger = logging.getLogger(__name__)

_FOLDER = "jax_compilation_cache_dir"
_LEAST_SECONDS = "jax_persistent_cache_min_compile_time_secs"


def open_cache() -> None:
    """In structgen's own cache, unless the user has given JAX a folder."""
    if jax.config.values[_FOLDER] is None:
        jax.config.update(_FOLDER, cache.compiled_programs())
        # JAX's own limit, of a second, would leave out most programs that score.
        jax.config.update(_LEAST_SECONDS, min(jax.config.values[_LEAST_SECONDS], 0.1))
        # XLA would tune GPU kernels in that folder, but can neither reach a bucket nor share one.
        jax.config.update("jax_persistent_cache_enable_xla_caches", "none")
    _discard_torn_entries()


def close_if_hosts_could_disagree() -> None:
    """Follows joining the hosts.

    Only the first host writes entries, and XLA shares out the tuning of GPU kernels among all. So a
    host that lacks the first one's entry would compile, and wait for a part that never comes.
    """
    folder = jax.config.values[_FOLDER]
    has_gpu_peers = jax.default_backend() == "gpu" and jax.process_count() > 1
    is_open = folder and jax.config.values["jax_enable_compilation_cache"]
    if has_gpu_peers and is_open and not files.is_remote(folder):
        jax.config.update("jax_enable_compilation_cache", False)
        compilation_cache.reset_cache()  # JAX reads that option only once.


@functools.cache
def _discard_torn_entries() -> None:
    """JAX writes an entry in place and never replaces one, so a kill would spoil it for good."""
    read = compilation_cache.get_executable_and_time

    def read_or_discard(cache_key: str, *arguments: Any) -> Any:
        try:
            return read(cache_key, *arguments)
        except OSError:
            raise  # The entry is only out of reach.
        except Exception:  # Each library that JAX may compress with has an error of its own.
            entry = epath.Path(jax.config.values[_FOLDER], f"{cache_key}-cache")
            logger.info(f"{entry}: is damaged. Compiling it again.")
            entry.unlink(missing_ok=True)
            return None, None

    compilation_cache.get_executable_and_time = read_or_discard  # type: ignore[assignment]
