"""From a net to something that runs: kernels are chosen, buffers shared out, actions bound."""
