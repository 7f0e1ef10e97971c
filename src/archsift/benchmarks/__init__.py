"""The official files, and the experiments behind the figures in the docs."""
