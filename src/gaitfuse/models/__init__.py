"""The networks, as plain modules with typed configs. `config` and `card` do not load torch."""
