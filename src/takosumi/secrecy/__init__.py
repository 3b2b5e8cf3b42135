"""What is a secret. Everything that hides, withholds or refuses one asks here.

`names` and `shapes` read a name and a text, `credentials` finds credentials among ordinary values,
and `net` chooses the secrets that other text is searched for. docs/security.md has the rule.
"""

REDACTED = "[REDACTED]"
