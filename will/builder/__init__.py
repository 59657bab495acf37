"""From a stack of configs to a linked net and its settings."""
