"""The paper's dynamic mode: small networks map each group's present counts to its rates."""
