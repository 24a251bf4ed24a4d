"""The fused recurrent scan."""
