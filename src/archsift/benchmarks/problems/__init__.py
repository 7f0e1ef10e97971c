"""One `harness.Problem` for each command of `archsift bench`."""
