"""Rules, limits and predicates. All three are a `Constraint`.

`parsing`, `evaluation` and `expression` are the language that they are written in, which the
`when` of a choice uses too. `sampling` and `repair` find architectures that meet them.
"""
