from causalcli.methods.functional.lingam import causal_order

__all__ = ["causal_order"]
