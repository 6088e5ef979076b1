"""Making, stepping and saving environments, and collecting batches from them."""
