"""The official files of NAS-Bench-101 and NATS-Bench, and the protocol of a search on them."""

from archsift.benchmarks.official.tables import SIGNAL, Protocol, convert, official_name, open_table

__all__ = ["SIGNAL", "Protocol", "convert", "official_name", "open_table"]
