"""The OIDC issuer, on Authlib. `endpoints` is the way in, and its records are in `ledger.oidc`."""
