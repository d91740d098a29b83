"""Mathematics that several strategies use."""
