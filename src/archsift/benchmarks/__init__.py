"""The official files, and what `archsift bench` runs.

`harness` runs methods on a problem over seeds. `problems` has one for each command, `oracles` has
what answers there in place of a training, and `peers` has the methods of others.
"""
