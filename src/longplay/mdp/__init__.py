"""A log as a decision process, and the protocol that every policy follows."""
