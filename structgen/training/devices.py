"""What a command does about devices before it knows whether it will need any."""

from etils import epy

from structgen import hosts

with epy.lazy_imports():
    from structgen.training import sharding


def join_hosts() -> None:
    """Several hosts must know their places before any writes. One alone can put off loading JAX."""
    if hosts.is_distributed():
        sharding.start_devices()
